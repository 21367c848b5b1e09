"""Text to tokens."""

import html
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any, Self

import regex

from dstm_jax.corpus.stop_words import ENGLISH_STOP_WORDS

TOKEN_PATTERN = r"""(?x)
    (?: (?i:https?://|www\.)\S+                         # skip a link,
      | @[\w.-]+ | [\w.+-]{1,64}+@\w[\w.-]*             # a mention or an address,
      | ^(?=(?:[a-zA-Z,;|./_-]*+[!-~]){16})[!-~]{40,}+$ # a long string of encoded data,
      | \d++(?![^\W_])                                  # a bare number
      | [a-zA-Z](?!_?[^\W_]|\+\+|\#|'(?!s\b)\w)         # and a lone letter
    )(*SKIP)(*FAIL)
    | \p{L}(?:\+\+|\#)                                  # keep c++ and f#,
    | (?:\#\p{L}|[\p{L}\p{N}]) [^\W_]*+                 # a hashtag or a word,
      (?:(?:_|'(?!s\b))[^\W_]++)*                       # with inner _ and ', but no 's
"""

ENTITY = regex.compile(r"&#?\w{1,31};")

# Scripts that put no space between words; a longer run than any usual word is a clause.
UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{5}")


@dataclass(frozen=True)
class Tokenizer:
    """Cleans a text, cuts it into tokens and drops the stop words."""

    stop_words: frozenset[str]
    lowercase: bool = True
    pattern: str = TOKEN_PATTERN
    function: Callable[[str], Iterable[str]] | None = None

    def describe(self) -> dict[str, Any]:
        """The settings as JSON, for a model file. A function cannot be saved."""
        return {
            "stop_words": sorted(self.stop_words),
            "lowercase": self.lowercase,
            "pattern": self.pattern,
            "custom": self.function is not None,
        }

    @classmethod
    def restore(
        cls, saved: dict[str, Any], function: Callable[[str], Iterable[str]] | None
    ) -> Self:
        """From what `describe` gave, in this release or an earlier one."""
        return cls(frozenset(saved["stop_words"]), saved["lowercase"], saved["pattern"], function)

    def splitter(self) -> Callable[[str], Iterable[str]]:
        """A function from a text to its tokens, stop words still among them."""
        if function := self.function:
            return lambda text: _not_a_string(function(_clean(text, self.lowercase)))
        find = _compile(self.pattern).findall

        # Most pieces between spaces come again, and a look-up is far cheaper than the pattern.
        @lru_cache(2**18)
        def tokens_of(piece: str) -> list[str]:
            return [token for part in _clean(piece, self.lowercase).split() for token in find(part)]

        return lambda text: chain.from_iterable(map(tokens_of, text.split()))


def resolve_stop_words(stop_words: str | Iterable[str] | None) -> frozenset[str]:
    if isinstance(stop_words, str) and stop_words == "english":
        return ENGLISH_STOP_WORDS
    if stop_words is None:
        return frozenset()
    listed = isinstance(stop_words, Iterable) and not isinstance(stop_words, str)
    words = list(stop_words) if listed else []
    if not (listed and all(isinstance(word, str) for word in words)):
        raise ValueError(f"stop_words must be 'english', None or strings, not {stop_words!r:.60}")
    return frozenset(_clean(word, lowercase=True).strip() for word in words)


def _clean(text: str, lowercase: bool) -> str:
    if "&" in text:
        # Without its semicolon, the "&reg" of "login&register" would pass for an entity.
        text = ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    text = unicodedata.normalize("NFKC", text)
    text = text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").replace("\N{SOFT HYPHEN}", "")
    return text.lower() if lowercase else text


def _not_a_string(tokens: Iterable[str]) -> Iterable[str]:
    if isinstance(tokens, str):
        raise TypeError("the tokenizer must return a list of tokens, not a string")
    return tokens


def _compile(pattern: str) -> regex.Pattern:
    try:
        compiled = regex.compile(pattern)
    except (regex.error, TypeError) as error:
        raise ValueError(f"token_pattern is not a regular expression: {error}") from None
    if compiled.groups > 1:
        raise ValueError("token_pattern may have one capturing group at most; write (?:...)")
    return compiled
