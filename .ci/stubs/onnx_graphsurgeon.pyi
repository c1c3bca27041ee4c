# What the IR takes from onnx-graphsurgeon, which ships no types.

from typing import Any

import numpy as np

class Variable:
    def __init__(self, name: str, dtype: np.dtype[Any], shape: tuple[int | str, ...] | None) -> None: ...

class Node:
    def __init__(self, op: str, name: str, attrs: dict[str, Any], inputs: list[Any], outputs: list[Any]) -> None: ...

class Graph:
    name: str
    def __init__(self, *, opset: int) -> None: ...
