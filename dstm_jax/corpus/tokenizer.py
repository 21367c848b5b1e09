"""Text to tokens."""

import html
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from typing import Any, Self

import numpy as np
import regex

from dstm_jax.checks import check_choice, is_auto
from dstm_jax.corpus.phrases import Phrases, find_phrases, join_phrases
from dstm_jax.corpus.segmenting import SEGMENTERS, UNSPACED, choose_segmenter, load_segmenter
from dstm_jax.corpus.stop_words import for_texts, of_languages
from dstm_jax.corpus.tokens import Tokens

TOKEN_PATTERN = r"""(?x)
    (?: (?i:https?://|www\.)\S+                         # skip a link,
      | [a-z\d.-]{1,64}\.(?:com?|org|gov|ly|[bm]e)/\S*  # one without its scheme,
      | &\#?\w{1,31}; | \x1b\[[\d;]*m                   # an entity escaped twice, a colour code,
      | ^\|\w{1,9}\|$                                   # a marker between bars,
      | @[\w.-]+ | [\w.+-]{1,64}+@\w[\w.-]*             # a mention or an address,
      | ^(?=(?:[a-zA-Z,;|./_-]*+[!-~]){16})[!-~]{40,}+$ # a long string of encoded data,
      | \d++(?![^\W_])                                  # a bare number
      | [a-zA-Z](?!_?[^\W_]|\+\+|\#|'(?!s\b)\w)         # and a lone letter
    )(*SKIP)(*FAIL)
    | \p{L}(?:\+\+|\#)                                  # keep c++ and f#,
    | (?:\#\p{L}|[\p{L}\p{N}]) [^\W_]*+                 # a hashtag or a word,
      (?:(?:_|'(?!s\b))[^\W_]++)*                       # with inner _ and ', but no 's
"""

# Most pieces are a word and its punctuation, which this finds sooner than the pattern does.
PLAIN_WORD = re.compile(r'[("]?(#?(?!(?i:www))[a-zA-Z]{2,30})[.,:;!?)"]{0,3}')
ENTITY = regex.compile(r"&#?\w{1,31};")
# Tags are dropped only from a text that is HTML, and not from a question about a <div>.
IS_HTML = regex.compile(r"(?i)</[a-z]\w*+>|<br\s*+/?>")
TAG = regex.compile(r"(?i)<(style|script)\b[^<>]*+>[^<]*+|</?[a-z!][\w:-]*+(?:[\s/][^<>]*+)?>")

Split = Callable[[str], Iterable[str]]


