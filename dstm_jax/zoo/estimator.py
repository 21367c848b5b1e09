"""The estimator that every model shares."""

import secrets
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar, Literal, Self

import jax
import numpy as np
from jaxtyping import Float, Int

from dstm_jax.checks import check_positive, check_whole, is_auto
from dstm_jax.corpus.corpus import Corpus, column_names
from dstm_jax.evaluation.completion import perplexity
from dstm_jax.files import FilePath
from dstm_jax.inference.cvb0.fold_in import MAX_SHARES, FoldIn
from dstm_jax.inference.runtime.checkpoint import Checkpoint, discard
from dstm_jax.inference.runtime.devices import agreed, make_mesh
from dstm_jax.inference.runtime.job import Fit, Job
from dstm_jax.inference.start.finding import Start, find_start
from dstm_jax.inference.start.guides import Guides
from dstm_jax.models.priors.prior import Prior, arrays_of
from dstm_jax.zoo.archive import write_archive
from dstm_jax.zoo.fitted import Fitted, Inferrer, main_topics
from dstm_jax.zoo.ranking import greatest
from dstm_jax.zoo.running import deferred_interrupt, naming_lost_processes, progress_bar
from dstm_jax.zoo.themes import GROUPINGS, grouped

MAX_TOPICS = 2048
MAX_TOKENS = 2**31 - 1
MAX_TABLE_CELLS = 2**27  # topics times words


