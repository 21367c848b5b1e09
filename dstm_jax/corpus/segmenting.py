"""Words in scripts that put no space between them."""

import warnings
from collections.abc import Callable, Iterable

import regex

from dstm_jax.checks import MissingExtra, require

SEGMENTERS = ("jieba", "icu")

UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]")
# A longer run than any usual word; loan words in katakana are often that long.
CLAUSE = regex.compile(r"[\p{Han}\p{Hiragana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{5}")
NOT_CHINESE = regex.compile(r"[\p{Hiragana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]")
ENDING = regex.compile(r"\p{Hiragana}{1,2}")  # ICU cuts Japanese inflections into such scraps


def load_segmenter(name: str) -> Callable[[str], Iterable[str]]:
    if name == "jieba":
        return require("rjieba", "segmenters").cut
    breaker = require("icu4py.breakers", "segmenters").WordBreaker
    return lambda text: [word for word in breaker(text, "und") if not ENDING.fullmatch(word)]


def choose_segmenter(asked: str | None, words: list[str]) -> str | None:
    """The segmenter for texts with these "words". Warns if they need one and get none."""
    if asked in SEGMENTERS:
        return asked
    clauses = [word for word in words if not word.isascii() and CLAUSE.search(word)]
    if len(clauses) <= 0.05 * len(words):
        return None
    remedy = "leave segmenter at 'auto', or pass your own tokenizer"
    if asked == "auto":
        others = sum(bool(NOT_CHINESE.search(clause)) for clause in clauses)
        name = "icu" if others > 0.1 * len(clauses) else "jieba"
        try:
            load_segmenter(name)
            return name
        except MissingExtra as error:
            remedy = str(error)
    warnings.warn(
        f"text such as {clauses[0][:20]!r} has no spaces between its words and needs a "
        f"segmenter; {remedy}",
        stacklevel=4,
    )
    return None
