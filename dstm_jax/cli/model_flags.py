"""The flags that choose a model and say how it is fitted."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

import dstm_jax as dstm
from dstm_jax.checks import check_choice
from dstm_jax.cli.flags import flag, given

if TYPE_CHECKING:
    from dstm_jax.zoo.estimator import Estimator

Seed = Annotated[int, Option(min=0, help="One seed gives one result.")]
Pair = tuple[float, float]


@dataclass
class ModelFlags:
    model: Annotated[str, Option(help="dual-sparse, lda or mixture.")] = "dual-sparse"
    seed: Seed = 0
    doc_smoothing: Annotated[float | None, flag("Model", "The prior weight of a topic.")] = None
    word_smoothing: Annotated[float | None, flag("Model", "The prior weight of a word.")] = None
    weak_smoothing: Annotated[float | None, flag("Model", "The weight if not selected.")] = None
    doc_selection: Annotated[Pair | None, flag("Model", "Beta prior on selecting topics.")] = None
    word_selection: Annotated[Pair | None, flag("Model", "Beta prior on selecting words.")] = None
    max_topics: Annotated[str | None, flag("Model", "For a document: N, auto or none.")] = None
    rule: Annotated[str | None, flag("Model", "auto, sets, tokens or paper.")] = None
    engine: Annotated[str | None, flag("Fit", "cvb0 or gibbs; for lda also vb.")] = None
    n_chains: Annotated[int | None, flag("Fit", "The number of Gibbs chains.", "--chains")] = None
    max_sweeps: Annotated[int | None, flag("Fit", "The most passes over the texts.")] = None
    tolerance: Annotated[float | None, flag("Fit", "Lower values fit for longer.")] = None
    store: Annotated[bool | None, flag("Fit", "Keep responsibilities in memory.")] = None
    cpu_devices: Annotated[int | None, flag("Fit", "The number of cores to use.")] = None

    def estimator(self, n_topics: int | Literal["auto"]) -> "Estimator":
        """Set JAX up, and make the model that the flags describe."""
        from dstm_jax.zoo.loading import MODELS

        settings = given(**vars(self))
        kind = settings.pop("model")
        check_choice("--model", kind, tuple(MODELS))
        dstm.configure(settings.pop("cpu_devices", None))
        settings["random_state"] = settings.pop("seed")
        if "store" in settings:
            settings["store_responsibilities"] = settings.pop("store")
        if self.max_topics is not None:
            named = None if self.max_topics.lower() == "none" else self.max_topics
            settings["max_topics"] = int(self.max_topics) if self.max_topics.isdecimal() else named
        if foreign := sorted(settings.keys() - MODELS[kind]().get_params()):
            raise ValueError(f"--{foreign[0].replace('_', '-')} does not apply to --model {kind}")
        return MODELS[kind](n_topics, **settings)
