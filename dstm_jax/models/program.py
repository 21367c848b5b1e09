"""The NumPyro program of any pair of priors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Float, Int
from numpyro import handlers
from scipy import sparse

from dstm_jax.checks import require
from dstm_jax.corpus.corpus import Corpus
from dstm_jax.models.collapsed import Collapsed
from dstm_jax.models.priors.printed import as_declared
from dstm_jax.models.priors.prior import Prior


class Program(NamedTuple):
    """The generative story, as a NumPyro model of documents with the given lengths."""

    doc_prior: Prior
    word_prior: Prior
    n_topics: int
    n_words: int
    vocabulary: list[str] | None = None

    def __call__(self, lengths: Int[np.ndarray, " documents"]) -> None:
        with handlers.trace() as sites:
            self._story(lengths)
        if sites["words"]["is_observed"] and (hidden := _hidden_choices(sites)):
            raise ValueError(
                f"given the words, NumPyro cannot infer {hidden[0]!r} beside the Dirichlets, which "
                "tie it in place. Run DiscreteHMCGibbs(NUTS(program.collapsed(docs)), "
                "modified=True), or use dstm.sample_posterior or model.sample"
            )

    def _story(self, lengths: Int[np.ndarray, " documents"]) -> None:
        with handlers.scope(prefix="word_prior", divider="."):
            word_concentration = self.word_prior.declare(self.n_topics, self.n_words)
        with handlers.scope(prefix="doc_prior", divider="."):
            doc_concentration = self.doc_prior.declare(len(lengths), self.n_topics, lengths)

        with numpyro.plate("topics", self.n_topics):
            topic_word = numpyro.sample("topic_word", dist.Dirichlet(word_concentration))
        with numpyro.plate("documents", len(lengths)):
            doc_topic = numpyro.sample("doc_topic", dist.Dirichlet(doc_concentration))

        document = np.repeat(np.arange(len(lengths)), lengths)
        with numpyro.plate("tokens", len(document)):
            topic = numpyro.sample("assignments", dist.Categorical(doc_topic[document]))
            numpyro.sample("words", dist.Categorical(topic_word[topic]))

    def simulate(self, lengths: Int[np.ndarray, " documents"], seed: int) -> dict[str, np.ndarray]:
        """One draw of every site, by name. Memory grows as tokens times words."""
        trace = handlers.trace(handlers.seed(self, jax.random.key(seed))).get_trace(lengths)
        return {
            name: np.asarray(site["value"])
            for name, site in trace.items()
            if site["type"] == "sample" and not site["is_observed"]
        }

    def corpus(self, words: Int[np.ndarray, " tokens"], lengths: Sequence[int]) -> Corpus:
        """A draw's `words` as documents, over the whole vocabulary."""
        documents = np.repeat(np.arange(len(lengths)), lengths)
        entries = np.ones(len(words)), (documents, words)
        counts = sparse.coo_array(entries, (len(lengths), self.n_words))
        return replace(Corpus.from_counts(counts, self.vocabulary), order=np.asarray(words))

    def render(self, lengths: Sequence[int] = (2, 2), **options: Any) -> Any:
        """The plate diagram, as a Graphviz graph. `options` go to `numpyro.render_model`."""
        require("graphviz", "notebooks")
        return numpyro.render_model(lambda: self(np.array(lengths)), **options)

    def collapsed(self, docs: Any, topics: Any = None) -> Collapsed:
        """The model given these documents, for NumPyro's inference. `topics` holds those fixed."""
        corpus = Corpus.aligned(docs, self.vocabulary, self.n_words, None)
        if corpus.n_unseen:
            raise ValueError(f"{corpus.n_unseen} tokens are not in the model's vocabulary")
        if not corpus.n_tokens:
            raise ValueError("the documents hold no words; pass lists of tokens to keep them all")
        if topics is not None:
            topics = self._checked(np.asarray(topics, float), corpus)
        priors = _conditioned(self.doc_prior), _conditioned(self.word_prior)
        return Collapsed(*priors, self.n_topics, corpus, topics)

    def _checked(
        self, topics: Float[np.ndarray, "topics words"], corpus: Corpus
    ) -> Float[np.ndarray, "topics words"]:
        if topics.shape != (shape := (self.n_topics, self.n_words)):
            raise ValueError(
                f"topics must have shape (topics, words) = {shape}, not {topics.shape}"
            )
        if not ((topics >= 0).all() and np.allclose(topics.sum(1), 1, atol=1e-4)):
            raise ValueError("each row of topics must hold probabilities that sum to 1")
        if not topics[:, corpus.tokens].any(0).all():
            raise ValueError("the documents hold a word that has probability 0 in every topic")
        return topics


def _conditioned(prior: Prior) -> Prior:
    """The prior of a posterior: what has a penalty in place of a hyperprior stays as it is."""
    prior = prior.with_parts([part if part.has_hyperprior else part.held() for part in prior.parts])
    return as_declared(prior if prior.learns else prior.effective())


def _hidden_choices(sites: dict[str, Any]) -> list[str]:
    """The priors' discrete sites that are not given."""
    latent = (
        n for n, site in sites.items() if site["type"] == "sample" and not site["is_observed"]
    )
    return [
        name for name in latent if name != "assignments" and sites[name]["fn"].support.is_discrete
    ]
