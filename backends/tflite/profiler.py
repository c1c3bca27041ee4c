"""Runs a TFLite file on LiteRT for `qcompile bench`. Loaded by path, in a child process."""

from collections.abc import Callable
from typing import Any

from ai_edge_litert.interpreter import Interpreter


def start(path: str, feeds: dict[str, Any], threads: int) -> tuple[Callable[[], object], dict[str, Any]]:
    interpreter = Interpreter(model_path=path, num_threads=threads)
    inputs = interpreter.get_input_details()
    for detail in inputs:
        if tuple(detail["shape"]) != feeds[detail["name"]].shape:
            interpreter.resize_tensor_input(detail["index"], feeds[detail["name"]].shape, strict=True)
    interpreter.allocate_tensors()

    def run() -> None:
        for detail in inputs:  # each time, since a run may reuse an input's memory
            interpreter.set_tensor(detail["index"], feeds[detail["name"]])
        interpreter.invoke()

    nodes, names = _executed(interpreter), {d["index"]: d["name"] for d in interpreter.get_tensor_details()}
    slow = [[node["op_name"], names.get(node["outputs"][0], "")] for node in nodes if node["op_name"] != "DELEGATE"]
    return run, {"partitions": len(nodes) - len(slow), "slow": slow, "profile": []}  # Python has no op profiler


def _executed(interpreter: Any) -> list[dict[str, Any]]:
    """LiteRT lists the nodes that a delegate replaced, then the delegate's own. The last writer of a tensor runs."""
    listed = interpreter._get_ops_details()
    writers = {tensor: node for node in listed for tensor in node["outputs"]}
    pending, found = [detail["index"] for detail in interpreter.get_output_details()], {}
    while pending:
        node = writers.get(pending.pop())
        if node is not None and node["index"] not in found:
            found[node["index"]] = node
            pending.extend(node["inputs"])
    return [found[index] for index in sorted(found)]
