"""Part-of-speech tagging with a supervised model.

Written for Universal Dependencies English EWT (Stanford, CC BY-SA 4.0), as gzipped files with a
word, a tab and a tag on each line, and a blank line after each sentence.
"""

import argparse
import gzip
from collections import Counter
from pathlib import Path

import numpy as np

from elmark import hmm

UNKNOWN = 0


def read(path: Path) -> tuple[list[str], list[str], list[int]]:
    """Return the words, their tags, and the length of each sentence."""
    with gzip.open(path, "rt", encoding="utf-8") as file:
        sentences = [block.split("\n") for block in file.read().strip("\n").split("\n\n")]
    pairs = [line.split("\t") for sentence in sentences for line in sentence]
    return [word for word, _ in pairs], [tag for _, tag in pairs], list(map(len, sentences))


def main() -> None:
    """Count on one file, and tag another."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    arguments = parser.parse_args()

    # Words seen once stand in for those never seen.
    words, tags, lengths = read(arguments.train)
    vocabulary = [word for word, count in Counter(words).items() if count > 1]
    symbol_of = {word: symbol for symbol, word in enumerate(vocabulary, start=1)}

    def symbols(text: list[str]) -> list[int]:
        return [symbol_of.get(word, UNKNOWN) for word in text]

    # Adding one to each count of tags keeps a new sentence from being impossible.
    model = hmm.CategoricalHMM(len(set(tags)), startprob_prior=2, transmat_prior=2, random_state=0)
    model.fit(symbols(words), lengths, states=tags)

    words, tags, lengths = read(arguments.test)
    accuracy = np.mean(model.predict(symbols(words), lengths) == tags)
    print(f"accuracy {accuracy:.1%} on {len(words):,} words in {len(lengths):,} sentences\n")

    sentence = ["I", "saw", "her", "run", "."]
    print(*sentence)
    log_probs, paths = model.best_paths(symbols(sentence), 3)
    for log_prob, path in zip(log_probs - model.score(symbols(sentence)), paths, strict=True):
        print(f"{np.exp(log_prob):6.1%} ", *path)


if __name__ == "__main__":
    main()
