import ctypes
import re
import subprocess
import sys

import numpy as np
import pytest

import qcompiler
from tests.fuzz import kernels
from tests.models import build, codes, fidelity, model, run_onnx, run_tflite, tflite_operators

NET = model(
    """net (float[1,3,16,16] x) => (float[1,5] y) {
        stem = Conv<pads=[1,1,1,1], strides=[2,2]>(x, w0, b0)
        active = Relu(stem)
        pooled = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1], strides=[2,2]>(active)
        inner = Conv<pads=[1,1,1,1]>(pooled, w1)
        sum = Add(inner, pooled)
        mean = GlobalAveragePool(sum)
        flat = Flatten(mean)
        y = Gemm<transB=1>(flat, dense)
    }""",
    w0=(8, 3, 3, 3),
    b0=(8,),
    w1=(8, 8, 3, 3),
    dense=(5, 8),
)
RSQRT = model("m (float[1,400] x) => (float[1,400] y) <float power = {-0.5}> { y = Pow(x, power) }")
SQRT = model("m (float[1,400] x) => (float[1,400] y) <float power = {0.5}> { y = Pow(x, power) }")
NEAR_ZERO = [{"x": np.geomspace(5e-4, 1, 400, dtype=np.float32)[None]}]
IN_INT16 = {"calibration": NEAR_ZERO, "keep_int16": ["op:Pow"], "ranges": "minmax"}


def test_a_cnn_runs_on_micro_in_the_arena_that_it_asks_for():
    pytest.importorskip("tflite_micro")
    result = build(NET, "tflite-micro", no_verify=False, strict=True)
    assert result.report["outputs"][0]["sqnr_db"] > 20


@pytest.mark.parametrize("op", ["Sigmoid", "Tanh"])
@pytest.mark.parametrize("flag", ["keep_int8", "keep_int16"])
@pytest.mark.parametrize("step", [1.9, 4.0, 30.0, 1e6])
def test_a_saturating_function_is_right_on_coarse_steps(op, flag, step):
    pytest.importorskip("tflite_micro")
    proto = model(f"m (float[1,256] x) => (float[1,256] y) {{ y = {op}(x) }}")
    feeds = [{"x": step * np.arange(-128, 128, dtype=np.float32)[None]}]
    data = build(proto, "tflite-micro", calibration=feeds, opt_level=0, **{flag: [f"op:{op}"]}).data
    (kernel,) = [operator for operator in tflite_operators(data) if operator["code"] in ("LOGISTIC", "TANH")]
    assert all(scale <= 2 for scale in kernel["inputs"][0]["scale"])
    actual = kernels.run_tflite(data, feeds[0], "micro")["y"]
    np.testing.assert_allclose(actual, run_onnx(proto, feeds)[0]["y"], atol=0.01)


def test_a_long_concat_is_joined_in_groups():
    names = [f"x{index}" for index in range(12)]
    inputs = ", ".join(f"float[1,2] {name}" for name in names)
    proto = model(f"join ({inputs}) => (float[1,24] y) {{ y = Concat<axis=1>({', '.join(names)}) }}")
    data = build(proto, "tflite-micro", opt_level=1).data
    assert max(len(operator["inputs"]) for operator in tflite_operators(data)) == 10 and fidelity(proto, data) > 30


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("m (float[n,4] x) => (float[n,4] y) { y = Tanh(x) }", "static shapes.*--shape"),
        ("m (int64[4] x) => (int64[4] y) { y = Add(x, x) }", "'y' .Add.: TFLite Micro has no int64 ADD"),
    ],
)
def test_what_micro_cannot_run_is_refused(text, message):
    with pytest.raises(qcompiler.CompileError, match=message):
        build(model(text), "tflite-micro", opt_level=0)


