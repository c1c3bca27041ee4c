"""Adding tensors to a graph whose scales are already chosen."""

from qcompiler.ir import Array, Builder, Quant, Tensor


def with_qparams(tensor: Tensor, qparams: Quant | None) -> Tensor:
    tensor.quant, tensor.storage = qparams, None if qparams is None else qparams.dtype
    return tensor


def coded(b: Builder, codes: Array, qparams: Quant) -> Tensor:
    """A constant that is stored as these integers."""
    tensor = Tensor(b.fresh("const"), shape=codes.shape)
    tensor.value = codes
    return with_qparams(tensor, qparams)
