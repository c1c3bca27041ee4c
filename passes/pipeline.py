"""The standard order of passes. A level is this list, less the passes of a higher level."""

from collections.abc import Iterable

from qcompiler._pass_manager import Pass
from qcompiler.passes.accelerate.fuse_activations import fuse_activations
from qcompiler.passes.calibrate.ranges import calibrate
from qcompiler.passes.calibrate.sensitivity import measure_sensitivity
from qcompiler.passes.canonicalize.common_subexpressions import merge_common_subexpressions
from qcompiler.passes.canonicalize.dead_code import eliminate_dead_code
from qcompiler.passes.canonicalize.double_to_float import double_to_float
from qcompiler.passes.canonicalize.exact_scales import keep_resize_scales_exact
from qcompiler.passes.canonicalize.expand_composites import expand_composites
from qcompiler.passes.canonicalize.expose_pixel_scaling import expose_pixel_scaling
from qcompiler.passes.canonicalize.fold_constants import fold_constants
from qcompiler.passes.canonicalize.fuse_affine import fuse_affine
from qcompiler.passes.canonicalize.fuse_pads import fuse_pads
from qcompiler.passes.canonicalize.import_qdq import import_qdq
from qcompiler.passes.canonicalize.normalize import normalize
from qcompiler.passes.canonicalize.prune_rows import prune_rows
from qcompiler.passes.canonicalize.recognize_activations import recognize_activations
from qcompiler.passes.canonicalize.recognize_norms import recognize_norms
from qcompiler.passes.canonicalize.simplify import simplify
from qcompiler.passes.canonicalize.simplify_attention import simplify_attention
from qcompiler.passes.canonicalize.study_outputs import study_outputs
from qcompiler.passes.check.legality import check_legality
from qcompiler.passes.condition.choose_ranges import choose_ranges, mse_ranges
from qcompiler.passes.condition.compensate_rounding import compensate_rounding
from qcompiler.passes.condition.equalize import equalize_channels
from qcompiler.passes.condition.headroom import widen_sparse_ranges
from qcompiler.passes.condition.narrow_ranges import narrow_ranges
from qcompiler.passes.condition.smooth_outliers import smooth_outliers
from qcompiler.passes.guard.goals import reach_goals
from qcompiler.passes.guard.guard import guard
from qcompiler.passes.guard.search import search
from qcompiler.passes.layout.channels_last import channels_last
from qcompiler.passes.layout.merge_transposes import merge_transposes
from qcompiler.passes.layout.observe_shapes import observe_shapes
from qcompiler.passes.layout.push_transposes import cancel_transposes, push_transposes
from qcompiler.passes.legalize.legalize import legalize
from qcompiler.passes.plan.boundaries import tidy_boundaries
from qcompiler.passes.plan.by_rule import plan_by_rule
from qcompiler.passes.plan.by_selector import plan_by_selector
from qcompiler.passes.plan.dynamic_layers import choose_dynamic_layers, plan_uncalibrated
from qcompiler.passes.plan.integer_only import require_integers
from qcompiler.passes.plan.integer_ports import check_integer_outputs
from qcompiler.passes.plan.size_dependence import avoid_dynamic_sizes
from qcompiler.passes.plan.transformers import plan_transformers
from qcompiler.passes.plan.unobservable import avoid_unobservable
from qcompiler.passes.scales.conversions import insert_conversions
from qcompiler.passes.scales.match_steps import match_steps
from qcompiler.passes.scales.requantize_fixed_range import plan_fixed_range, requantize_fixed_range
from qcompiler.passes.scales.selections import separate_operands
from qcompiler.passes.scales.split_groups import split_scale_groups
from qcompiler.passes.scales.unify_scales import unify_scales
from qcompiler.passes.scales.widen_scales import widen_scales
from qcompiler.passes.weights.correct_bias import correct_bias
from qcompiler.passes.weights.embeddings import store_embeddings
from qcompiler.passes.weights.round_weights import round_weights
from qcompiler.passes.weights.store_constants import store_constants

_FLOAT_GRAPH = (
    eliminate_dead_code,
    double_to_float,
    expand_composites,
    fold_constants,
    keep_resize_scales_exact,
    import_qdq,
    study_outputs,
    normalize,
    simplify,
    merge_common_subexpressions,
    recognize_norms,
    recognize_activations,
    cancel_transposes,
    expose_pixel_scaling,
    fuse_pads,
    fuse_affine,
    simplify_attention,
    prune_rows,
    legalize,
)
_QUANTIZATION = (
    plan_by_rule,
    plan_transformers,
    plan_by_selector,
    plan_fixed_range,
    avoid_dynamic_sizes,
    plan_uncalibrated,
    choose_dynamic_layers,
    calibrate,
    avoid_unobservable,
    check_integer_outputs,
    search,
    narrow_ranges,
    equalize_channels,
    smooth_outliers,
    measure_sensitivity,
    compensate_rounding,
    choose_ranges,
    mse_ranges,
    widen_sparse_ranges,
    guard,
    reach_goals,
    tidy_boundaries,
    require_integers,
    insert_conversions,
    requantize_fixed_range,
    separate_operands,
    split_scale_groups,
    unify_scales,
    match_steps,
    widen_scales,
    round_weights,
    correct_bias,
    store_constants,
    store_embeddings,
)
_PORTS = (insert_conversions, unify_scales)  # a float model may still take pixels or codes
_FINISH = (fuse_activations, channels_last, push_transposes, merge_transposes, observe_shapes, check_legality)


def standard_passes(extra: Iterable[Pass] = (), quantize: bool = True) -> tuple[Pass, ...]:
    """The passes for a target. Each of `extra` runs at the end of its stage."""
    passes = (*_FLOAT_GRAPH, *(_QUANTIZATION if quantize else _PORTS), *_FINISH, *extra)
    return tuple(sorted(passes, key=lambda step: step.stage))
