"""Function words, and the verbs and fillers that go with any subject: one file for a language."""

from collections import Counter
from collections.abc import Iterable
from importlib.resources import files

# An entry that ends in an apostrophe, as the French l' does, is cut from the front of words.
STOP_WORDS = {
    file.name.removesuffix(".txt"): frozenset(file.read_text("utf-8").split())
    for file in sorted((files("dstm_jax.corpus") / "stop_lists").iterdir(), key=str)
}
ENGLISH_STOP_WORDS = STOP_WORDS["english"]

# A language is present if this many of its words make up this share of the tokens. Its commonest
# few do not count, since English texts may well be about a war, a van or a son.
LEAST_WORDS, LEAST_SHARE, NOT_COUNTED = 8, 0.03, 3


def of_languages(names: str) -> frozenset[str]:
    """The stop words of "german", or of "english,german"."""
    languages = [name.strip().lower() for name in names.split(",")]
    if not STOP_WORDS.keys() >= set(languages):
        raise ValueError(
            "stop_words must be 'auto', None, a list of words or languages from "
            f"{', '.join(STOP_WORDS)}; not {names!r:.60}"
        )
    return frozenset().union(*(STOP_WORDS[language] for language in languages))


def for_texts(word_counts: Iterable[tuple[str, int]]) -> frozenset[str]:
    """The stop words of English, and of each other language that the texts plainly hold."""
    frequency: Counter[str] = Counter()
    for word, count in word_counts:
        frequency[word.lower()] += count
    chosen, least = ENGLISH_STOP_WORDS, LEAST_SHARE * frequency.total()

    def evidence(words: frozenset[str]) -> int:
        counts = sorted(frequency[word] for word in words - chosen if word in frequency)
        return sum(counts[:-NOT_COUNTED]) if len(counts) >= LEAST_WORDS else 0

    # One at a time, so that the words that Spanish shares with Portuguese count only once.
    while evidence(best := max(STOP_WORDS.values(), key=evidence)) > least:
        chosen |= best
    return chosen
