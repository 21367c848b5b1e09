"""Rerun the experiments of Lin et al. (2014), The Dual-Sparse Topic Model. It can be resumed."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from rerun import Rerun, Scores, halves, read, side_by_side, summary

import dstm_jax as dstm
from dstm_jax import Corpus, evaluation

MODELS: dict[str, Callable[..., Any]] = {
    "DualSparse": partial(dstm.DualSparse, weak_smoothing=1e-7),
    "uncapped": partial(dstm.DualSparse, weak_smoothing=1e-7, max_topics=None),
    "printed rule": partial(dstm.DualSparse, rule="paper"),
    "LDA-VB": partial(dstm.LDA, engine="vb", learn_doc_smoothing=True),
    "LDA-CVB0": dstm.LDA,
    "STC": dstm.STC,
    "mixture": dstm.MixtureOfUnigrams,
}
LABELS, FREQUENCIES = "labels", "term frequencies"  # baselines that need no fit

# For each setting: the topics, and the documents fitted unless --full is given.
SETTINGS = {
    "DBLP": (15, 20_000),
    "20NG": (120, 10_000),
    "tweets": (200, 12_000),
    "pooled": (200, 800),
}
TEST_SHARES = {"DBLP": 0.2, "20NG": 0.4}
PUBLISHED = {  # Table 3, in the order of SETTINGS
    "DualSparse": (0.871, 1.621, 1.051, 1.939),
    "LDA-VB": (0.622, 1.336, 0.562, 1.757),
    "STC": (0.088, 1.515, 0.378, 1.192),
    "mixture": (0.532, 0.691, 1.121, 0.823),
    LABELS: (0.586,),
}
AREAS = ["database", "systems", "theory"]
GROUPS = [
    "comp.graphics",
    "comp.os.ms-windows.misc",
    "soc.religion.christian",
    "talk.politics.mideast",
]
TWEETS_PER_POOL = 28  # which gives about as many pools as the paper has, of about their length
SHARES = (0.002, 0.01, 0.05, 0.2, 1.0)
LENGTHS, SHORTENED = (8, 12, 16, 20), (30, 10_000)
TOP_WORDS = 15


@cache
def setting(run: Rerun, name: str, size: int) -> tuple[Corpus, Corpus]:
    """The documents to fit, and the reference."""
    source = {"DBLP": "dblp_titles", "20NG": "20ng"}.get(name, "tweets_congress")
    corpus = read(run.flags.data, source)
    labels = corpus.columns["label"]
    if name == "DBLP":
        corpus = corpus.select(np.isin(labels, AREAS))
    if name == "pooled":
        spells = [(author, row // TWEETS_PER_POOL) for row, author in enumerate(labels)]
        corpus = dstm.pool(corpus.with_columns({"spell": spells}), "spell")
    return halves(corpus, run.size(size))


def shortened(corpus: Corpus, length: int) -> Corpus:
    """Up to `length` tokens of each document, drawn at random."""
    rng = np.random.default_rng(0)
    documents = np.split(np.array(corpus.vocabulary)[corpus.tokens], corpus.lengths.cumsum()[:-1])
    drawn: list[Any] = [rng.permutation(tokens)[:length].tolist() for tokens in documents]
    return Corpus.from_tokens(drawn, columns=corpus.columns).over(corpus.vocabulary or [])


def commonest(corpus: Corpus, n: int) -> dict[str, list[str]]:
    """Each label's commonest words."""
    pooled = dstm.pool(corpus, "label")
    words = np.array(pooled.vocabulary)[np.argsort(-pooled.counts.toarray(), kind="stable")[:, :n]]
    return dict(zip(pooled.columns["label"], words.tolist(), strict=True))


def coherences(words: list[list[str]], reference: Corpus) -> Scores:
    found = evaluation.coherence_details(words, reference, "pmi")
    return {
        "PMI, ε": found.scores.mean(),
        "PMI, 0": dstm.coherence(words, reference, "pmi", zero_pairs=0).mean(),
        "unseen pairs": found.unseen_pairs.mean(),
        "diversity": evaluation.diversity(words),
        "words": words,
    }


def focus(model: Any, corpus: Corpus, labels: list[str]) -> list[dict[str, Any]]:
    """Tables 4 to 9: what each label's documents select, and which topics select its words."""
    rows, terms, frequent = [], model.focused_terms(), commonest(corpus, 2)
    for label in labels:
        own = np.array(corpus.columns["label"]) == label
        topic = (model.topic_selectors_[own] > 0.5).sum(0).argmax()
        selecting = [f"{w}: {sum(w in words for words in terms)}" for w in frequent[label]]
        rows.append(
            {
                "category": label,
                "document sparsity": f"{model.doc_sparsity_[own].mean():.3f}",
                "commonest focused topic": " ".join(terms[topic][:6]),
                "its focused terms": len(terms[topic]),
                "its sparsity": f"{model.topic_sparsity_[topic]:.3f}",
                "topics that select a frequent word": ", ".join(selecting),
            }
        )
    return rows


