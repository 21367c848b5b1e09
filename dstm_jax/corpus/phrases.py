"""Pairs of words that belong together, such as "visual studio"."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Int

from dstm_jax.corpus.tokens import Tokens

Phrases = tuple[tuple[str, str], ...]  # the strongest first

LEAST_COUNT = 5
LEAST_NPMI = 0.55


def find_phrases(tokens: Tokens, is_word: Callable[[str], bool]) -> Phrases:
    """The neighbours whose normalised mutual information is high."""
    codes = _pair_codes(tokens)
    pairs, counts = np.unique(codes[codes >= 0], return_counts=True)
    pairs, counts = pairs[counts >= LEAST_COUNT], counts[counts >= LEAST_COUNT]
    first, second = np.divmod(pairs, max(len(tokens.words), 1))
    joint, alone = counts / len(tokens.ids), tokens.frequency / len(tokens.ids)
    npmi = np.log(joint / (alone[first] * alone[second])) / -np.log(joint)
    strong = (npmi >= LEAST_NPMI) & (first != second)
    found = sorted(
        (-score, tokens.words[a], tokens.words[b])
        for score, a, b in zip(npmi[strong], first[strong], second[strong], strict=True)
    )
    return tuple((a, b) for _, a, b in found if is_word(a) and is_word(b))


def join_phrases(tokens: Tokens, phrases: Phrases) -> Tokens:
    """Each phrase as one token, "visual_studio". Of two that overlap, the stronger is joined."""
    number = {word: index for index, word in enumerate(tokens.words)}
    present = [(a, b) for a, b in phrases if a in number and b in number]
    if not present:
        return tokens
    wanted = np.array([number[a] * len(number) + number[b] for a, b in present])
    joined = np.array([number.setdefault(f"{a}_{b}", len(number)) for a, b in present])

    codes, order, none = _pair_codes(tokens), wanted.argsort(), len(present)
    nearest = order[np.searchsorted(wanted[order], codes).clip(max=none - 1)]
    rank = np.where(wanted[nearest] == codes, nearest, none)
    ids, keep = tokens.ids.copy(), np.ones(len(tokens.ids), bool)
    rank = np.append(rank, none)  # the neighbour of both ends
    while (at := np.flatnonzero(rank < none)).size:
        at = at[(rank[at] <= rank[at - 1]) & (rank[at] <= rank[at + 1])]
        ids[at], keep[at + 1] = joined[rank[at]], False
        rank[at - 1] = rank[at] = rank[at + 1] = none
    return Tokens(list(number), ids, tokens.bounds).only(keep)


def _pair_codes(tokens: Tokens) -> Int[np.ndarray, " tokens"]:
    """A number for each token with the next, or -1 at the end of a document."""
    codes = tokens.ids.astype(np.int64) * len(tokens.words) + np.roll(tokens.ids, -1)
    codes[tokens.bounds[tokens.bounds > 0] - 1] = -1
    return codes
