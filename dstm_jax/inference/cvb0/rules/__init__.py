"""The updates of a block of documents, by the names that priors give."""

from collections.abc import Callable
from typing import Any

from dstm_jax.inference.cvb0.rules.base import Rule
from dstm_jax.inference.cvb0.rules.mixture import MixtureRule
from dstm_jax.inference.cvb0.rules.rated_sets import RatedSetRule
from dstm_jax.inference.cvb0.rules.sets import SetRule
from dstm_jax.inference.cvb0.rules.tokens import PaperRule, TokenRule
from dstm_jax.models.priors.prior import Prior

# Each takes the document prior, the number of topics, that number padded, and `short`.
RULES: dict[str, Callable[[Any, int, int, bool], Rule]] = {
    "mixture": MixtureRule.of,
    "paper": PaperRule.of,
    "rated sets": RatedSetRule.of,
    "sets": SetRule.of,
    "tokens": TokenRule.of,
}


def rule_for(prior: Prior, n_topics: int, n_padded: int, short: bool) -> Rule:
    """The update for short or for long documents."""
    return RULES[prior.rule_name(short)](prior, n_topics, n_padded, short)
