"""A target is data: what each op can do there, and how to write and run a file."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from qcompiler.ir import Array, Builder, Graph, Node, Precision, Quant, Replacement

if TYPE_CHECKING:
    from qcompiler._file_format import FileFormat
    from qcompiler._options import Options
    from qcompiler._pass_manager import Context, Pass

Chunk = bytes | bytearray | memoryview | Array
Objection = Callable[[Node], str | None]  # why a node does not fit, or None if it does
Decomposition = Callable[[Builder, Node], Replacement]


class Scale(Enum):
    """How a quantized op's output grid relates to its inputs'."""

    FREE = "free"
    SAME = "same"  # all data inputs and outputs share one grid


@dataclass(frozen=True)
class Ratio:
    """Limits on an input scale over the output scale, or with `product` on all input scales multiplied.

    Above `most` the kernel fails or is wrong. Below `least` it is only slower.
    """

    most: float
    least: float = 0.0
    product: bool = False


@dataclass(frozen=True)
class OpRule:
    """One row of a target's table. An op without a row is decomposed, or refused."""

    precisions: frozenset[Precision] = frozenset({Precision.FLOAT})
    scale: Scale = Scale.FREE
    fixed: Mapping[Precision, Quant] = field(default_factory=dict)  # output grids that the kernel dictates
    ratio: Mapping[Precision, Ratio] = field(default_factory=dict)
    symmetric_inputs: tuple[int, ...] = ()  # positions whose zero point must be zero
    least_input_scale: float = 0.0
    per_tensor_weights: frozenset[Precision] = frozenset()  # the precisions whose kernel takes only one weight scale
    max_rank: int | None = None
    dtypes: frozenset[np.dtype[Any]] | None = None  # the unquantized types of its data; None for any
    objects: Objection | None = None  # attributes or operands that no kernel takes
    objects_quantized: Objection | None = None  # those that only the float kernel takes
    risk: str = ""  # why it stays float unless --integer-only or a selector says otherwise
    channels_last: bool = False
    fuses: tuple[tuple[float, float], ...] = ()  # the clamps that it can apply to its own output
    cost: Mapping[Precision, float] = field(default_factory=dict)  # multiplies the target's usual cost


@dataclass(frozen=True)
class Scheme:
    """How a target stores integers."""

    precision: Precision = Precision.INT8  # of a node that nothing else decides
    unsigned: bool = False  # 8-bit activations are uint8
    symmetric: bool = False  # activations have a zero point of zero
    per_channel: bool = True
    unsigned_weights: bool = False  # uint8, with a zero point of 128
    fast_weight_limit: int | None = None  # signed weights within this bound are faster than unsigned ones
    wide_bias: bool = True  # int64 biases beside int16 activations

    def storage(self, precision: Precision) -> np.dtype[Any] | None:
        """The integer type of a node's activations."""
        if not precision.static:
            return None
        return np.dtype(np.int16 if precision is Precision.INT16 else np.uint8 if self.unsigned else np.int8)


@dataclass(frozen=True)
class Costs:
    """Rough nanoseconds, for weighing accuracy against time. Only their ratios matter."""

    multiply: Mapping[Precision, float] = field(
        default_factory=lambda: {
            Precision.INT8: 0.026,
            Precision.DYNAMIC: 0.029,
            Precision.FLOAT: 0.032,
            Precision.INT16: 0.6,
        }
    )
    element: Mapping[Precision, float] = field(
        default_factory=lambda: {
            Precision.INT8: 0.15,
            Precision.DYNAMIC: 0.4,
            Precision.FLOAT: 0.3,
            Precision.INT16: 2.0,
        }
    )
    conversion: float = 0.25
    layer_output: float = 0.0  # more for each element that a convolution or matmul writes
    dynamic_pixel: float = 0.0  # more for each pixel of a convolution that scales its input at run time
    tables: bool = False  # a chain of 8-bit elementwise ops on one tensor runs as one lookup
    depthwise: float | None = None  # a depthwise layer's multiply, if it costs the same in 8 bits as in float


@dataclass(frozen=True)
class Artifact:
    """A compiled model, as chunks that are written one after another so that weights are never joined in memory."""

    chunks: Sequence[Chunk]
    notes: tuple[str, ...] = ()  # lines for the summary
    # For an output whose files depend on its name: a C array and its header, or a model with external data.
    layout: Callable[[str], Mapping[str, Iterable[Chunk]]] | None = None

    def files(self, name: str) -> Mapping[str, Iterable[Chunk]]:
        """The files to write for an output of this name, that one last."""
        return self.layout(name) if self.layout else {name: self.chunks}


@dataclass(frozen=True)
class Runner:
    """How compiled files are run for verification, in a child process.

    `script` is a Python file that imports only numpy and the runtime. It defines `load(path)`, which returns a
    function from a dict of input arrays to a dict of output arrays, in the types that the file stores.
    """

    name: str
    script: Path
    requires: str | None = None  # a module without which files stay unverified
    fallback: Runner | None = None  # the nearest runtime, which then scores them; with none, a simulation does


@dataclass(frozen=True)
class Target:
    """Registered under its name in the `qcompiler.backends` entry-point group."""

    name: str
    summary: str
    suffix: str  # of the default output name, such as ".int8.tflite"
    rules: Mapping[str, OpRule]
    passes: Sequence[Pass]
    emit: Callable[[Graph, Context], Artifact]
    runner: Runner | None = None
    file_format: FileFormat | None = None  # lets inspect, compare and bench read its files
    scheme: Scheme = Scheme()
    ladder: tuple[Precision, ...] = (Precision.DYNAMIC, Precision.FLOAT)  # what the guard climbs, cheapest first
    costs: Costs = field(default_factory=Costs)
    decompositions: Mapping[str, Sequence[Decomposition]] = field(default_factory=dict)  # tried before shared ones
    integer_only: bool = False
    static_shapes: bool = False
    options: frozenset[str] = frozenset()  # which of consumer, opset and runtime_version it takes
    # Returns the target as these options change it: an older runtime has fewer kernels.
    configure: Callable[[Target, Options], Target] | None = None
    # What an output may end in besides the suffix, each with the extensions of the files that go beside it.
    other_extensions: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def quantizes(self) -> bool:
        return self.scheme.precision is not Precision.FLOAT
