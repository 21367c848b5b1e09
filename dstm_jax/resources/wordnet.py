"""WordNet's taxonomy, and the spectral embedding in which Pölitz clusters words."""

import contextlib
import io
import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import scipy
from jaxtyping import Float
from scipy import sparse

from dstm_jax.checks import require

SYSTEM_FOLDER = Path("/usr/share/wordnet")
LEXICOGRAPHER_FILES = 45
LANDMARKS = 1000
CHUNK = 2**12


def ancestry(vocabulary: Sequence[str], folder: Path | None = None) -> sparse.csr_array:
    """Words by senses: 1 for a word's first noun sense, or else verb sense, and all above it."""
    wordnet = reader(folder)
    columns: dict[Any, int] = {}

    @cache
    def above(sense: Any) -> frozenset[int]:
        # Of the two verbs that are each other's hypernym, the second one met is a root.
        seen, parents = sense in columns, sense.hypernyms() + sense.instance_hypernyms()
        own = frozenset([columns.setdefault(sense, len(columns))])
        return own if seen else own.union(*map(above, parents))

    rows = []
    for word in vocabulary:
        senses = wordnet.synsets(word, "n") or wordnet.synsets(word, "v")
        rows.append(sorted(above(senses[0])) if senses else [])
    indices = np.array([column for row in rows for column in row], np.int32)
    ends = np.cumsum([0, *map(len, rows)])
    shape = len(rows), len(columns)
    return sparse.csr_array((np.ones(len(indices), np.float32), indices, ends), shape)


def spectral_points(senses: sparse.csr_array, rank: int) -> Float[np.ndarray, "words rank"]:
    """The leading eigenvectors of the normalised affinity exp(cosine - 1) between rows.

    The affinity is never formed: Nyström's method factors it through some landmark rows.
    """
    rows = sparse.diags_array(1 / np.sqrt(senses.sum(1))) @ senses
    n_rows = rows.shape[0]
    landmarks = rows[np.random.default_rng(0).permutation(n_rows)[:LANDMARKS]]

    def affinity(some: sparse.csr_array) -> Float[np.ndarray, "some landmarks"]:
        return np.exp((some @ landmarks.T).toarray() - 1)

    values, axes = _leading(affinity(landmarks), LANDMARKS)
    whitening = (axes / np.sqrt(values)).astype(rows.dtype)
    starts = range(0, n_rows, CHUNK)
    factor = np.vstack([affinity(rows[start : start + CHUNK]) @ whitening for start in starts])
    factor /= np.sqrt(np.maximum(factor @ factor.sum(0), 1e-12))[:, None]
    values, axes = _leading(factor.T @ factor, rank)
    return factor @ (axes / np.sqrt(values)).astype(rows.dtype)


def _leading(matrix: Float[np.ndarray, "size size"], rank: int) -> tuple[np.ndarray, np.ndarray]:
    values, axes = scipy.linalg.eigh(matrix.astype(float), driver="evd")
    kept = np.flatnonzero(values > 1e-7 * values[-1])[-rank:]
    return values[kept], axes[:, kept]


@cache
def reader(folder: Path | None = None) -> Any:
    """NLTK's reader of the WordNet in `folder`; by default, the system's or NLTK's own."""
    nltk = require("nltk", "words")
    if folder is None and not (SYSTEM_FOLDER / "data.noun").is_file():
        return _reader_at(nltk, _downloaded(nltk))
    folder = (folder or SYSTEM_FOLDER).resolve()
    if not (folder / "data.noun").is_file():
        raise ValueError(f"{folder} is not a WordNet folder: it has no data.noun")
    # NLTK reads only from the folders on this list.
    if str(folder) not in nltk.data.path:
        nltk.data.path.append(str(folder))
    return _reader_at(nltk, str(folder))


def _downloaded(nltk: Any) -> Any:
    for name in ("corpora/wordnet", "corpora/wordnet.zip/wordnet/"):
        with contextlib.suppress(LookupError):
            return nltk.data.find(name)
    raise ValueError(
        "WordNet is not installed: run `apt install wordnet-base` or "
        "`python -m nltk.downloader wordnet`, or name its folder as 'wordnet:FOLDER'"
    )


def _reader_at(nltk: Any, root: Any) -> Any:
    class Reader(nltk.corpus.reader.WordNetCorpusReader):
        def open(self, file: str) -> Any:
            # Debian's copy lacks this list of names, which are not needed here.
            if file == "lexnames":
                return io.StringIO("".join(f"{n} {n} 0\n" for n in range(LEXICOGRAPHER_FILES)))
            return super().open(file)

        def map_wn(self, *_: Any) -> None:
            """Only other languages need the map between versions."""

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The multilingual functions")
        return Reader(root, None)
