"""The named models, each a choice of two priors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from dstm_jax.checks import check_choice, is_auto
from dstm_jax.inference.runtime.job import Fit, Job
from dstm_jax.inference.runtime.priors import plain_form
from dstm_jax.models.priors.dirichlet import DirichletPrior
from dstm_jax.models.priors.focused import FocusedPrior
from dstm_jax.models.priors.one_topic import OneTopicPrior
from dstm_jax.models.priors.printed import PrintedPrior
from dstm_jax.models.priors.prior import Prior, as_prior
from dstm_jax.models.priors.spike_slab import SpikeSlabPrior
from dstm_jax.zoo.collapsed import CollapsedEstimator
from dstm_jax.zoo.lda import LDA
from dstm_jax.zoo.selectors import SelectingEstimator

PAPER_SMOOTHING, PAPER_WEAK_SMOOTHING = 1.0, 1e-7
LEARNABLE = "doc_smoothing", "word_smoothing", "doc_selection", "word_selection"


@dataclass(eq=False, repr=False)
class DualSparse(SelectingEstimator):
    """The dual-sparse topic model of Lin et al. (2014): a document selects a few topics, and a
    topic selects some of the words.

    - `doc_smoothing`, `word_smoothing`: the Dirichlet weight of a selected topic or word.
      "auto" is 3 where `weak_smoothing` is "auto", and the paper's 1 elsewhere.
    - `weak_smoothing`: the weight of every topic and word, selected or not. "auto" is the paper's
      1e-7 for topics, and for words follows their frequencies, as in `FocusedPrior`.
    - `doc_selection`, `word_selection`: the Beta priors on the rates of selection.
    - `max_topics`: the most topics that a document may select. None is the paper's model, and
      "auto" is 3 for documents of up to 25 tokens and None for longer ones.
    - `rule`: "sets" sums over a document's sets of topics, and caps every document; "tokens"
      updates token by token; "auto" is "sets" where there is a small cap and "tokens" elsewhere;
      "paper" is the equations as printed, with no cap and the paper's weak prior.
    - `learn`: any of "doc_smoothing", "word_smoothing", "doc_selection" and "word_selection", to
      learn under log-normal priors around their settings. `doc_prior_` and `word_prior_` then hold
      the learned `smoothing` and `selection`.

    See `Estimator` for the settings that all models share.
    """

    doc_smoothing: float = 1.0
    word_smoothing: float | Literal["auto"] = "auto"
    weak_smoothing: float | Literal["auto"] = "auto"
    doc_selection: tuple[float, float] = (1.0, 1.0)
    word_selection: tuple[float, float] = (1.0, 1.0)
    max_topics: int | Literal["auto"] | None = "auto"
    rule: Literal["auto", "sets", "tokens", "paper"] = "auto"
    learn: str | Sequence[str] = field(default=(), kw_only=True)

    kind = "dual-sparse"

    def priors(self) -> tuple[Prior, Prior]:
        doc_prior, word_prior = self._given_priors()
        return self._learning(doc_prior, "doc"), self._learning(word_prior, "word")

    def _learning(self, prior: Prior, side: str) -> Prior:
        wanted = [self.learn] if isinstance(self.learn, str) else list(self.learn)
        for name in wanted:
            check_choice("what to learn", name, LEARNABLE)
        names = tuple(name for name in ("smoothing", "selection") if f"{side}_{name}" in wanted)
        if not names:
            return prior
        if self.rule == "paper":
            raise ValueError("rule='paper' learns no settings")
        from dstm_jax.models.priors.settings import LearnedSettings

        return LearnedSettings(prior, names)

    def _infer(self, job: Job, doc_prior: Prior, word_prior: Prior) -> Fit:
        """The fitted priors are plain ones, at the learned settings."""
        fit = super()._infer(job, doc_prior, word_prior)
        return fit._replace(
            doc_prior=plain_form(fit.doc_prior), word_prior=plain_form(fit.word_prior)
        )

    def _given_priors(self) -> tuple[Prior, Prior]:
        check_choice("rule", self.rule, ("auto", "sets", "tokens", "paper"))
        focused = is_auto(self.weak_smoothing) and self.rule != "paper"
        weak: Any = PAPER_WEAK_SMOOTHING if is_auto(self.weak_smoothing) else self.weak_smoothing
        slab: Any = self.word_smoothing
        if is_auto(slab):
            slab = FocusedPrior.smoothing if focused else PAPER_SMOOTHING
        doc, word = (
            (self.doc_smoothing, weak, self.doc_selection),
            (slab, weak, self.word_selection),
        )
        if self.rule != "paper":
            doc_prior = SpikeSlabPrior(*doc, self.max_topics, self.rule)
            if focused:
                return doc_prior, FocusedPrior(slab, selection=self.word_selection)
            return doc_prior, SpikeSlabPrior(*word)
        if self.max_topics not in ("auto", None):
            raise ValueError("rule='paper' has no cap, so max_topics must be 'auto' or None")
        return PrintedPrior(*doc), PrintedPrior(*word)


@dataclass(eq=False, repr=False)
class MixtureOfUnigrams(CollapsedEstimator):
    """One topic for each document: the model behind GSDMM. Shares are each topic's chance.

    See `Estimator` for the settings that all models share.
    """

    doc_smoothing: float = 0.1
    word_smoothing: float = 0.1

    kind = "mixture"

    def priors(self) -> tuple[Prior, Prior]:
        return OneTopicPrior(self.doc_smoothing), DirichletPrior(self.word_smoothing)


@dataclass(eq=False, repr=False)
class TopicModel(SelectingEstimator):
    """Any document prior with any word prior; each defaults to that of `LDA`.

    A prior is a `Prior`, or a function with NumPyro sites, as for `FunctionPrior`.

    See `Estimator` for the settings that all models share.
    """

    doc_prior: Prior | Callable[[Any], Any] | None = None
    word_prior: Prior | Callable[[Any], Any] | None = None

    kind = "topic-model"

    def priors(self) -> tuple[Prior, Prior]:
        doc_default, word_default = LDA().priors()
        return (
            doc_default if self.doc_prior is None else as_prior(self.doc_prior, "doc"),
            word_default if self.word_prior is None else as_prior(self.word_prior, "word"),
        )
