"""Print each baseline beside its peers, then what a reference corpus does for scarce text."""

import argparse
import os
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from corpora import Documents, Labelled, load
from methods import METHODS, Result, _configured, _counted, _topica
from run import _row, compare

SCARCE = 1000  # documents


def baseline(name: str, documents: Documents, k: int, seed: int, **settings: Any) -> Result:
    model = getattr(_configured(None), name)(k, random_state=seed, progress=False, **settings)
    model.fit(documents)
    return Result(model.doc_topic_, model.topic_word_, model.vocabulary_.tolist())


def topica_btm_all_cores(documents: Documents, k: int, seed: int) -> Result:
    import topica

    return _topica(topica.BTM(k, iters=100, seed=seed, num_threads=os.cpu_count()), documents)


def sklearn_lda_all_cores(documents: Documents, k: int, seed: int) -> Result:
    from sklearn.decomposition import LatentDirichletAllocation

    counts, words = _counted(documents)
    model = LatentDirichletAllocation(k, random_state=seed, n_jobs=-1)
    # This process cannot end until its idle workers have.
    with joblib.parallel_config("loky", idle_worker_timeout=5):
        return Result(model.fit_transform(counts), model.components_, words)


# Added on import, so that each method's own process finds them too.
METHODS.update(
    {
        "btm": partial(baseline, "BTM"),
        "topica-btm-all-cores": topica_btm_all_cores,
        "lda-vb": partial(baseline, "LDA", engine="vb", learn_doc_smoothing=True),
        "sklearn-lda-all-cores": sklearn_lda_all_cores,
        "stc": partial(baseline, "STC"),
        "reg-lda": partial(baseline, "RegLDA"),
        "reg-lda-convolved": partial(baseline, "RegLDA", form="convolved"),
    }
)
# A ratio is to the first of its group.
GROUPS = {
    "btm": ["btm", "topica-btm", "topica-btm-all-cores"],
    "vb": ["lda-vb", "sklearn-lda", "sklearn-lda-all-cores"],
    "others": ["lda", "stc", "reg-lda", "reg-lda-convolved"],
}
REGULARISED: list[dict[str, Any]] = [
    {},
    {"strength": 0.5},
    {"form": "convolved"},
    {"form": "convolved", "normalise": False},
]


def scarce(corpus: Labelled, seeds: int) -> None:
    """Fit a sample. Half of the other documents are the reference, and the rest score the fit."""
    import dstm_jax as dstm
    from dstm_jax import evaluation

    everything, scores = corpus.documents, []
    for seed in range(seeds):
        order = np.random.default_rng(seed).permutation(len(everything))
        parts = order[:SCARCE], order[SCARCE::2], order[SCARCE + 1 :: 2]
        sample, reference, held_out = (dstm.Corpus.of([everything[i] for i in p]) for p in parts)
        labels, shared = [corpus.labels[i] for i in parts[0]], {"random_state": seed}
        models: list[Any] = [dstm.LDA(), *(dstm.RegLDA(10, reference, **s) for s in REGULARISED)]
        for model in models:
            model.set_params(n_topics=corpus.n_topics, progress=False, **shared).fit(sample)
            words = model.top_words(10)
            topics = evaluation.npmi(words, held_out).mean(), evaluation.diversity(words)
            fit = evaluation.nmi(model.doc_topic_, labels), dstm.perplexity(model, held_out)
            scores.append([*topics, *fit])
    _row("model", "NPMI", "diversity", "NMI", "perplexity")
    _row(*["---"] * 5)
    means = np.reshape(scores, (seeds, -1, 4)).mean(0)
    for name, row in zip(["LDA", *(f"RegLDA {s}" for s in REGULARISED)], means, strict=True):
        _row(name, *map(format, row, (".3f", ".2f", ".3f", ".0f"), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of NAME.tsv.gz files: label, tab, text")
    parser.add_argument("--corpora", nargs="*", default=["pascal_flickr", "dblp_octis"])
    parser.add_argument("--groups", nargs="+", default=list(GROUPS), choices=GROUPS)
    parser.add_argument("--scarce", nargs="*", default=["searchsnippets", "20ng_octis"])
    parser.add_argument("--seeds", type=int, default=3, choices=range(2, 101), metavar="N")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "the reference lacks")
    for name in arguments.corpora:
        corpus = load(arguments.data, name, split=False)
        for group in arguments.groups:
            print(f"\n### {name}: {group}\n")
            compare(corpus, GROUPS[group], arguments.seeds)
    for name in arguments.scarce:
        print(f"\n### {SCARCE:,} documents of {name}\n")
        scarce(load(arguments.data, name, split=False), arguments.seeds)


if __name__ == "__main__":
    main()
