"""Adding tensors to a graph whose scales are already chosen."""

from qcompiler.ir import Array, Builder, Quant, Tensor


def on_grid(tensor: Tensor, grid: Quant | None) -> Tensor:
    tensor.quant, tensor.storage = grid, None if grid is None else grid.dtype
    return tensor


def coded(b: Builder, codes: Array, grid: Quant) -> Tensor:
    """A constant that is stored as these integers."""
    tensor = Tensor(b.fresh("const"), shape=codes.shape)
    tensor.value = codes
    return on_grid(tensor, grid)
