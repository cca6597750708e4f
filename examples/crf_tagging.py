"""Part-of-speech tagging with a small network under a CRF. Needs the extra ``torch``.

Written for Universal Dependencies English EWT (Stanford, CC BY-SA 4.0), as gzipped files with a
word, a tab and a tag on each line, and a blank line after each sentence.
"""

import argparse
import gzip
import re
from collections import Counter
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from elmark.torch import CRF

Sentence = list[list[str]]  # a word and its tag at each position
BATCH, WIDTH, PADDING = 32, 64, -1


def read(path: Path) -> list[Sentence]:
    """Return the sentences of a file."""
    with gzip.open(path, "rt", encoding="utf-8") as file:
        blocks = file.read().strip("\n").split("\n\n")
    return [[line.split("\t") for line in block.split("\n")] for block in blocks]


def features(word: str) -> list[str]:
    """Return the word, two endings and its shape, which also describe a word never seen."""
    shape = re.sub(r"[a-z]+", "a", re.sub(r"[A-Z]+", "A", re.sub(r"\d+", "0", word)))
    word = word.lower()
    return [f"word {word}", f"last 3 {word[-3:]}", f"last 2 {word[-2:]}", f"shape {shape}"]


class Tagger(nn.Module):
    """Scores each tag from a window of three words. The CRF adds a score for each pair of tags."""

    def __init__(self, training: list[Sentence]) -> None:
        super().__init__()
        counts = Counter(f for sentence in training for word, _ in sentence for f in features(word))
        known = [feature for feature, count in counts.items() if count > 1]
        self.number_of = {feature: number for number, feature in enumerate(known, start=1)}
        self.tags = sorted({tag for sentence in training for _, tag in sentence})
        self.embedding = nn.Embedding(len(known) + 1, WIDTH)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.window = nn.Conv1d(WIDTH, WIDTH, 3, padding=1)
        self.output = nn.Linear(WIDTH, len(self.tags))
        self.crf = CRF(len(self.tags), batch_first=True)

    def encode(self, words: list[str]) -> Tensor:
        """Return the numbers of each word's features; 0 stands for the rare ones."""
        return torch.tensor([[self.number_of.get(f, 0) for f in features(w)] for w in words])

    def forward(self, sentences: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Return the emissions of a batch, and the mask of its words."""
        numbers = pad_sequence(sentences, batch_first=True, padding_value=PADDING)
        mask = numbers[..., 0] != PADDING
        words = self.embedding(numbers.clamp(min=0)).sum(2) * mask[..., None]
        return self.output(self.window(words.mT).mT.relu()), mask


def main() -> None:
    """Train on one file, and tag another."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--epochs", type=int, default=2)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    training = sorted(read(arguments.train), key=len)  # a batch then has little padding
    tagger = Tagger(training)
    inputs = [tagger.encode([word for word, _ in sentence]) for sentence in training]
    targets = [torch.tensor([tagger.tags.index(tag) for _, tag in s]) for s in training]
    starts = torch.arange(0, len(training), BATCH)
    optimiser = torch.optim.Adam(tagger.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 0.01, total_steps=arguments.epochs * len(starts)
    )
    for epoch in range(1, arguments.epochs + 1):
        total = 0.0
        for first in starts[torch.randperm(len(starts))]:
            emissions, mask = tagger(inputs[first : first + BATCH])
            tags = pad_sequence(targets[first : first + BATCH], batch_first=True)
            loss = -tagger.crf(emissions, tags, mask)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / sum(map(len, training)):.3f} a word")

    tagger.requires_grad_(False)
    test = read(arguments.test)
    inputs, paths = [tagger.encode([word for word, _ in sentence]) for sentence in test], []
    for first in range(0, len(test), BATCH):
        paths += tagger.crf.decode(*tagger(inputs[first : first + BATCH]))
    right = [
        tagger.tags[number] == tag
        for path, sentence in zip(paths, test, strict=True)
        for number, (_, tag) in zip(path, sentence, strict=True)
    ]
    print(f"accuracy {sum(right) / len(right):.1%} on {len(right):,} words\n")

    words = ["I", "saw", "her", "run", "."]
    marginals = tagger.crf.marginals(*tagger([tagger.encode(words)]))[0]
    for word, probabilities in zip(words, marginals, strict=True):
        print(f"{word:4} {tagger.tags[probabilities.argmax()]:6} {probabilities.max():.1%}")


if __name__ == "__main__":
    main()