@pytest.mark.parametrize(("name", "compiler"), [("3 d-é*.cc", "c++"), ("3_d.c", "cc")])
def test_the_c_array_is_the_aligned_file_whatever_its_names(name, compiler, tmp_path):
    proto = model("m (float[1,4] x) => (float[1,4] y) { y = Tanh(x) }")
    proto.graph.input[0].name = proto.graph.node[0].input[0] = "x */\n#error escaped ??/\\"
    result, source, library = build(proto, "tflite-micro", opt_level=0), tmp_path / name, tmp_path / "model.so"
    result.save(source)
    subprocess.run([compiler, "-Wall", "-Werror", "-shared", "-fPIC", source, "-o", library], check=True)
    subprocess.run(["cc", "-Wall", "-Werror", "-fsyntax-only", "-xc", source.with_suffix(".h")], check=True)
    loaded = ctypes.CDLL(str(library))
    start = ctypes.addressof(ctypes.c_char.in_dll(loaded, "g_3_d_data"))
    assert start % 16 == 0 and ctypes.string_at(start, ctypes.c_uint.in_dll(loaded, "g_3_d_size").value) == result.data


@pytest.mark.parametrize(("compiler", "suffix"), [("cc", ".c"), ("c++", ".cc")])
def test_a_header_alone_holds_the_array_for_any_number_of_sources(compiler, suffix, tmp_path):
    result = build(NET, "tflite-micro", opt_level=0)
    result.save(tmp_path / "net.h")
    assert [file.name for file in tmp_path.iterdir()] == ["net.h"]
    header = (tmp_path / "net.h").read_text()
    assert "#define G_NET_ARENA_SIZE " in header and "g_net_add_ops" in header
    # The resolver needs TFLite Micro's own headers.
    (tmp_path / "net.h").write_text(re.sub(r"#ifdef __cplusplus\n#include.*?#endif", "", header, flags=re.DOTALL))
    writes = "fwrite(g_net_data, 1, g_net_size, stdout); return (unsigned long)g_net_data % 16;"
    (tmp_path / f"main{suffix}").write_text(f'#include <stdio.h>\n#include "net.h"\nint main(void) {{ {writes} }}')
    (tmp_path / f"other{suffix}").write_text('#include "net.h"\n')
    subprocess.run([compiler, "-Wall", "-Werror", f"main{suffix}", f"other{suffix}"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "a.out"], check=True, capture_output=True).stdout == result.data


def test_the_header_registers_each_operator_once(tmp_path):
    result = build(NET, "tflite-micro", opt_level=1)
    result.save(tmp_path / "net.cc")
    header, used = (tmp_path / "net.h").read_text(), set(codes(result.data))
    added = re.findall(r"resolver\.Add(\w+)\(\)", header)
    assert {"Conv2D", "MaxPool2D", "Mean"} <= set(added) and len(added) == len(used)
    assert f"MicroMutableOpResolver<{len(used)}>" in header and "#define G_NET_ARENA_SIZE " in header


def test_rsqrt_is_accurate_near_zero_where_kernels_interpolate():
    data = build(RSQRT, "tflite-ethos-u", **IN_INT16).data
    np.testing.assert_allclose(run_tflite(data, NEAR_ZERO)[0]["y"], NEAR_ZERO[0]["x"] ** -0.5, rtol=0.05)


@pytest.mark.parametrize("kernels", ["reference", "xnnpack"])
def test_a_root_is_accurate_from_zero_up_on_the_npu_target(kernels):
    feeds = [{"x": np.linspace(0, 1, 400, dtype=np.float32)[None] ** 2}]
    data = build(SQRT, "tflite-ethos-u", **IN_INT16).data
    np.testing.assert_allclose(run_tflite(data, feeds, kernels)[0]["y"], feeds[0]["x"] ** 0.5, atol=0.015)


@pytest.mark.parametrize(("proto", "options"), [(NET, {"channels_last": True}), (RSQRT, IN_INT16), (SQRT, IN_INT16)])
def test_vela_leaves_nothing_to_the_cpu(proto, options, tmp_path):
    pytest.importorskip("ethosu.vela")
    build(proto, "tflite-ethos-u", io="int8", **options).save(tmp_path / "net.tflite")
    vela = [sys.executable, "-m", "ethosu.vela", "net.tflite", "--accelerator-config", "ethos-u55-128"]
    subprocess.run([*vela, "--output-dir", "."], cwd=tmp_path, check=True)
    assert codes((tmp_path / "net_vela.tflite").read_bytes()) == ["CUSTOM"]
