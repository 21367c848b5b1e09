"""The biterm topic model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from dstm_jax.checks import check_positive, check_whole
from dstm_jax.corpus.corpus import Corpus
from dstm_jax.corpus.nearby import MAX_WINDOW
from dstm_jax.inference.baselines.biterms import BitermFoldIn, fit_biterms
from dstm_jax.inference.runtime.devices import local, make_mesh
from dstm_jax.inference.runtime.job import Fit, Job
from dstm_jax.zoo.estimator import Estimator
from dstm_jax.zoo.fitted import Inferrer
from dstm_jax.zoo.models import MixtureOfUnigrams

if TYPE_CHECKING:
    from dstm_jax.models.program import Program


@dataclass(eq=False, repr=False)
class BTM(Estimator):
    """The biterm topic model (Yan et al., 2013): each pair of nearby words has one topic.

    - `window`: two tokens form a biterm if they fit in a run of this many. A count matrix has no
      order, so a document longer than the window is shuffled first, the same way each time.

    See `Estimator` for the settings that all models share.
    """

    doc_smoothing: float = 1.0
    word_smoothing: float = 0.1
    window: int = 15

    kind = "btm"
    reads_order = True

    def program(self, vocabulary: Sequence[str] | Corpus) -> "Program":
        """The model as a NumPyro program whose documents are biterms. It need not be fitted."""
        from dstm_jax.models.baseline_programs import BitermProgram

        mixture = MixtureOfUnigrams(self.n_topics, self.doc_smoothing, self.word_smoothing)
        return BitermProgram(*mixture.program(vocabulary))

    def _solve(self, job: Job) -> Fit:
        smoothings = float(self.doc_smoothing), float(self.word_smoothing)
        return fit_biterms(job, int(self.window), *smoothings)

    @cached_property
    def _fold_in(self) -> Inferrer:
        smoothing, mesh = self.doc_prior_.smoothing, local(make_mesh(self.devices))
        return BitermFoldIn(self._fitted.fit, int(self.window), smoothing, mesh)

    def _check_settings(self) -> None:
        super()._check_settings()
        check_positive("doc_smoothing", self.doc_smoothing)
        check_positive("word_smoothing", self.word_smoothing)
        check_whole("window", self.window, 2, MAX_WINDOW)
