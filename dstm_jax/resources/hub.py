"""Word vectors from the table of token vectors in a Hugging Face model. The model is not run."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy import sparse

from dstm_jax.checks import require

# As BERT and its kin, GPT-2, T5, Llama and Model2Vec name it.
TABLE = re.compile(
    r"(^|\.)(word_embeddings|wte|shared|embed_tokens|embedding)\.weight$|^embeddings$"
)


def model_vectors(name: str, vocabulary: Sequence[str]) -> Float[np.ndarray, "words size"]:
    """The mean vector of each word's pieces, or zeros if the tokeniser knows none of them."""
    tokenizers, safetensors = require("tokenizers", "words"), require("safetensors", "words")
    tokenizer_file, weights_file = _file(name, "tokenizer.json"), _file(name, "model.safetensors")
    try:
        tokenizer = tokenizers.Tokenizer.from_file(tokenizer_file).compile()
        with safetensors.safe_open(weights_file, "np") as weights:
            keys = list(filter(TABLE.search, weights.keys()))
            table = weights.get_tensor(keys[0]).astype(np.float32, copy=False) if keys else None
    except Exception as error:  # both libraries raise their own kinds
        raise ValueError(f"cannot read the model {name!r}: {error}") from None
    if table is None:
        raise ValueError(f"the model {name!r} has no table of token vectors")
    return _pieces(tokenizer, vocabulary, len(table)) @ table


def _pieces(tokenizer: Any, vocabulary: Sequence[str], n_tokens: int) -> sparse.csr_array:
    # Byte-level tokenisers spell a word with the space before it.
    texts = [" " + word.replace("_", " ") for word in vocabulary]
    encodings = tokenizer.encode_batch(texts, add_special_tokens=False, padding=None)
    unknown = {tokenizer.token_to_id(token) for token in ("[UNK]", "<unk>", "▁")}
    rows = [[piece for piece in encoding.ids if piece not in unknown] for encoding in encodings]
    lengths = np.array([len(row) for row in rows])
    shares = np.repeat(1 / np.maximum(lengths, 1), lengths).astype(np.float32)
    pieces = np.array([piece for row in rows for piece in row], np.int32)
    return sparse.csr_array((shares, pieces, np.r_[0, lengths.cumsum()]), (len(rows), n_tokens))


def _file(name: str, file: str) -> str:
    if Path(name).is_dir():
        if not Path(name, file).is_file():
            raise ValueError(f"the model folder {name} has no {file}")
        return str(Path(name, file))
    hub = require("huggingface_hub", "words")
    try:
        # A copy in the cache serves without asking the hub, so that fits repeat and work offline.
        cached = hub.try_to_load_from_cache(name, file)
        return cached if isinstance(cached, str) else hub.hf_hub_download(name, file)
    except Exception as error:  # the hub's own, the network's or the disk's
        reason = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]:.120}"
        raise ValueError(
            f"{name!r} is not a file, nor a Hugging Face model whose {file} can be had ({reason})"
        ) from None
