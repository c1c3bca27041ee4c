"""Running the command in this process, on a small model with data beside it."""

import contextlib
import io
import shlex
from typing import NamedTuple

import numpy as np
import onnx

from qcompiler.cli.main import main
from tests.models import model, samples


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def qcompile(line):
    """The words are split as a shell would."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main(shlex.split(line))
    return Outcome(status, out.getvalue(), err.getvalue())


def stage(proto, name="m", feeds=None):
    """Write NAME.onnx and NAME.npz in the current folder."""
    feeds = feeds or samples(proto, 32)
    onnx.save(proto, f"{name}.onnx")
    np.savez(f"{name}.npz", **{key: np.stack([sample[key] for sample in feeds]) for key in feeds[0]})
    return proto


def classifier():
    return model(
        """g (float[1, 3, 8, 6] x) => (float[1, 5] y) {
            conv = Conv <pads = [1, 1, 1, 1]> (x, w, b)
            relu = Relu(conv)
            flat = Flatten(relu)
            y = Gemm <transB = 1> (flat, v)
        }""",
        w=(4, 3, 3, 3),
        b=(4,),
        v=(5, 192),
    )


def detector():
    """Boxes in the hundreds beside scores in 0..1: one int8 scale for both ruins the scores."""
    return model(
        """g (float[1, 3, 8, 6] x) => (float[1, 8, 8, 6] y) {
            boxes = Conv(x, far)
            logits = Conv(x, w)
            scores = Sigmoid(logits)
            y = Concat <axis = 1> (boxes, scores)
        }""",
        far=300 * np.random.default_rng(3).standard_normal((4, 3, 1, 1)),
        w=(4, 3, 1, 1),
    )
