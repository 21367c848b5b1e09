"""The update of documents whose prior depends on their features."""

from dataclasses import replace

from dstm_jax.inference.cvb0.rules.base import Evidence, Memory, Posterior, Rule
from dstm_jax.inference.cvb0.rules.mixture import MixtureRule
from dstm_jax.inference.cvb0.rules.tokens import TokenRule
from dstm_jax.inference.runtime.blocks import Block
from dstm_jax.models.priors.covariate import CovariatePrior


class CovariateRule(Rule):
    prior: CovariatePrior

    @property
    def whole_documents(self) -> bool:  # type: ignore[override]
        return self.prior.has_one_topic()

    def update(
        self, block: Block, evidence: Evidence, memory: Memory | None, rounds: int
    ) -> Posterior:
        prior = replace(self.prior, features=block.features)
        rule = MixtureRule(prior) if self.whole_documents else TokenRule(prior)
        return rule.update(block, evidence, memory, rounds)