@dataclass(eq=False, repr=False)
class Estimator:
    """What all topic models share. A subclass says how it is solved.

    Documents may be a `Corpus`, strings, lists of tokens or a count matrix. Settings that all
    models share:

    - `n_topics`: a number, or "auto" for as many as the documents have subjects.
    - `n_themes`: the number of groups of topics, or "auto" for up to 20.
    - `max_sweeps`: the most passes over the corpus, warm-up included.
    - `tolerance`: stop when the log-likelihood per token moves less than this over two sweeps.
    - `devices`: the JAX devices to use; all of them by default.
    - `random_state`: a seed, or None for a fresh one, which is kept as `seed_`.
    - `progress`: show a bar on standard error; by default, if that is a terminal.
    """

    n_topics: int | Literal["auto"] = 10
    _: KW_ONLY
    n_themes: int | Literal["auto"] = "auto"
    max_sweeps: int = 200
    tolerance: float = 0.01
    devices: Sequence[jax.Device] | None = None
    random_state: int | np.random.RandomState | np.random.Generator | None = None
    progress: bool | None = None

    kind: ClassVar[str]  # its name in saved files and on the command line
    reads_order: ClassVar[bool] = False  # whether `transform` depends on the order of tokens
    _not_fitted: ClassVar[type[Exception]] = AttributeError
    _unsettled: ClassVar[type[Warning]] = UserWarning

    def fit(self, X: Any, y: None = None, *, checkpoint: FilePath | None = None) -> Self:
        """`checkpoint` is a file that holds the running fit; if it exists, the fit goes on.

        Ctrl-C or SIGTERM stops after the current sweep, and leaves the model fitted as far as it
        got.
        """
        self._fit(X, checkpoint)
        discard(checkpoint)
        return self

    def _fit(self, X: Any, checkpoint: FilePath | None) -> None:
        """Leaves the checkpoint, for a caller that has still to save the results."""
        self._check_settings()
        if checkpoint is not None and not self._can_resume():
            raise ValueError("only fits by the engines cvb0 and gibbs can have a checkpoint")
        corpus, mesh = _with_words(self._corpus_of(X)), make_mesh(self.devices)
        check_size(1 if is_auto(self.n_topics) else self.n_topics, corpus.n_words, corpus.n_tokens)
        seed, saved = seed_from(self.random_state), None
        if checkpoint is not None:
            saved = Checkpoint(checkpoint, seed, any_seed=self.random_state is None)
            seed = saved.seed

        rng, (guides, solve) = np.random.default_rng(seed), self._plan(corpus)
        with (
            progress_bar(self.max_sweeps, self.progress) as report,
            deferred_interrupt() as stop,
            naming_lost_processes(),
        ):
            start, budget = self._start(corpus, guides, rng), (self.max_sweeps, self.tolerance)
            result = solve(Job(corpus, start, *budget, rng, mesh, report, stop, saved))
            if result.stability is None:
                result = result._replace(stability=start.stability)
            fitted = Fitted.of(result, replace(corpus, _whole=None), seed, self.reads_order)
            self._adopt(replace(fitted, n_themes=self._given_themes))
            if stop.is_set():
                raise KeyboardInterrupt
        if not result.converged:
            message = f"the fit had not settled after {self.max_sweeps} sweeps; raise max_sweeps"
            warnings.warn(message, self._unsettled, stacklevel=3)

    def fit_transform(self, X: Any, y: None = None) -> Float[np.ndarray, "documents topics"]:
        return self.fit(X).doc_topic_.copy()

    def align(self, documents: Any) -> Corpus:
        """The documents as the model sees them; see `.empty` and `.n_unseen` on the result."""
        return self._fitted.align(documents)

    def transform(self, X: Any) -> Float[np.ndarray, "documents topics"]:
        """Each document's topic shares. One with no known word gets the prior's shares."""
        corpus = self.align(X)
        arrays = arrays_of(self.doc_prior_, corpus)
        return self._fold_in.infer(corpus, arrays, ["doc_topic"])["doc_topic"]

    def predict(self, X: Any) -> Int[np.ndarray, " documents"]:
        """Each document's main topic, or -1 where it has no known word."""
        corpus = self.align(X)
        return main_topics(np.asarray(self.transform(corpus)), corpus.counts)

    def score(self, X: Any, y: None = None) -> float:
        """Held-out log-likelihood per token, by document completion; higher is better."""
        return -float(np.log(perplexity(self, X)))

    def top_words(self, n: int = 10) -> list[list[str]]:
        """Each topic's `n` most probable words."""
        check_whole("n", n, 1)
        order = np.array([greatest(row, n) for row in self._fitted.fit.weights])
        return self.vocabulary_[order].tolist()

    def name_topics(self, names: Mapping[int, str]) -> Self:
        """Name some topics, by number. The names are saved with the model."""
        renamed = self.topic_names_
        for topic, name in dict(names).items():
            check_whole("a topic's number", topic, 0, len(renamed) - 1)
            if not isinstance(name, str):
                raise TypeError(f"a topic's name must be a string, not {name!r}")
            renamed[topic] = name
        self._fitted.fit = self._fitted.fit._replace(topic_names=renamed)
        return self

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array([f"topic_{k}" for k in range(self.n_topics_)], object)

    def save(self, path: FilePath) -> None:
        """Write one file that `load` opens. It holds the vocabulary and no text."""
        self._make_results(self._result_names())
        write_archive(path, self.kind, self._saved_settings(), self._fitted)

    @property
    def doc_topic_(self) -> Float[np.ndarray, "documents topics"]:
        return self._result("doc_topic")

    @property
    def labels_(self) -> Int[np.ndarray, " documents"]:
        return self._result("labels")

    @property
    def topic_word_(self) -> Float[np.ndarray, "topics words"]:
        weights = self._fitted.fit.weights
        return weights / weights.sum(1, keepdims=True, dtype=np.float64)

    @property
    def vocabulary_(self) -> np.ndarray:
        return np.array(column_names(self._fitted.vocabulary, self._fitted.n_words), object)

    @property
    def topic_sizes_(self) -> Float[np.ndarray, " topics"]:
        """Each topic's share of the training tokens."""
        sizes = self._fitted.fit.counts.sum(1, dtype=np.float64)
        return sizes / sizes.sum()

    @property
    def themes_(self) -> Int[np.ndarray, " topics"]:
        """Each topic's theme. Themes are numbered from the largest."""
        return self._result("themes")

    @property
    def tree_(self) -> Float[np.ndarray, "merges 4"]:
        """The merges of topics into themes and beyond, as a linkage matrix of SciPy."""
        return self._result("tree")

    @property
    def topic_stability_(self) -> Float[np.ndarray, " topics"]:
        """From 0 to 1, how well each topic's documents come together again under other seeds."""
        stability = self._fitted.fit.stability
        return np.full(self.n_topics_, np.nan) if stability is None else stability

    @property
    def topic_names_(self) -> list[str]:
        """The names given by `name_topics` or by seed words; "" for a topic without one."""
        return list(self._fitted.fit.topic_names or [""] * self.n_topics_)

    @property
    def unused_topics_(self) -> Int[np.ndarray, " unused"]:
        """The topics that are no main topic in `labels_`."""
        return np.setdiff1d(np.arange(self.n_topics_), self.labels_)

    n_topics_ = property(lambda self: len(self._fitted.fit.sizes))
    n_features_in_ = property(lambda self: self._fitted.n_words)
    doc_prior_ = property(lambda self: self._fitted.fit.doc_prior)
    word_prior_ = property(lambda self: self._fitted.fit.word_prior)
    history_ = property(lambda self: self._fitted.fit.history)
    n_sweeps_ = property(lambda self: len(self._fitted.fit.history))
    converged_ = property(lambda self: self._fitted.fit.converged)
    text_column_ = property(lambda self: self._fitted.text_column)
    seed_ = property(lambda self: self._fitted.seed)

    @property
    def _fitted(self) -> Fitted:
        if not self.__sklearn_is_fitted__():
            raise self._not_fitted(f"this {type(self).__name__} is not fitted yet; call fit first")
        return self._state

    @cached_property
    def _fold_in(self) -> Inferrer:
        return FoldIn.of(self._fitted.fit, make_mesh(self.devices))

    @property
    def _given_themes(self) -> int | None:
        return None if is_auto(self.n_themes) else int(self.n_themes)

    def _corpus_of(self, documents: Any) -> Corpus:
        """What a fit is given. A seed word is the user's own, and stays if only one text has it."""
        corpus, prior = Corpus.of(documents), getattr(self, "word_prior", None)
        parts = prior.parts if isinstance(prior, Prior) else ()
        if (seeds := [word for part in parts for word in part.named_words]) and corpus.tokenizer:
            used = set(corpus.with_all_words().vocabulary or [])
            _, words, _ = corpus.tokenizer.tokens(seeds).counted()
            corpus = corpus.with_words(word for word in words if word in used)
        return corpus

    def _plan(self, corpus: Corpus) -> tuple[Guides, Callable[[Job], Fit]]:
        """What can guide the start, and what goes on from it."""
        return Guides(), self._solve

    def _start(self, corpus: Corpus, guides: Guides, rng: np.random.Generator) -> Start:
        if is_auto(self.n_topics):
            least = max(
                guides.n_seeded, self._given_themes or 1, min(2, corpus.n_words, len(corpus))
            )
            room = MAX_TOPICS, MAX_TABLE_CELLS // corpus.n_words, MAX_SHARES // len(corpus)
            most = max(min(room), least)
        else:
            least = most = int(self.n_topics)
        check_size(least, corpus.n_words)
        sample = guides.sample(corpus.counts, least, rng)
        start = find_start(corpus.counts, sample, least, most, rng)
        # Hosts that round differently may find different numbers.
        if (n_topics := agreed(len(start.stability))) != len(start.stability):
            return find_start(corpus.counts, sample, n_topics, n_topics, rng)
        return start

    def _solve(self, job: Job) -> Fit:
        raise NotImplementedError

    def _can_resume(self) -> bool:
        return False

    def _can_stream(self) -> bool:
        return False

    def _check_settings(self) -> None:
        check_whole("max_sweeps", self.max_sweeps, 1)
        if not is_auto(self.n_themes):
            check_whole("n_themes, unless 'auto',", self.n_themes, 1, MAX_TOPICS)
            if isinstance(self.n_topics, Integral) and int(self.n_themes) > int(self.n_topics):
                raise ValueError(f"{self.n_topics} topics cannot make {self.n_themes} themes")
        if self.tolerance != 0:
            check_positive("tolerance, unless 0,", self.tolerance)

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in sorted(f.name for f in fields(self))}

    def _saved_settings(self) -> dict[str, Any]:
        settings = self._settings() | {"devices": None}
        if not isinstance(self.random_state, int | None):
            settings["random_state"] = self.seed_
        return settings

    def _adopt(self, fitted: Fitted) -> Self:
        self._state = fitted
        self.__dict__.pop("_fold_in", None)
        return self

    def _result(self, name: str) -> np.ndarray:
        self._make_results({name})
        return self._fitted.results[name]

    def _result_names(self) -> set[str]:
        return {"doc_topic", "labels", *GROUPINGS}

    def _make_results(self, names: set[str]) -> None:
        fitted = self._fitted
        if (names & GROUPINGS) - fitted.results.keys():
            fitted.results |= grouped(fitted.fit.counts, fitted.n_themes)
        if missing := names - fitted.results.keys():
            fitted.make_results(missing, self._fold_in)

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        """Devices belong to one process, so a pickled model uses the default ones."""
        state = vars(self) | {"devices": None}
        state.pop("_fold_in", None)
        return state


