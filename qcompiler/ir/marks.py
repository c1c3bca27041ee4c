"""The attributes that the compiler adds to a node, beside ONNX's own. docs/architecture.md says what each means."""

from typing import TypedDict


class Marks(TypedDict, total=False):
    _clamp: tuple[float, float]
    _channels_last: bool
    _adjoint: bool
    _narrow_weights: bool
    _float_inputs: bool
    _saturating: bool
    _growing: bool
    _even: bool
    _wrapped: bool
    _whole: bool
    _counts: bool
    _positive: bool
    _into_zeros: bool
    _tabulated: bool
    _split: bool
