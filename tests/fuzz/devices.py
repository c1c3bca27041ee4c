"""What must hold on a device's own software: the file is right there, and what stays on the host is reported."""

import runpy
from dataclasses import replace
from functools import cache

import onnx

from qcompiler.ir import Precision
from qcompiler.ir.probing import stored
from qcompiler.ir.sessions import open_session
from qcompiler.scoring.probes import without_probes
from qcompiler.support.files import scratch_folder, write_files
from qcompiler.target.registry import load_target
from tests.fuzz.conditioning import disagreement
from tests.fuzz.oracle import HALF_NOISE, INTEGER_NOISE, Fault, Outcome, compiled, judged

WHOLE = "wholly on the device"
# The ops that the QNN provider registers a builder for, less ReduceProd, which its builder refuses on HTP.
_OPS = {
    "onnx-qdq-qnn": """
        Abs Add And ArgMax ArgMin Asin Atan AveragePool BatchNormalization Cast Ceil Clip Concat Constant Conv
        ConvTranspose Cos CumSum DepthToSpace DequantizeLinear Div Einsum Elu Equal Exp Expand Flatten Floor Gather
        GatherElements GatherND Gelu Gemm GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual GridSample
        GroupNormalization HardSigmoid HardSwish Identity InstanceNormalization IsNaN LayerNormalization LeakyRelu Less
        LessOrEqual Log LogSoftmax LpNormalization LRN LSTM MatMul Max MaxPool Mean Min Mod Mul Neg Not Or Pad Pow PRelu
        QuantizeLinear Reciprocal ReduceL2 ReduceMax ReduceMean ReduceMin ReduceSum Relu Reshape Resize RMSNormalization
        RoiAlign Round ScatterElements ScatterND Sigmoid Sign Sin Slice Softmax SpaceToDepth Split Sqrt Squeeze STFT Sub
        Sum Tan Tanh ThresholdedRelu Tile TopK Transpose Unsqueeze Where
    """
}
_TYPES = onnx.TensorProto
# With one axis more, even if it has a size of 1, each device refuses a file of a lone Reshape.
_PORT_RANKS = {
    "onnx-qdq-qnn": dict.fromkeys((_TYPES.FLOAT, _TYPES.BOOL, _TYPES.UINT8, _TYPES.INT32, _TYPES.INT64), 5),
    "tflite-gpu": dict.fromkeys(_TYPES.DataType.values(), 4),
}
_script = cache(runpy.run_path)


def has_only_device_ops(trial):
    """By the device's own list of op types, or else by the target's rows."""
    name = trial.options["target"]
    known = _OPS[name].split() if name in _OPS else load_target(name).rules
    return all(node.op_type in known for node in trial.model.graph.node)


def has_only_device_tensors(trial):
    """Whether the ports have ranks and types that the device holds, and no shape depends on an input's values."""
    graph = onnx.shape_inference.infer_shapes(trial.model, data_prop=True).graph
    kinds = {info.name: info.type.tensor_type for info in (*graph.input, *graph.value_info, *graph.output)}
    static = all(kind.HasField("shape") and all(dim.dim_value for dim in kind.shape.dim) for kind in kinds.values())
    ranks = _PORT_RANKS.get(trial.options["target"])
    ports = [kinds[info.name] for info in (*graph.input, *graph.output)]
    return static and (ranks is None or all(len(port.shape.dim) <= ranks.get(port.elem_type, -1) for port in ports))


@judged
def judge_on_device(trial):
    """The runner's script runs in this process, which loads the device's software only once."""
    result = compiled(trial)
    compilation, artifact = result._compilation, result._compilation.artifact
    graph, context, placement = without_probes(compilation.graph), compilation.context, compilation.placement
    nodes = (*compilation.planned.all_nodes(), *graph.all_nodes())
    rounded = graph.prequantized or any(node.precision is not Precision.FLOAT or node.op == "Convert" for node in nodes)
    source, names = open_session(trial.model, threads=1, optimize=False), [tensor.name for tensor in graph.outputs]
    with scratch_folder() as folder:
        path = folder / f"model{context.target.suffix}"
        write_files(folder, artifact.files(path.name), durable=False)
        run = _script(str(context.target.runner.script))["load"](str(path))
        if facts := getattr(run, "facts", None):
            foreseen, placement = placement, context.target.place(replace(artifact, facts=facts), graph, context)
            if placement.fallbacks and not foreseen.fallbacks:
                raise Fault("a fallback would go unreported without the device", str(placement.fallbacks))
        if not placement.ran:
            raise Fault("the device's software did not take the file", " ".join(placement.notes))
        for sample in trial.samples:
            codes = run(stored(graph, context.data.adapt(sample)))
            actual = {t.name: t.quant.dequantize(codes[t.name]) if t.quant else codes[t.name] for t in graph.outputs}
            expected = dict(zip(names, source.run(None, sample)))
            problem = disagreement(trial.model, sample, expected, actual, INTEGER_NOISE if rounded else HALF_NOISE)
            if problem and not any("--fixed-range unify clips" in warning for warning in result.warnings):
                raise Fault("the file differs from the source on the device", problem)
    return Outcome("passed", "\n".join(sorted({f"{f.op}: {f.reason}" for f in placement.fallbacks})) or WHOLE)
