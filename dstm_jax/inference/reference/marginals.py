"""What the exact, sampled and approximate posteriors have in common."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxtyping import Float


@dataclass(frozen=True, eq=False)
class Marginals:
    """Posterior chances and means. Tokens are in input order, document after document."""

    same_topic: Float[np.ndarray, "tokens tokens"]  # the chance that two tokens share a topic
    assignments: Float[np.ndarray, "tokens topics"]
    doc_topic: Float[np.ndarray, "documents topics"]
    topic_word: Float[np.ndarray, "topics words"]
    next_word: Float[np.ndarray, "documents words"]  # the chances of one more token
    topic_selectors: Float[np.ndarray, "documents topics"] | None = None
    term_selectors: Float[np.ndarray, "topics words"] | None = None
    vocabulary: list[str] = field(default_factory=list)
    tokens: list[str] = field(default_factory=list)
    log_evidence: float | None = None  # only enumeration gives it
    # Only sampling gives these.
    standard_errors: dict[str, np.ndarray] | None = None
    r_hat: float | None = None
    effective_samples: float | None = None
    posterior: Any = None  # the draws themselves, as `model.sample` gives them

    @property
    def draws(self) -> dict[str, np.ndarray]:
        return self._sampled.draws

    def to_arviz(self) -> Any:
        return self._sampled.to_arviz()

    @property
    def _sampled(self) -> Any:
        if self.posterior is None:
            raise AttributeError("only sample_posterior gives draws")
        return self.posterior
