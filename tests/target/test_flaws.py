"""A Target that cannot work is refused as it loads, and so is a flag that it cannot honour."""

from dataclasses import replace
from pathlib import Path

import pytest

import qcompiler
from qcompiler.backend import Costs, OpRule, Precision, Runner, Scheme, standard_passes
from tests.command import classifier
from tests.models import build
from tests.small_npu import INT8, TARGET


def rows(**changes):
    return {"rules": {op: rule for op, rule in {**TARGET.rules, **changes}.items() if rule is not None}}


@pytest.mark.parametrize(
    ("changes", "flaw"),
    [
        (rows(Convert=None), "needs a row for Convert"),
        (rows(Transpose=None), r"`channels_last` \(Conv, MaxPool\) needs a row for Transpose"),
        (rows(Transpose=OpRule()), "the row of Transpose to list int8"),
        (rows(Tanh=INT8), "the row of Tanh: it must be an OpRule"),
        (rows(Tanh=OpRule(Precision.INT8)), "`precisions` must be a set"),
        (rows(Tanh=OpRule(INT8, scale="same")), "`scale` must be a Scale"),
        (rows(Tanh=OpRule(INT8, fixed={Precision.INT8: 1 / 128})), "`fixed` must give a Quant"),
        (rows(Sub=OpRule(INT8, fuses=(0.0, 6.0))), r"`fuses` must hold \(low, high\) tuples"),
        (rows(Sub=OpRule(INT8, objects="no broadcasting")), "`objects` must be a function"),
        ({"passes": standard_passes}, "`passes` must be a Sequence"),
        ({"passes": (*standard_passes(), print)}, "only Passes"),
        ({"passes": standard_passes(quantize=False)}, "none of its `passes` calibrates"),
        ({"scheme": Scheme(Precision.INT16)}, "int16, which no row lists"),
        ({"scheme": Scheme(Precision.FLOAT)}, "it is `integer_only`"),
        ({"costs": Costs(multiply={})}, "`costs` lack int8"),
        ({"runner": Runner("sim", Path("no_such_runner.py"))}, "runner is missing: no_such_runner.py"),
        ({"configure": lambda target, options: replace(target, **rows(Convert=None))}, "needs a row for Convert"),
    ],
)
def test_a_flaw_is_named(changes, flaw):
    with pytest.raises(qcompiler.CompileError, match=f"(?s)plugin for 'small-npu' has a Target that cannot .*{flaw}"):
        build(classifier(), replace(TARGET, **changes))


def test_configure_may_complete_a_target():
    bare = replace(TARGET, rules={}, configure=lambda target, options: replace(target, rules=TARGET.rules))
    assert build(classifier(), bare).data == build(classifier(), TARGET).data


@pytest.mark.parametrize(
    ("changes", "flags", "message"),
    [
        ({"scheme": Scheme(symmetric=True)}, {"io": "uint8"}, "only zero points of 0"),
        ({"scheme": Scheme(symmetric=True)}, {"pixel_input": True}, "--pixel-input cannot apply"),
        ({"scheme": Scheme(per_channel=False)}, {"weights": "per-channel"}, "only per-tensor weights$"),
        ({}, {"keep_float": "conv"}, "--keep-float cannot apply$"),
        ({}, {"keep_int16": "conv"}, "has no int16 kernels"),
        ({"integer_only": False}, {"keep_float": "conv"}, "has no float kernels"),
    ],
)
def test_a_flag_that_cannot_be_honoured_is_refused(changes, flags, message):
    with pytest.raises(qcompiler.UsageError, match=message):
        build(classifier(), replace(TARGET, **changes), **flags)