def check_size(n_topics: Any, n_words: int, n_tokens: int = 0) -> None:
    if n_tokens > MAX_TOKENS:
        raise ValueError(
            f"{n_tokens:,} tokens is past the limit of {MAX_TOKENS:,}; give them to partial_fit "
            "in batches"
        )
    check_whole("n_topics", n_topics, 1, MAX_TOPICS)
    if int(n_topics) * n_words > MAX_TABLE_CELLS:
        raise ValueError(
            f"{n_topics:,} topics times {n_words:,} words is past the limit of "
            f"{MAX_TABLE_CELLS:,}; prune the vocabulary with min_documents or max_words"
        )


def _with_words(corpus: Corpus) -> Corpus:
    if not len(corpus):
        raise ValueError("there are no documents to fit")
    if not corpus.counts.nnz and corpus.with_all_words().counts.nnz:
        raise ValueError(
            "there are no words to fit: no two texts share one; min_documents=1 keeps them all"
        )
    if not corpus.counts.nnz:
        cause = ", or hold only stop_words and what token_pattern skips" if corpus.tokenizer else ""
        raise ValueError(
            f"there are no words to fit: all {len(corpus):,} documents are empty{cause}"
        )
    return corpus


def seed_from(random_state: Any) -> int:
    if random_state is None:
        return agreed(secrets.randbits(32))
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4))
    check_whole("random_state", random_state, 0)
    return int(random_state)
