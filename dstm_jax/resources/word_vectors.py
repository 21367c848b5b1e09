"""A vector for each word."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from dstm_jax.resources.hub import model_vectors
from dstm_jax.resources.matching import Found, check_coverage, check_rows, is_named, matched
from dstm_jax.resources.vector_files import read_vectors

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
DIMENSIONS = 128
MODEL_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
FILE_SUFFIXES = (".txt", ".vec", ".bin", ".gz", ".zip", ".csv", ".tsv", ".npy", ".kv", ".model")

Vectors = Float[np.ndarray, "words size"]


def vectors(source: Any, vocabulary: Sequence[str]) -> Found:
    """Each word's vector as the source has it, or zeros.

    `source` is a Hugging Face model's name or folder, a word2vec or GloVe file, a mapping from
    words to vectors, a DataFrame indexed by word, or gensim's KeyedVectors.
    """
    if hasattr(source, "index_to_key"):
        source = dict(zip(source.index_to_key, source.vectors, strict=True))
    elif hasattr(source, "columns"):
        source = dict(zip(source.index, source.to_numpy(), strict=True))

    if is_named(source):
        table = _named(source, vocabulary)
    elif hasattr(source, "items"):
        table = _stacked(matched(source.items(), vocabulary), vocabulary)
    elif hasattr(source, "ndim"):
        check_rows("word vectors", source, 2, vocabulary)
        table = np.asarray(source, np.float32)
    else:
        raise ValueError(f"word vectors need a name, a path or a mapping, not {source!r:.60}")
    if broken := np.flatnonzero(~np.isfinite(table).all(1)).tolist():
        raise ValueError(f"the vector of {vocabulary[broken[0]]!r} holds NaN or infinity")
    known = np.count_nonzero(table, axis=1) > 0
    check_coverage("word vectors", known, vocabulary)
    return Found(table, known)


def reduced(table: Vectors, dimensions: int = DIMENSIONS) -> Float[np.ndarray, "words dimensions"]:
    """Unit vectors on the leading principal components of the rows' directions. Zeros stay."""
    known = table.any(1, keepdims=True)
    directions = unit(table)
    centred = (directions - directions.sum(0) / max(known.sum(), 1)) * known
    axes = np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :dimensions]
    return unit(centred @ axes, least=1e-5).astype(np.float32)


def unit(rows: Vectors, least: float = 1e-30) -> Vectors:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), least)


def _named(name: Any, vocabulary: Sequence[str]) -> Vectors:
    path = Path(name).expanduser()
    if path.is_dir():
        return model_vectors(str(path), vocabulary)
    if path.exists():
        return _stacked(read_vectors(path, vocabulary), vocabulary)
    # The name of a mistyped file should not be sent to the hub.
    if isinstance(name, str) and MODEL_NAME.fullmatch(name) and path.suffix not in FILE_SUFFIXES:
        return model_vectors(name, vocabulary)
    raise ValueError(f"there is no file of word vectors at {path}")


def _stacked(found: dict[int, Any], vocabulary: Sequence[str]) -> Vectors:
    size = np.size(next(iter(found.values()), 0))
    table = np.zeros((len(vocabulary), size), np.float32)
    for column, vector in found.items():
        if np.shape(vector) != (size,):
            raise ValueError(
                f"word vectors must be rows of one length, but {vocabulary[column]!r} has the "
                f"shape {np.shape(vector)}, not {(size,)}"
            )
        table[column] = vector
    return table
