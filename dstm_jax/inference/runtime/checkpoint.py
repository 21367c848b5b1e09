"""A file from which a fit that was stopped goes on."""

import json
import re
import time
import warnings
import zlib
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jaxtyping import PyTree

from dstm_jax.files import FilePath, check_writable, replacing
from dstm_jax.inference.runtime.devices import agreed, fetch

SECONDS = 30.0  # between two saves


class Checkpoint:
    """Holds the state after some sweep, and a signature of the fit that it belongs to."""

    def __init__(self, path: FilePath, seed: int, any_seed: bool) -> None:
        """With `any_seed`, that of a file which exists takes the place of `seed`."""
        self.path, self.saved_at, self.signature = Path(path), time.monotonic(), 0
        if not self.path.parent.is_dir():
            raise FileNotFoundError(f"the folder {self.path.parent} does not exist")
        check_writable(self.path.parent)
        self.found = self._read() if self.path.exists() else None
        self.seed = self.found["seed"] if self.found and any_seed else seed

    def claim(self, *identity: PyTree) -> list[list[Any]]:
        """Say what the fit depends on, and get its history so far."""
        leaves, structure = jax.tree.flatten((self.seed, identity))
        self.signature = zlib.crc32(re.sub("0x[0-9a-f]+", "", str(structure)).encode())
        for leaf in leaves:
            self.signature = zlib.crc32(np.ascontiguousarray(leaf).data, self.signature)
        if self.found and self.found["signature"] != self.signature:
            raise ValueError(
                f"{self.path} is from a fit with other documents, settings or devices; "
                "delete it to start afresh"
            )
        history = self.found["history"] if self.found else []
        if jax.process_count() > 1 and np.ptp(multihost_utils.process_allgather(len(history))):
            raise ValueError(f"the processes find different files at {self.path}")
        return history

    def restore(self, like: PyTree) -> PyTree:
        leaves, structure = jax.tree.flatten(like)
        with np.load(self.path) as file:
            arrays = [file[f"arr_{n}"] for n in range(len(leaves))]
        # A prior's settings come back as the plain numbers that they were.
        pairs = zip(leaves, arrays, strict=True)
        values = [
            new.item() if type(old) in (int, float) and not new.ndim else new for old, new in pairs
        ]
        return jax.tree.unflatten(structure, values)

    def is_due(self) -> bool:
        return bool(agreed(time.monotonic() - self.saved_at >= SECONDS))

    def save(self, history: list[Any], state: PyTree) -> None:
        leaves = jax.tree.leaves(fetch(state))
        if jax.process_index() == 0:
            text = json.dumps({"signature": self.signature, "seed": self.seed, "history": history})
            try:
                with replacing(self.path) as draft, draft.open("wb") as file:
                    np.savez(file, *leaves, checkpoint=np.array(text))
            except OSError as error:
                reason = error.strerror or error
                warnings.warn(f"the fit goes on without saving {self.path}: {reason}", stacklevel=2)
        self.saved_at = time.monotonic()

    def _read(self) -> dict[str, Any]:
        try:
            with self.path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
                return dict(json.loads(archive["checkpoint"].item()))
        except Exception as error:
            raise ValueError(f"{self.path} exists, and is not a checkpoint") from error


def discard(path: FilePath | None) -> None:
    """Remove a checkpoint. Only the process that writes knows that the results are safe."""
    if path is not None and jax.process_index() == 0:
        try:
            Path(path).unlink(missing_ok=True)
        except OSError as error:
            warnings.warn(f"the fit is done, but {path} stays: {error.strerror}", stacklevel=2)
