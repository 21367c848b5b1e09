"""Rerun the experiments of Pölitz, Topic Models with Sparse and Group-Sparsity Inducing Priors.

It can be resumed, and needs wordfreq, WordNet and the default word vectors.
"""

from collections import Counter
from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from rerun import Rerun, Scores, halves, read, side_by_side, summary

import dstm_jax as dstm
from dstm_jax import Corpus, evaluation
from dstm_jax.resources.word_vectors import DEFAULT_MODEL

N_TOPICS = 20
POSTS, HELD_OUT, SENSE_WORDS, RELATING = 2_000, 1_000, 4, 4_000  # unless --full is given
# Samples with equally many words share their compiled programs.
WORDS, GIBBS_SWEEPS = 1_000, 200
SIZES, FULL_SIZES, CHARACTERS = (100, 300, 1_000), (100, 1_000, 5_000, 10_000), (100, 300, 1_000)

PRIORS: dict[str, Callable[[Sample], Any]] = {
    "LDA": lambda _: dstm.DirichletPrior(0.1),
    "WordFeatures": lambda sample: dstm.WordFeaturesPrior(sample.vectors),
    "SparsePrior": lambda _: dstm.SparsePrior(),
    "GroupPrior": lambda sample: dstm.GroupPrior(groups=sample.groups),
    "EmbeddingPrior": lambda sample: dstm.EmbeddingPrior(sample.vectors),
    "LDA, as published": lambda _: dstm.DirichletPrior(0.1),
    "SparsePrior, as published": lambda _: dstm.SparsePrior.paper(),
    "GroupPrior, as published": lambda sample: dstm.GroupPrior.paper(groups=sample.groups),
}
MODELS = list(dict.fromkeys(["LDA", "RegLDA", *PRIORS]))
PUBLISHED = {  # NPMI in Table 1, whose halves are the same; NPMI and MI in Table 2
    "LDA": (-0.065, -0.050, 0.359),
    "WordFeatures": (-0.061, -0.058, 0.328),
    "RegLDA": (-0.069, -0.056, 0.323),
    "SparsePrior": (-0.070, -0.025, 0.290),
    "GroupPrior": (-0.055, -0.021, 0.360),
}


class Sample:
    """Documents to fit, cut to their commonest words, with what is known of those words."""

    def __init__(self, run: Rerun, corpus: Corpus) -> None:
        frequency = corpus.document_frequency
        # Ties are broken at random, not by the alphabet.
        order = np.argsort(np.random.default_rng(0).random(len(frequency)) - frequency)
        most = 10 * WORDS if run.flags.full else WORDS
        self.words = sorted(
            np.array(corpus.vocabulary)[order[frequency[order] > 0][:most]].tolist()
        )
        corpus = corpus.over(self.words)
        self.corpus = corpus.select(~corpus.empty)

    @cached_property
    def vectors(self) -> np.ndarray:
        return dstm.words.vectors(DEFAULT_MODEL, self.words)[0]

    @cached_property
    def groups(self) -> np.ndarray:
        return dstm.words.groups("wordnet", self.words)[0]


@cache
def wikipedia(run: Rerun) -> tuple[Corpus, Corpus]:
    """One half relates words for RegLDA, and the other scores coherence."""
    return halves(read(run.flags.data, "wikipedia_ref"), run.size(RELATING))


def measure(run: Rerun, sample: Sample, kind: str, seed: int) -> tuple[Scores, Any]:
    relating, reference = wikipedia(run)
    model: Any
    if kind == "RegLDA":
        model = dstm.RegLDA(N_TOPICS, reference=relating)
    else:
        model = dstm.TopicModel(N_TOPICS, word_prior=PRIORS[kind](sample))
    if kind.endswith("published"):
        model.set_params(doc_prior=dstm.DirichletPrior(50 / N_TOPICS), engine="gibbs", n_chains=1)
        model.set_params(max_sweeps=run.size(GIBBS_SWEEPS) or 1000)
    words = model.set_params(random_state=seed).fit(sample.corpus).top_words(10)
    measures = "NPMI", "UCI", "UMass"
    scores = {name: dstm.coherence(words, reference, name).mean() for name in measures}
    return scores | {"diversity": evaluation.diversity(words)}, model


