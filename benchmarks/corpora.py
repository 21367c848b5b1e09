"""The benchmark's corpora: NAME.tsv.gz files of `label<TAB>text` lines, and one simulated."""

import gzip
from pathlib import Path
from typing import NamedTuple

import numpy as np

SHORT = ["stackoverflow", "searchsnippets", "biomedical", "dblp_octis"]
MANY = ["tweets_trec", "googlenews", "banking77"]  # with many unequal subjects
# These hold text as it was written. The others were published as tokens, and are split on spaces.
RAW = {"stackoverflow_raw", "20ng", "tweets_crisis", "tweets_congress", "dblp_titles", "banking77"}
TOPICS = {"dblp_octis": 15}  # elsewhere, the number of labels

Documents = list[list[str]]


class Labelled(NamedTuple):
    texts: list[str]
    documents: Documents
    labels: list[str]
    n_topics: int


def load(folder: Path, name: str, split: bool) -> Labelled:
    """NAME:N keeps the first N words of each text, and NAME@N a sample of N texts.

    Documents with no token are dropped here, since some peers drop them silently.
    """
    from dstm_jax import ENGLISH_STOP_WORDS
    from dstm_jax.corpus.tokenizer import Tokenizer

    name, _, n_words = name.partition(":")
    name, _, n_texts = name.partition("@")
    rows = _planted() if name == "planted" else _read(folder / f"{name}.tsv.gz")
    if n_texts:
        rows = [rows[i] for i in np.random.default_rng(0).permutation(len(rows))[: int(n_texts)]]
    tokens_of = Tokenizer(ENGLISH_STOP_WORDS).splitter()
    kept = []
    for label, text in rows:
        if n_words:
            text = " ".join(text.split()[: int(n_words)])
        words = text.split()
        if name in RAW and not split:
            words = [word for word in tokens_of(text) if word not in ENGLISH_STOP_WORDS]
        if words:
            kept.append((text, words, label))
    texts, documents, labels = map(list, zip(*kept, strict=True))
    return Labelled(texts, documents, labels, TOPICS.get(name, len(set(labels))))


def _read(path: Path) -> list[list[str]]:
    with gzip.open(path, "rt", encoding="utf-8") as file:
        return [line.rstrip("\n").split("\t", 1) for line in file]


def _planted() -> list[list[str]]:
    """100 topics of 25 short documents each, over 3,000 words with a Zipf-like base."""
    rng = np.random.default_rng(1)
    base = np.arange(1, 3001) ** -0.8
    topics = rng.dirichlet(60 * base / base.sum(), 100)
    return [
        [str(k), " ".join(f"w{w}" for w in rng.choice(3000, 2 + rng.poisson(6), p=topics[k]))]
        for k in np.repeat(np.arange(100), 25)
    ]
