"""The time of each word of a transcript in a recording, by forced alignment to a CTC model.

It needs torch and transformers, and downloads the model on first use. To try it:

    text="Hidden Markov models find the time of every word"
    espeak-ng -w speech.wav "$text"
    python examples/word_times.py speech.wav "$text"
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
import torch
from scipy.io import wavfile
from scipy.signal import resample_poly
from transformers import Wav2Vec2ForCTC, Wav2Vec2Processor

from elmark import align


def main() -> None:
    """Print the start, the end and the confidence of each word."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("wav", type=Path)
    parser.add_argument("transcript")
    parser.add_argument("--model", default="facebook/wav2vec2-base-960h")
    arguments = parser.parse_args()
    processor = Wav2Vec2Processor.from_pretrained(arguments.model)
    model = Wav2Vec2ForCTC.from_pretrained(arguments.model)

    rate, (file_rate, samples) = (
        processor.feature_extractor.sampling_rate,
        wavfile.read(arguments.wav),
    )
    sound = resample_poly(samples.reshape(len(samples), -1).mean(axis=1), rate, file_rate)
    with torch.no_grad():
        logits = model(**processor(sound, sampling_rate=rate, return_tensors="pt")).logits[0]

    vocabulary = processor.tokenizer.get_vocab()
    words = arguments.transcript.split()
    spellings = [
        [vocabulary[c] for c in word.upper() if c in vocabulary and c != "|"] for word in words
    ]
    if not all(spellings):
        parser.error(f"spell out {words[spellings.index([])]!r}: the model knows only letters")
    targets = [label for spelling in spellings for label in (*spelling, vocabulary["|"])][:-1]
    spans = iter(
        align.spans(logits.log_softmax(-1).numpy(), targets, processor.tokenizer.pad_token_id)
    )

    seconds = model.config.inputs_to_logits_ratio / rate
    for word, spelling in zip(words, spellings, strict=True):
        letters = list(itertools.islice(spans, len(spelling)))
        next(spans, None)  # the mark between words
        confidence = np.mean([letter.score for letter in letters])
        start, end = letters[0].start * seconds, letters[-1].end * seconds
        print(f"{start:6.2f} {end:6.2f}  {confidence:4.0%}  {word}")


if __name__ == "__main__":
    main()