@cache
def split(run: Rerun, name: str) -> tuple[Sample, Corpus]:
    corpus, held = halves(read(run.flags.data, name), run.size(POSTS))
    return Sample(run, corpus), held.select(slice(run.size(HELD_OUT)))


def held_out(run: Rerun, name: str, kind: str, seed: int) -> Scores:
    sample, held = split(run, name)
    scores, model = measure(run, sample, kind, seed)
    return scores | {"nLL": -model.score(held)}


@cache
def senses(run: Rerun) -> list[Sample]:
    """The contexts of each ambiguous word, from the word with most of them."""
    corpus = read(run.flags.data, "senseval")
    words = np.array([label.partition("/")[0] for label in corpus.columns["label"]])
    chosen = Counter(words).most_common(run.size(SENSE_WORDS))
    return [Sample(run, corpus.select(words == word)) for word, _ in chosen]


def senseval(run: Rerun, _: str, kind: str, seed: int) -> Scores:
    rows = []
    for sample in senses(run):
        scores, model = measure(run, sample, kind, seed)
        labels = sample.corpus.columns["label"]
        shuffled = np.random.default_rng(seed).permutation(labels)
        scores["MI"] = evaluation.mutual_information(model.doc_topic_, labels)
        scores["MI, shuffled"] = evaluation.mutual_information(model.doc_topic_, shuffled)
        rows.append(scores)
    return pd.DataFrame(rows).mean().to_dict()


@cache
def posts(run: Rerun, size: int, characters: int | None) -> Sample:
    corpus = read(run.flags.data, "20ng")
    corpus = corpus.select(np.random.default_rng(0).permutation(len(corpus))[:size])
    if characters and corpus.tokenizer:
        texts = [text[:characters] for text in corpus.columns["text"]]
        corpus = Corpus.from_texts(texts, stop_words=corpus.tokenizer.stop_words, min_documents=1)
    return Sample(run, corpus)


def curve(run: Rerun, part: str, case: int, kind: str, seed: int) -> Scores:
    if kind.endswith("published"):
        return {}  # sampling every point would take longer than all the rest
    sample = posts(run, case, None) if part == "sizes" else posts(run, 1_000, case)
    return measure(run, sample, kind, seed)[0]


def report(run: Rerun) -> None:
    digits = {"NPMI": 3, "UCI": 2, "UMass": 2, "diversity": 2}
    for part, column, more in (
        ("20ng", 0, {"nLL": 3}),
        ("wiki_talk", 0, {"nLL": 3}),
        ("senseval", 1, {"MI": 2, "MI, shuffled": 2}),
    ):
        if len(rows := run.results(part)):
            cells = summary(rows, digits | more).droplevel("case")
            published = pd.DataFrame(PUBLISHED).T.map("{:.3f}".format)
            cells.insert(0, "published NPMI", published[column])
            if part == "senseval":
                cells.insert(5, "published MI", published[2])
            run.table(part, cells.reset_index())
    curves = {"documents": run.results("sizes"), "characters a text": run.results("lengths")}
    if all(map(len, curves.values())):
        panels = {(x, y): rows for x, rows in curves.items() for y in ("NPMI", "diversity")}
        run.figure("curves", panels, log=True)
        cells = pd.concat(
            {x: side_by_side(rows, ["NPMI", "diversity"], 3) for x, rows in curves.items()}, axis=1
        )
        run.table("curves", cells.set_axis([f"{n} {x}" for x, n in cells], axis=1).reset_index())


def main() -> None:
    run = Rerun("poelitz", __doc__, ["20ng", "wiki_talk", "senseval", "sizes", "lengths"], MODELS)
    for name in ("20ng", "wiki_talk"):
        run.fit(name, [name], partial(held_out, run))
    run.fit("senseval", ["senseval"], partial(senseval, run))
    run.fit("sizes", FULL_SIZES if run.flags.full else SIZES, partial(curve, run, "sizes"))
    run.fit("lengths", CHARACTERS, partial(curve, run, "lengths"))
    report(run)


if __name__ == "__main__":
    main()
