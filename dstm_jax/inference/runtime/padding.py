"""Tables have one of few shapes, so that compiled programs serve other corpora too."""

import numpy as np
from jaxtyping import Float

from dstm_jax.inference.runtime.blocks import power_of_two

TOY_SHAPE, USUAL_SHAPE = (2**10, 32), (2**14, 64)  # words by topics; the second holds most files
MOST_SPARE_TOPICS = 256


def padded_size(n_words: int) -> int:
    step = max(power_of_two(n_words), TOY_SHAPE[0])
    if step > USUAL_SHAPE[0]:  # here the padding would cost more than compiling
        step //= 8
    return -(-n_words // step) * step


def padded_shape(n_words: int, n_topics: int) -> tuple[int, int]:
    words, topics = TOY_SHAPE if n_words <= TOY_SHAPE[0] else USUAL_SHAPE
    step = min(max(power_of_two(n_topics), topics), MOST_SPARE_TOPICS)
    return max(padded_size(n_words), words), -(-n_topics // step) * step


def padded(array: Float[np.ndarray, "..."], *shape: int) -> Float[np.ndarray, "..."]:
    """In float32, with zeros up to this shape; by default, only its words are padded."""
    result = np.zeros(shape or (padded_size(len(array)), *array.shape[1:]), np.float32)
    result[tuple(map(slice, array.shape))] = array
    return result
