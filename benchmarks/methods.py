"""Each method, from token lists to both matrices. Libraries load inside, so that a process holds
only the one that it measures."""

import os
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from corpora import Documents


class Result(NamedTuple):
    doc_topic: np.ndarray
    topic_word: np.ndarray
    vocabulary: list[str]


@cache
def _configured(cpu_devices: int | None) -> Any:
    import dstm_jax as dstm

    dstm.configure(cpu_devices, compile_cache=False)
    return dstm


def ours(name: str, cpu_devices: int | None, documents: Documents, k: int, seed: int) -> Result:
    model = getattr(_configured(cpu_devices), name)(k, random_state=seed, progress=False)
    model.fit(documents)
    return Result(model.doc_topic_, model.topic_word_, model.vocabulary_.tolist())


def tomotopy_lda(documents: Documents, k: int, seed: int) -> Result:
    import tomotopy

    model = tomotopy.LDAModel(k=k, seed=seed)
    for words in documents:
        model.add_doc(words)
    model.train(1000, workers=os.cpu_count())
    return Result(
        np.array([document.get_topic_dist() for document in model.docs]),
        np.array([model.get_topic_word_dist(topic) for topic in range(k)]),
        list(model.used_vocabs),
    )


def topica_gsdmm(documents: Documents, k: int, seed: int) -> Result:
    import topica

    model = topica.GSDMM(k, alpha=0.1, beta=0.1, seed=seed)
    return _topica(model, documents, iters=30, progress_interval=1000)


def topica_lda(documents: Documents, k: int, seed: int) -> Result:
    import topica

    model = topica.LDA(
        k, alpha_sum=0.1 * k, beta=0.05, optimize_interval=0, sampler="cvb0", seed=seed
    )
    # Without these it runs 125 further sweeps to draw samples.
    no_extras = {
        "num_samples": 1,
        "sample_interval": 0,
        "keep_theta_draws": False,
        "check_every": 0,
    }
    return _topica(model, documents, iters=100, **no_extras)


def topica_btm(documents: Documents, k: int, seed: int) -> Result:
    import topica

    return _topica(topica.BTM(k, iters=100, seed=seed), documents)


def _topica(model: Any, documents: Documents, **options: Any) -> Result:
    model.fit(documents, progress=False, **options)
    return Result(np.array(model.doc_topic), np.array(model.topic_word), list(model.vocabulary))


def sklearn_lda(documents: Documents, k: int, seed: int) -> Result:
    from sklearn.decomposition import LatentDirichletAllocation

    counts, words = _counted(documents)
    model = LatentDirichletAllocation(k, random_state=seed)
    return Result(model.fit_transform(counts), model.components_, words)


def lsa_k_means(documents: Documents, k: int, seed: int) -> Result:
    from sklearn.cluster import KMeans
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import Normalizer

    counts, words = _counted(documents)
    clusters = make_pipeline(
        TfidfTransformer(),
        TruncatedSVD(round(1.5 * k), random_state=seed),
        Normalizer(),
        KMeans(k, n_init=3, random_state=seed),
    ).fit_predict(counts)
    members = np.eye(k)[clusters]
    return Result(members, (counts.T @ members).T, words)


def _counted(documents: Documents) -> tuple[Any, list[str]]:
    from sklearn.feature_extraction.text import CountVectorizer

    vectorizer = CountVectorizer(analyzer=list)
    return vectorizer.fit_transform(documents), vectorizer.get_feature_names_out().tolist()


METHODS: dict[str, Callable[[Documents, int, int], Result]] = {
    "dual-sparse": partial(ours, "DualSparse", None),
    "dual-sparse-1-device": partial(ours, "DualSparse", 1),
    "lda": partial(ours, "LDA", None),
    "mixture": partial(ours, "MixtureOfUnigrams", None),
    "tomotopy-lda": tomotopy_lda,
    "topica-gsdmm": topica_gsdmm,
    "topica-lda": topica_lda,
    "topica-btm": topica_btm,
    "sklearn-lda": sklearn_lda,
    "lsa-k-means": lsa_k_means,
}
