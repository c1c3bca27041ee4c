"""Adding tensors to a graph whose scales are already chosen."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from qcompiler.ir import Array, Builder, Quant, Tensor


def with_qparams(tensor: Tensor, qparams: Quant | None) -> Tensor:
    tensor.quant, tensor.storage = qparams, None if qparams is None else qparams.dtype
    return tensor


def coded(b: Builder, codes: Array, qparams: Quant) -> Tensor:
    """A constant that is stored as these integers."""
    tensor = Tensor(b.fresh("const"), shape=codes.shape)
    tensor.value = codes
    return with_qparams(tensor, qparams)


def averaging_weights(b: Builder, channels: int, kernel: Sequence[int], dtype: np.dtype[Any]) -> Tensor:
    """Those of a depthwise convolution that is an average pool."""
    share = 1 / math.prod(kernel)
    qparams = Quant.of(share, 128 * (dtype == np.uint8), dtype)
    return coded(b, qparams.quantize(np.full((channels, 1, *kernel), share)), qparams)
