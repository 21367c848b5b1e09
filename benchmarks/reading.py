"""Print the time from a file to word counts, beside that of scikit-learn's CountVectorizer."""

import argparse
import gzip
import time
from pathlib import Path

from sklearn.feature_extraction.text import CountVectorizer

from dstm_jax import read_corpus


def ours(path: Path) -> tuple[int, int]:
    return read_corpus(path, "2", header=False, min_documents=1).counts.shape


def theirs(path: Path) -> tuple[int, int]:
    with gzip.open(path, "rt", encoding="utf-8") as file:
        texts = [line.partition("\t")[2] for line in file]
    return CountVectorizer(stop_words="english").fit_transform(texts).shape


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--corpus", default="tweets_congress")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()

    print("| | Documents | Words | CPU seconds | Seconds |\n| --- | --- | --- | --- | --- |")
    for name, read in ("read_corpus", ours), ("CountVectorizer", theirs):
        runs = []
        for _ in range(arguments.repeats):
            cpu, wall = time.process_time(), time.perf_counter()
            n_documents, n_words = read(arguments.folder / f"{arguments.corpus}.tsv.gz")
            runs.append((time.process_time() - cpu, time.perf_counter() - wall))
        cpu, wall = min(runs)
        print(f"| `{name}` | {n_documents:,} | {n_words:,} | {cpu:.2f} | {wall:.2f} |")


if __name__ == "__main__":
    main()
