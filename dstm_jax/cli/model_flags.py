"""The flags that choose a model and say how it is fitted."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

import dstm_jax as dstm
from dstm_jax.checks import check_choice
from dstm_jax.cli.flags import flag, given
from dstm_jax.cli.prior_flags import PriorFlags

if TYPE_CHECKING:
    from dstm_jax.models.priors.prior import Prior
    from dstm_jax.zoo.estimator import Estimator

Seed = Annotated[int, Option(min=0, help="One seed gives one result.")]
Pair = tuple[float, float]
PROCESS = "cpu_devices", "coordinator", "n_processes", "process_id"
# The settings of a model's own priors, which those from other flags lack.
REPLACED = {
    "doc_prior": {"learn", "learn_doc_smoothing"},
    "word_prior": {"word_selection", "learn", "learn_doc_smoothing"},
}


@dataclass
class ModelFlags(PriorFlags):
    model: Annotated[str, Option(help="dual-sparse, lda, mixture, btm, reg-lda or stc.")] = (
        "dual-sparse"
    )
    seed: Seed = 0
    doc_smoothing: Annotated[float | None, flag("Model", "The prior weight of a topic.")] = None
    word_smoothing: Annotated[float | None, flag("Model", "The prior weight of a word.")] = None
    weak_smoothing: Annotated[float | None, flag("Model", "The weight if not selected.")] = None
    doc_selection: Annotated[Pair | None, flag("Model", "Beta prior on selecting topics.")] = None
    word_selection: Annotated[Pair | None, flag("Model", "Beta prior on selecting words.")] = None
    max_topics: Annotated[str | None, flag("Model", "For a document: N, auto or none.")] = None
    rule: Annotated[str | None, flag("Model", "auto, sets, tokens or paper.")] = None
    learn: Annotated[list[str] | None, flag("Model", "Such as doc-smoothing; repeat it.")] = None
    learn_doc_smoothing: Annotated[bool | None, flag("Baselines", "lda: by Newton steps.")] = None
    window: Annotated[int | None, flag("Baselines", "btm, reg-lda: words that pair.")] = None
    reference: Annotated[Path | None, flag("Baselines", "reg-lda: other texts.", exists=True)] = (
        None
    )
    form: Annotated[str | None, flag("Baselines", "reg-lda: quadratic or convolved.")] = None
    strength: Annotated[float | None, flag("Baselines", "reg-lda: of the quadratic form.")] = None
    normalise: Annotated[bool | None, flag("Baselines", "reg-lda: the convolved form.")] = None
    doc_penalty: Annotated[float | None, flag("Baselines", "stc: on a document's code.")] = None
    coupling: Annotated[float | None, flag("Baselines", "stc: of word and document codes.")] = None
    sparsity: Annotated[float | None, flag("Baselines", "stc: the L1 penalty.")] = None
    engine: Annotated[str | None, flag("Fit", "cvb0 or gibbs; for lda also vb.")] = None
    n_chains: Annotated[int | None, flag("Fit", "The number of Gibbs chains.", "--chains")] = None
    max_sweeps: Annotated[int | None, flag("Fit", "The most passes over the texts.")] = None
    tolerance: Annotated[float | None, flag("Fit", "Lower values fit for longer.")] = None
    list_length: Annotated[int | None, flag("Fit", "Topics in a text's update.")] = None
    cpu_devices: Annotated[int | None, flag("Fit", "The number of cores to use.")] = None
    coordinator: Annotated[str | None, flag("Hosts", "Process 0's host:port, or auto.")] = None
    n_processes: Annotated[int | None, flag("Hosts", "How many there are.", "--processes")] = None
    process_id: Annotated[int | None, flag("Hosts", "This one's number, from 0.")] = None

    def estimator(self, n_topics: int | Literal["auto"], vectors: bool = False) -> "Estimator":
        """Set JAX up, and make the model that the flags describe.

        `vectors` says that the documents come with vectors.
        """
        from dstm_jax.zoo.collapsed import CollapsedEstimator
        from dstm_jax.zoo.loading import MODELS
        from dstm_jax.zoo.models import TopicModel

        settings = given(**{k: v for k, v in vars(self).items() if k not in vars(PriorFlags())})
        kind = settings.pop("model")
        check_choice("--model", kind, tuple(MODELS))
        dstm.configure(**{name: settings.pop(name) for name in PROCESS if name in settings})
        settings["random_state"] = settings.pop("seed")
        if self.learn:
            settings["learn"] = tuple(name.replace("-", "_") for name in self.learn)
        if self.max_topics is not None:
            named = None if self.max_topics.lower() == "none" else self.max_topics
            settings["max_topics"] = int(self.max_topics) if self.max_topics.isdecimal() else named
        if foreign := sorted(settings.keys() - MODELS[kind]()._settings()):
            raise ValueError(f"--{foreign[0].replace('_', '-')} does not apply to --model {kind}")
        if self.reference is not None:
            settings["reference"] = dstm.read_corpus(self.reference).texts
        model = MODELS[kind](n_topics, **settings)
        if not (priors := self.priors(self.doc_smoothing, self.word_smoothing, vectors)):
            return model
        if not isinstance(model, CollapsedEstimator):
            raise ValueError(f"--model {kind} takes no other priors")
        for side, names in REPLACED.items():
            if side in priors and (lost := sorted(settings.keys() & names)):
                flag = lost[0].replace("_", "-")
                raise ValueError(f"--{flag} does not apply once the {side} is replaced")
        own: dict[str, Any] = dict(zip(("doc_prior", "word_prior"), model.priors(), strict=True))
        if "doc_prior" in priors:
            priors["doc_prior"] = self._keeping(priors["doc_prior"], own["doc_prior"])
        shared = {k: v for k, v in settings.items() if k in TopicModel()._settings()}
        own.update(priors)
        return TopicModel(n_topics, **shared, **own)

    def _keeping(self, covariates: Any, own: "Prior") -> "Prior":
        """Covariates weigh the topics, and documents choose among them as the model's own do."""
        if self.model == "mixture":
            return replace(covariates, one_topic=True)
        selects = self.model == "dual-sparse" and self.rule != "paper"
        return replace(covariates, selection=own) if selects else covariates
