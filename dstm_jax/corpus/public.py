"""Public corpora, for trying the models on more than the demo."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from dstm_jax.checks import check_choice
from dstm_jax.corpus.corpus import Corpus
from dstm_jax.files import FilePath


def fetch_corpus(name: str, folder: FilePath | None = None, **options: Any) -> Corpus:
    """A corpus with the columns `label` and `text`. scikit-learn downloads it once, to `folder`.

    `name` is "20newsgroups" for the posts, without headers, signatures or quotations, or
    "20newsgroups-subjects" for their distinct subject lines. `options` go to `Corpus.from_texts`.
    """
    check_choice("name", name, tuple(CORPORA))
    try:
        labels, texts = zip(*CORPORA[name](folder), strict=True)
    except OSError as error:
        raise OSError(f"could not download {name}: {error}") from error
    corpus = Corpus.from_texts(texts, columns={"label": labels, "text": texts}, **options)
    return replace(corpus, text_column="text")


def _posts(
    folder: FilePath | None, remove: tuple[str, ...] = ("headers", "footers", "quotes")
) -> list[tuple[str, str]]:
    from sklearn import datasets

    found = datasets.fetch_20newsgroups(data_home=folder, subset="all", remove=remove)
    return [(found.target_names[k], text) for k, text in zip(found.target, found.data, strict=True)]


def _subjects(folder: FilePath | None) -> list[tuple[str, str]]:
    labels: dict[str, str] = {}  # replies repeat a subject, which is kept once
    for label, post in _posts(folder, remove=()):
        if subject := SUBJECT.search(post):
            labels.setdefault(subject[1].strip(), label)
    return [(label, subject) for subject, label in labels.items() if subject]


SUBJECT = re.compile(r"(?im)^subject:(?:[ \t]*re:)*(.*)")
CORPORA: dict[str, Callable[[FilePath | None], list[tuple[str, str]]]] = {
    "20newsgroups": _posts,
    "20newsgroups-subjects": _subjects,
}
