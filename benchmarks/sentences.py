"""Sentence vectors from all-MiniLM-L6-v2, through ONNX Runtime, kept in a folder once made."""

from pathlib import Path

import numpy as np

MODEL = "Xenova/all-MiniLM-L6-v2"
BATCH = 128


def sentence_vectors(texts: list[str], kept: Path) -> np.ndarray:
    if not kept.exists():
        kept.parent.mkdir(parents=True, exist_ok=True)
        np.save(kept, _encode(texts))
    return np.load(kept)


def _encode(texts: list[str]) -> np.ndarray:
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    pieces = [encoding.ids for encoding in tokenizer.encode_batch(texts, padding=None)]
    lengths, vectors = np.array(list(map(len, pieces))), np.empty((len(texts), 384), np.float32)
    for length in np.unique(lengths):  # texts of one length need no padding
        alike = np.flatnonzero(lengths == length)
        for rows in np.array_split(alike, -(-len(alike) // BATCH)):
            ids = np.array([pieces[row] for row in rows])
            given = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            vectors[rows] = session.run(None, given)[0].mean(1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
