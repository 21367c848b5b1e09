"""Whether a topic's top words occur together in a reference corpus."""

import warnings
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
from jaxtyping import Float

from dstm_jax.checks import check_choice, check_whole
from dstm_jax.evaluation.cooccurrence import shares_together
from dstm_jax.evaluation.words import WordLists, checked_lists

EPSILON = 1e-12
USUAL_WINDOWS = {"npmi": 10, "uci": 10, "pmi": None, "umass": None, "c_v": 110}

Window = int | Literal["auto"] | None
ZeroPairs = float | Literal["epsilon"] | None


class Coherence(NamedTuple):
    """Scores, and what the reference could not tell."""

    scores: Float[np.ndarray, " topics"]
    unseen_pairs: Float[np.ndarray, " topics"]  # the share of pairs that occur only apart
    absent_words: list[str]


def coherence(
    word_lists: WordLists,
    reference: Any,
    measure: str = "npmi",
    window: Window = "auto",
    zero_pairs: ZeroPairs = None,
) -> Float[np.ndarray, " topics"]:
    """One score for each list of words, most probable word first; higher is better.

    - `reference`: any documents that `fit` takes. Empty ones are not counted.
    - `measure`: "npmi", "uci", "pmi", "umass" or "c_v".
    - `window`: a number of tokens, None to count documents, or "auto" for the measure's usual
      choice. UMass always counts documents.
    - `zero_pairs`: the score of a pair that never occurs together, or "epsilon" to give it the
      chance 1e-12. None is "epsilon" with a warning that says how many there are.

    A word that the reference lacks is named in a warning, and its pairs score 0.
    """
    scores, unseen, absent = coherence_details(word_lists, reference, measure, window, zero_pairs)
    if absent:
        warnings.warn(f"the reference lacks {len(absent)} top words: {absent[:10]}", stacklevel=2)
    if zero_pairs is None and unseen.any():
        warnings.warn(
            f"{100 * unseen.mean():.3g}% of the pairs never occur together in the reference, and "
            f"get the chance {EPSILON}; zero_pairs chooses how they score",
            stacklevel=2,
        )
    return scores


def coherence_details(
    word_lists: WordLists,
    reference: Any,
    measure: str = "npmi",
    window: Window = "auto",
    zero_pairs: ZeroPairs = None,
) -> Coherence:
    """As `coherence`, but absent words and unseen pairs are returned, not warned of."""
    measure = str(measure).lower()
    check_choice("measure", measure, tuple(USUAL_WINDOWS))
    if window not in ("auto", None):
        check_whole("window, unless 'auto' or None,", window, 2)
    size = USUAL_WINDOWS[measure] if window == "auto" or measure == "umass" else window
    fixed = None if zero_pairs == "epsilon" else zero_pairs
    if not (fixed is None or (isinstance(fixed, Real) and np.isfinite(fixed))):
        raise ValueError(f"zero_pairs must be a number, 'epsilon' or None, not {zero_pairs!r}")

    lists = checked_lists(word_lists, 2)
    tables = shares_together(lists, reference, size)
    scores, unseen = np.transpose([_score(joint, measure, fixed) for joint in tables])
    absent = {
        words[index]
        for words, joint in zip(lists, tables, strict=True)
        for index in np.flatnonzero(joint.diagonal() == 0)
    }
    return Coherence(scores, unseen, sorted(absent))


def npmi(word_lists: WordLists, reference: Any) -> Float[np.ndarray, " topics"]:
    """`coherence` by NPMI, counted by document, where a pair that never occurs scores -1."""
    return coherence(word_lists, reference, "npmi", window=None, zero_pairs=-1)


def _score(
    joint: Float[np.ndarray, "words words"], measure: str, fixed: float | None
) -> tuple[float, float]:
    """A list's score, and its share of unseen pairs."""
    single = joint.diagonal()
    present = np.outer(single, single) > 0
    unseen = present & (joint == 0)
    expected = single[:, None] if measure == "umass" else np.outer(single, single)
    pairs = np.log((joint + EPSILON) / np.where(present, expected, 1))
    if measure in ("npmi", "c_v"):
        pairs = np.where(joint == 1, 1, pairs / -np.log(joint + EPSILON))
    pairs = np.where(present, pairs, 0)
    if fixed is not None:
        pairs[unseen] = fixed

    above = np.triu_indices(len(joint), 1)
    if measure == "c_v":
        total = pairs.sum(0)
        norms = np.linalg.norm(pairs, axis=1) * np.linalg.norm(total)
        return np.mean(pairs @ total / np.where(norms > 0, norms, 1)), unseen[above].mean()
    return pairs[above].mean(), unseen[above].mean()