@dataclass(frozen=True)
class Tokenizer:
    """Cleans a text, cuts it into tokens, joins phrases and drops the stop words."""

    stop_words: frozenset[str]
    lowercase: bool = True
    pattern: str = TOKEN_PATTERN
    function: Split | None = None
    drops_tags: bool = False
    segmenter: str | None = None
    elisions: frozenset[str] = frozenset()  # cut from the front of a word, as l' is from l'eau
    phrases: Phrases = ()

    def describe(self) -> dict[str, Any]:
        """The settings as JSON, for a model file. A function cannot be saved."""
        return {
            "stop_words": sorted(self.stop_words),
            "lowercase": self.lowercase,
            "pattern": self.pattern,
            "custom": self.function is not None,
            "drops_tags": self.drops_tags,
            "segmenter": self.segmenter,
            "elisions": sorted(self.elisions),
            "phrases": self.phrases,
        }

    @classmethod
    def restore(cls, saved: dict[str, Any], function: Split | None) -> Self:
        """From what `describe` gave, in this release or an earlier one."""
        return cls(
            frozenset(saved["stop_words"]),
            saved["lowercase"],
            saved["pattern"],
            function,
            saved.get("drops_tags", False),
            saved.get("segmenter"),
            frozenset(saved.get("elisions", ())),
            tuple((first, second) for first, second in saved.get("phrases", ())),
        )

    def learn(
        self,
        texts: list[str],
        stop_words: str | Iterable[str] | None,
        segmenter: str | None,
        phrases: bool,
    ) -> tuple[Self, Tokens]:
        """This tokeniser with the settings that depend on the texts, and the texts' tokens."""
        check_choice("segmenter", segmenter, ("auto", *SEGMENTERS, None))
        check_choice("phrases", phrases, (True, False))
        automatic = is_auto(stop_words)
        stops = frozenset() if automatic else resolve_stop_words(stop_words)

        tokens = self._cut(texts)
        if self.function is None or segmenter in SEGMENTERS:
            self = replace(self, segmenter=choose_segmenter(segmenter, tokens.words))
        tokens = self._segmented(tokens)
        if automatic:
            stops = for_texts(zip(tokens.words, tokens.frequency.tolist(), strict=True))
        elisions = frozenset(word for word in stops if word.endswith("'"))
        self = replace(self, stop_words=self.stop_words | stops, elisions=elisions)
        tokens = self._elided(tokens)
        if phrases:
            self = replace(self, phrases=find_phrases(tokens, self._is_word))
        return self, self._finished(tokens)

    def tokens(self, texts: list[str]) -> Tokens:
        return self._finished(self._elided(self._segmented(self._cut(texts))))

    def splitter(self) -> Split:
        """A function from one text to what the pattern finds, stop words still among it."""
        words_of = lru_cache(2**18)(self._finder())
        return lambda text: chain.from_iterable(map(words_of, text.split()))

    def _finder(self) -> Split:
        find, lowercase = _compile(self.pattern).findall, self.lowercase
        usual = self.pattern == TOKEN_PATTERN

        def words_of(piece: str) -> list[str]:
            if piece.isascii() and "&" not in piece:
                piece = piece.lower() if lowercase else piece
                plain = usual and PLAIN_WORD.fullmatch(piece)
                return [plain[1]] if plain else find(piece)
            return [word for part in _clean(piece, lowercase).split() for word in find(part)]

        return words_of

    def _cut(self, texts: Iterable[str]) -> Tokens:
        if function := self.function:
            return Tokens.of(_not_a_string(function(_clean(t, self.lowercase))) for t in texts)
        if self.drops_tags:
            texts = (TAG.sub(" ", t) if "<" in t and IS_HTML.search(t) else t for t in texts)
        # Most pieces between spaces come again, so the pattern sees each distinct one once.
        return Tokens.of(map(str.split, texts)).rewritten(self._finder())

    def _segmented(self, tokens: Tokens) -> Tokens:
        if self.segmenter is None:
            return tokens
        segment = load_segmenter(self.segmenter)
        cut = tokens.rewritten(lambda word: segment(word) if UNSPACED.search(word) else [word])
        return cut if self.function else cut.rewritten(self._finder())  # drops the bare numbers

    def _elided(self, tokens: Tokens) -> Tokens:
        def bare(word: str) -> list[str]:
            front, mark, rest = word.partition("'")
            return [rest if (front + mark).lower() in self.elisions else word]

        return tokens.rewritten(bare) if self.elisions else tokens

    def _finished(self, tokens: Tokens) -> Tokens:
        joined = join_phrases(tokens, self.phrases) if self.phrases else tokens
        return joined.only(np.fromiter(map(self._is_word, joined.words), bool)[joined.ids])

    def _is_word(self, word: str) -> bool:
        return bool(word.strip()) and word.lower() not in self.stop_words


def resolve_stop_words(stop_words: str | Iterable[str] | None) -> frozenset[str]:
    if isinstance(stop_words, str):
        return of_languages(stop_words)
    if stop_words is None:
        return frozenset()
    words = list(stop_words) if isinstance(stop_words, Iterable) else [None]
    if not all(isinstance(word, str) for word in words):
        raise ValueError(f"stop_words must be a language, None or strings, not {stop_words!r:.60}")
    return frozenset(_clean(str(word), lowercase=True).strip() for word in words)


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
