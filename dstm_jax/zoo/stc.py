"""Sparse topical coding."""

from dataclasses import dataclass
from functools import cached_property

from dstm_jax.checks import check_positive
from dstm_jax.inference.baselines.stc import CodeRule, fit_codes
from dstm_jax.inference.cvb0.fold_in import FoldIn
from dstm_jax.inference.cvb0.topics import FixedTopics
from dstm_jax.inference.runtime.devices import make_mesh
from dstm_jax.inference.runtime.job import Fit, Job
from dstm_jax.zoo.estimator import Estimator
from dstm_jax.zoo.fitted import Inferrer


@dataclass(eq=False, repr=False)
class STC(Estimator):
    """Sparse topical coding (Zhu and Xing, 2011). Each word of a document has a code over the
    topics that lies near the document's code. Shares are that code, scaled to sum to 1.

    - `doc_penalty`: the weight of a document code's squared length.
    - `coupling`: the weight of the squared distance from a word's code to its document's.
    - `sparsity`: the weight of a word code's sum. More of it gives more shares of exactly 0.
    - `word_smoothing`: a count added to every word of every topic. The paper has none.

    See `Estimator` for the settings that all models share.
    """

    doc_penalty: float = 1.0
    coupling: float = 1.0
    sparsity: float = 0.01
    word_smoothing: float = 0.05

    kind = "stc"

    def _solve(self, job: Job) -> Fit:
        return fit_codes(job, self._rule(), float(self.word_smoothing))

    @cached_property
    def _fold_in(self) -> Inferrer:
        topics = FixedTopics.of(self._fitted.fit.weights, self._fitted.fit.sizes, self.n_topics_)
        return FoldIn(lambda _: self._rule(), topics, make_mesh(self.devices))

    def _rule(self) -> CodeRule:
        return CodeRule(float(self.doc_penalty), float(self.coupling), float(self.sparsity))

    def _check_settings(self) -> None:
        super()._check_settings()
        check_positive("doc_penalty", self.doc_penalty)
        check_positive("coupling", self.coupling)
        check_positive("word_smoothing", self.word_smoothing)
        if self.sparsity != 0:
            check_positive("sparsity, unless 0,", self.sparsity)