def measure(
    name: str,
    corpora: tuple[Corpus, Corpus],
    n_topics: int,
    shares: Iterable[float],
    kind: str,
    seed: int,
) -> tuple[Scores, Any]:
    """The scores that this kind of model has on this setting, and the model if there is one."""
    corpus, reference = corpora
    labelled, model = name in TEST_SHARES, None
    if kind == LABELS:
        words = list(commonest(corpus, TOP_WORDS).values()) if labelled else None
        return coherences(words, reference) if words else {}, None
    scores = {}
    if kind != FREQUENCIES:
        model = MODELS[kind](n_topics, random_state=seed).fit(corpus)
        scores = coherences(model.top_words(TOP_WORDS), reference)
    for share in shares if labelled else []:
        features = model.doc_topic_ if model else corpus.counts / corpus.lengths[:, None]
        draws = 5 if share < 0.05 else 1  # few labels are noisy, and quick
        scores[f"accuracy {share:g}"] = evaluation.svm_accuracy(
            features, corpus.columns["label"], share, TEST_SHARES[name], draws, seed
        )
    return scores, model


def whole(run: Rerun, name: str, kind: str, seed: int) -> Scores:
    n_topics, size = SETTINGS[name]
    corpora = setting(run, name, size)
    scores, model = measure(name, corpora, n_topics, SHARES, kind, seed)
    if name in TEST_SHARES and seed == 0 and kind in ("DualSparse", "printed rule"):
        scores["focus"] = focus(model, corpora[0], AREAS if name == "DBLP" else GROUPS)
    return scores | {"corpus": repr(corpora[0])}


def short(run: Rerun, length: int, kind: str, seed: int) -> Scores:
    n_topics, size = SHORTENED
    corpus, reference = setting(run, "20NG", size)
    return measure("20NG", (shortened(corpus, length), reference), n_topics, [0.01], kind, seed)[0]


def shuffled(run: Rerun, row: pd.Series) -> float:
    """What the top words score when dealt out to topics at random: their reward for being rare."""
    reference = setting(run, row.case, SETTINGS[row.case][1])[1]
    dealt = np.random.default_rng(0).permutation(np.ravel(row.words)).reshape(-1, TOP_WORDS)
    return float(dstm.coherence(dealt.tolist(), reference, "pmi", zero_pairs=0).mean())


def report_settings(run: Rerun, rows: pd.DataFrame) -> None:
    rows = rows.sort_values("case", key=lambda c: c.map(list(SETTINGS).index), kind="stable")
    digits = {"PMI, ε": 2, "PMI, 0": 2, "shuffled": 2, "unseen pairs": 2, "diversity": 2}
    topical = rows.dropna(subset="diversity")
    topical = topical.assign(shuffled=topical.apply(partial(shuffled, run), axis=1))
    cells = summary(topical, digits)
    published = {
        (name, kind): value
        for kind, values in PUBLISHED.items()
        for name, value in zip(SETTINGS, values, strict=False)
    }
    cells.insert(0, "published", [published.get(key) for key in cells.index])
    run.table("pmi", cells.reset_index(names=["setting", "model"]))

    columns = {f"accuracy {share:g}": f"{100 * share:g}%" for share in SHARES}
    labelled = rows.dropna(subset=list(columns))
    cells = (
        summary(labelled, dict.fromkeys(columns, 2)).rename(columns=columns).drop(columns="seeds")
    )
    run.table("accuracy", cells.reset_index(names=["setting", "features"]))
    curves = pd.concat(
        labelled.assign(name=labelled.case, case=100 * share, accuracy=labelled[column])
        for share, column in zip(SHARES, columns, strict=True)
    )
    panels = {(f"{name}: % labelled", "accuracy"): own for name, own in curves.groupby("name")}
    run.figure("accuracy", panels, log=True)

    focused = rows.dropna(subset="focus").explode("focus")
    cells = pd.DataFrame(focused.focus.tolist(), pd.Index(focused.model))
    run.table("focus", cells.reset_index())


def report_lengths(run: Rerun, rows: pd.DataFrame) -> None:
    rows = rows[rows.model != LABELS].rename(columns={"accuracy 0.01": "accuracy"})
    scores = "PMI, ε", "PMI, 0", "diversity", "accuracy"
    run.figure("lengths", {("tokens a document", score): rows for score in scores}, log=False)
    run.table("lengths", side_by_side(rows, list(scores), 2).reset_index())


def main() -> None:
    run = Rerun("lin", __doc__, [*SETTINGS, "lengths"], [*MODELS, LABELS, FREQUENCIES])
    for name in SETTINGS:
        run.fit(name, [name], partial(whole, run))
    run.fit("lengths", LENGTHS, partial(short, run))
    if len(run.results("DBLP")):
        report_settings(run, pd.concat(map(run.results, SETTINGS), ignore_index=True))
    if len(rows := run.results("lengths")):
        report_lengths(run, rows)


if __name__ == "__main__":
    main()
