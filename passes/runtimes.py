"""The rewrites that were measured to help each CPU runtime, and those that a GPU needs."""

from qcompiler.passes.accelerate.align_channels import align_channels
from qcompiler.passes.accelerate.convolve_averages import convolve_averages
from qcompiler.passes.accelerate.merge_groups import merge_groups_for_onnx_runtime, merge_groups_for_xnnpack
from qcompiler.passes.accelerate.split_prelu import split_prelu
from qcompiler.passes.accelerate.stay_delegated import stay_delegated
from qcompiler.passes.accelerate.stride_blocks import stride_blocks
from qcompiler.passes.accelerate.tile_broadcasts import tile_broadcasts
from qcompiler.passes.accelerate.widen_taps import widen_taps
from qcompiler.passes.canonicalize.convolve_before_upsampling import convolve_before_upsampling
from qcompiler.passes.canonicalize.fold_shuffles import fold_shuffles
from qcompiler.passes.canonicalize.narrow_ports import narrow_ports
from qcompiler.passes.canonicalize.norms_as_layers import norms_as_layers
from qcompiler.passes.canonicalize.pool_means import pool_means
from qcompiler.passes.canonicalize.steady_norms import steady_norms
from qcompiler.passes.canonicalize.subpixel import narrow_subpixel_convolutions, subpixel_convolutions
from qcompiler.passes.canonicalize.tile_depthwise import tile_depthwise
from qcompiler.passes.condition.balance_rows import balance_rows
from qcompiler.passes.layout.four_axes import four_axes
from qcompiler.passes.legalize.fit_half import fit_half
from qcompiler.passes.legalize.hoist_clamps import hoist_clamps
from qcompiler.passes.legalize.saturate_masks import saturate_masks
from qcompiler.passes.plan.float_softmax import float_softmax

_SHARED = (fold_shuffles, convolve_before_upsampling, hoist_clamps, tile_broadcasts)
XNNPACK_PASSES = (
    narrow_subpixel_convolutions,
    split_prelu,
    *_SHARED,
    norms_as_layers,
    tile_depthwise,
    merge_groups_for_xnnpack,
    widen_taps,
    stay_delegated,
)
ONNX_RUNTIME_PASSES = (
    subpixel_convolutions,
    convolve_averages,
    split_prelu,
    *_SHARED,
    norms_as_layers,
    pool_means,
    float_softmax,
    balance_rows,
    merge_groups_for_onnx_runtime,
    align_channels,
    stride_blocks,
)
GPU_PASSES = (*_SHARED, narrow_ports, steady_norms, saturate_masks, fit_half, four_axes)
