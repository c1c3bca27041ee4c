"""limits.py WORK: the share of each compiled model's time that its convolution and matmul kernels take alone."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import flatbuffers
import tflite
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from qcompiler.options.table import Options
from qcompiler.tools.formats import open_model
from qcompiler.tools.timing import Timing, made_up_feeds, time_file

KERNELS = {"CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL"}


def kernels_alone(data: bytes) -> bytes:
    """LiteRT has no profiler in Python, so this is the model with every other operator cut out."""
    model = schema.ModelT.InitFromPackedBuf(data)
    graph = model.subgraphs[0]
    names = [tflite.BUILTIN_OPCODE2NAME[code.builtinCode] for code in model.operatorCodes]
    graph.operators = [op for op in graph.operators if names[op.opcodeIndex] in KERNELS]
    read = {int(i) for op in graph.operators for i in op.inputs if i >= 0 and not graph.tensors[i].buffer}
    written = {int(i) for op in graph.operators for i in op.outputs}
    graph.inputs, graph.outputs, model.signatureDefs = sorted(read - written), sorted(written - read), []
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def litert_share(path: Path) -> float:
    interpreters: list[Any] = [
        Interpreter(model_content=data, num_threads=1) for data in (kernels_alone(path.read_bytes()), path.read_bytes())
    ]
    best = [float("inf")] * 2
    for interpreter in interpreters:
        interpreter.allocate_tensors()
        for detail in interpreter.get_input_details():
            interpreter.tensor(detail["index"])().fill(1)
    for _ in range(10):
        for index, interpreter in enumerate(interpreters):
            start = time.thread_time()
            interpreter.invoke()
            best[index] = min(best[index], time.thread_time() - start)
    return best[0] / best[1]


def timing(path: Path) -> Timing:
    file = open_model(path)
    return time_file(file, made_up_feeds(file.contents.inputs, Options()), threads=1, runs=1)


def onnxruntime_share(path: Path) -> float:
    profile = timing(path).profile
    heavy = sum(ms for op, _, ms in profile if any(word in op for word in ("Conv", "MatMul", "Gemm")))
    return heavy / sum(ms for _, _, ms in profile)


if __name__ == "__main__":
    work = Path(sys.argv[1])
    shares = {
        path.name: {"share": litert_share(path), "partitions": timing(path).partitions}
        for path in work.glob("out/*_O2_target_tflite_int8.tflite")
    }
    shares |= {path.name: {"share": onnxruntime_share(path)} for path in work.glob("out/*_O2_target_onnx_qdq.onnx")}
    (work / "limits.json").write_text(json.dumps(shares, indent=1))
