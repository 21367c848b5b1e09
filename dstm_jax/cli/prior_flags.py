"""The flags that put other priors in place of a model's own."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import dstm_jax as dstm
from dstm_jax.checks import check_choice
from dstm_jax.cli.flags import flag, given
from dstm_jax.cli.input_flags import VECTORS

if TYPE_CHECKING:
    from dstm_jax.models.priors.prior import Prior

# Each prior's class, and the sources that it takes. Without a name, the first that fits is meant.
WORD_PRIORS = {
    "seeds": ("SeedWordsPrior", {"seeds"}),
    "embedding": ("EmbeddingPrior", {"vectors"}),
    "sparse": ("SparsePrior", {"word_probabilities"}),
    "group": ("GroupPrior", {"word_probabilities", "groups"}),
    "word-features": ("WordFeaturesPrior", {"vectors"}),
}


def _flag(text: str, *names: str, **more: Any) -> Any:
    return flag("Priors", text, *names, **more)


@dataclass
class PriorFlags:
    word_prior: Annotated[str | None, _flag(f"One of {', '.join(WORD_PRIORS)}.")] = None
    seed_words: Annotated[Path | None, _flag("Lines of name: word, word.", exists=True)] = None
    word_vectors: Annotated[str | None, _flag("A Hugging Face model, or a file.")] = None
    word_probabilities: Annotated[str | None, _flag("wordfreq, or a file.")] = None
    groups: Annotated[str | None, _flag("wordnet, a source of vectors, or a file.")] = None
    paper_settings: Annotated[bool, _flag("For the sparse and group priors.")] = False
    covariate: Annotated[list[str] | None, _flag("A column that topics depend on.")] = None
    categorical: Annotated[list[str] | None, _flag("As --covariate, for numbered kinds.")] = None
    prior_setting: Annotated[list[str] | None, _flag("Such as l1=0.5; repeat it for more.")] = None

    def priors(
        self, doc_smoothing: float | None, word_smoothing: float | None, vectors: bool
    ) -> dict[str, "Prior"]:
        """The priors that the flags ask for, by the names of `TopicModel`'s settings."""
        priors = given(word_prior=self._word_prior(given(smoothing=word_smoothing)))
        categorical = self.categorical or []
        if columns := [*dict.fromkeys((self.covariate or []) + categorical), *[VECTORS] * vectors]:
            smoothing = given(smoothing=doc_smoothing)
            priors["doc_prior"] = dstm.CovariatePrior(columns, categorical=categorical, **smoothing)
        for setting in self.prior_setting or []:
            name, value = _setting(setting)
            side = next((side for side, prior in priors.items() if name in _settings(prior)), None)
            if side is None:
                raise ValueError(f"--prior-setting: no prior that the flags name has {name!r}")
            priors[side] = replace(priors[side], **{name: value})
        return priors

    def _word_prior(self, settings: dict[str, Any]) -> "Prior | None":
        from dstm_jax.cli.seed_file import read_seeds

        if self.word_prior == "seeds" and self.seed_words is None:
            raise ValueError("--word-prior seeds needs --seed-words")
        sources = given(
            seeds=self.seed_words and read_seeds(self.seed_words),
            vectors=self.word_vectors,
            word_probabilities=self.word_probabilities,
            groups=self.groups,
        )
        check_choice("--word-prior", self.word_prior or "seeds", tuple(WORD_PRIORS))
        names = [self.word_prior] if self.word_prior else list(WORD_PRIORS) if sources else []
        fitting = [WORD_PRIORS[name][0] for name in names if sources.keys() <= WORD_PRIORS[name][1]]
        if names and not fitting:
            taker = (
                f"--word-prior {self.word_prior} does not take"
                if self.word_prior
                else "no word prior takes"
            )
            raise ValueError(f"{taker} {' and '.join(sources).replace('_', ' ')}")
        make = getattr(dstm, fitting[0]) if fitting else None
        if self.paper_settings and not (make := getattr(make, "paper", None)):
            raise ValueError("--paper-settings applies to --word-prior sparse or group")
        return make and make(**sources, **settings)


def _settings(prior: "Prior") -> set[str]:
    """What one number or word can set: not the sources, nor what a fit fills in."""
    shown = {f.name for f in fields(prior) if f.kw_only and f.repr}
    return shown - {
        "categorical",
        "selection",
        "optimizer",
        "report",
        *getattr(prior, "parameters", ()),
    }


def _setting(text: str) -> tuple[str, Any]:
    name, _, value = (part.strip() for part in text.partition("="))
    if not value:
        raise ValueError(f"--prior-setting takes a name and a value, such as l1=0.5, not {text!r}")
    for read in (int, float, {"true": True, "false": False}.__getitem__):
        try:
            return name.replace("-", "_"), read(value.lower())
        except KeyError, ValueError:
            continue
    return name.replace("-", "_"), value
