"""Telling a sequence's tokens from its padding."""

import numpy as np

from qcompiler.data.inputs import Feeds
from qcompiler.ir import Array


def real_tokens(output: Array, inputs: Feeds) -> Array:
    """For an output of [batch, tokens, features]. A decoder's mask also covers its past, which comes first."""
    batch, length = output.shape[:2]
    for name, mask in inputs.items():
        covers = "mask" in name.lower() and mask.ndim == 2 and len(mask) == batch and mask.shape[1] >= length
        if covers and mask.min() >= 0 and (kept := mask[:, mask.shape[1] - length :] > 0).any():
            return np.asarray(kept)
    return np.ones((batch, length), bool)
