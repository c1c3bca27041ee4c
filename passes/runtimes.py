"""The rewrites that were measured to help each CPU runtime."""

from qcompiler.passes.accelerate.align_channels import align_channels
from qcompiler.passes.accelerate.stay_delegated import stay_delegated
from qcompiler.passes.accelerate.tile_broadcasts import tile_broadcasts
from qcompiler.passes.accelerate.widen_taps import widen_taps
from qcompiler.passes.canonicalize.convolve_before_upsampling import convolve_before_upsampling
from qcompiler.passes.canonicalize.fold_shuffles import fold_shuffles
from qcompiler.passes.canonicalize.subpixel import subpixel_convolutions
from qcompiler.passes.legalize.hoist_clamps import hoist_clamps

_SHARED = (fold_shuffles, convolve_before_upsampling, hoist_clamps, tile_broadcasts)
XNNPACK_PASSES = (*_SHARED, widen_taps, stay_delegated)
ONNX_RUNTIME_PASSES = (subpixel_convolutions, *_SHARED, align_channels)
