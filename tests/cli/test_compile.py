import json
from pathlib import Path

import onnx
import pytest

from tests.command import classifier, detector, qcompile, stage
from tests.models import fidelity, model, run_onnx, samples, worst_sqnr

pytestmark = pytest.mark.usefixtures("workspace")
QUICK = "m.onnx --calib m.npz --no-verify"


def passes_run(flags):
    status, out, err = qcompile(f"{QUICK} -q --time-passes {flags}")
    assert status == 0, err
    return [line.split()[-1] for line in out.splitlines()]


def test_a_model_alone_compiles_to_a_right_file():
    proto = stage(classifier())
    status, out, err = qcompile("m.onnx")
    assert (status, err, "--calib" in out, "SQNR" in out) == (0, "", True, False)
    assert out.startswith("m.int8.tflite: ")
    assert fidelity(proto, Path("m.int8.tflite").read_bytes()) > 30


def test_the_summary_counts_selections_and_scores_outputs():
    stage(classifier())
    status, out, err = qcompile("m.onnx --calib m.npz --keep-float until:relu --strict --fail-under 10")
    assert (status, err) == (0, "")
    assert "--keep-float until:relu: 2 source nodes" in out
    assert "SQNR     y: " in out
    assert "--integer-only" in out


def test_flags_win_over_a_config_whose_paths_are_its_own():
    stage(classifier())
    Path("job").mkdir()
    settings = 'calib = "../m.npz"\nreport = ["r.json"]\ntarget = "onnx"\nopt_level = 0\nno_verify = true'
    Path("job/c.toml").write_text(settings)
    assert qcompile("m.onnx --config job/c.toml --target onnx-qdq -q") == (0, "", "")
    options = json.loads(Path("job/r.json").read_text())["options"]
    assert (options["target"], options["opt_level"], Path("m.qdq.onnx").exists()) == ("onnx-qdq", 0, True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--fail-under 20", "--fail-under 20 is not met"),
        ("--strict", "RUINED"),
        ("--strict --no-verify", "unverified"),
    ],
)
def test_a_failed_gate_leaves_the_earlier_output_and_a_report(flags, message):
    stage(detector())
    Path("out.tflite").write_text("earlier")
    status, _, err = qcompile(f"m.onnx --calib m.npz -O1 -o out.tflite --report r.json {flags}")
    assert (status, message in err) == (1, True)
    assert Path("out.tflite").read_text() == "earlier"
    assert json.loads(Path("r.json").read_text())["nodes"]


def test_an_explicit_gate_takes_the_place_of_the_test_for_ruin():
    stage(detector())
    status, _, err = qcompile("m.onnx --calib m.npz -O1 --fail-under=-1000")
    assert (status, "RUINED" in err, Path("m.int8.tflite").exists()) == (0, True, True)


def test_unsupported_nodes_are_listed_at_once():
    stage(model("g (float[4] x) => (float[4] y) { first = acme.Warp(x)  y = acme.Weft(first) }"))
    status, _, err = qcompile(QUICK)
    assert (status, "'first'" in err, "'y'" in err, "Traceback" in err) == (1, True, True, False)


def test_levels_and_flags_choose_the_passes():
    stage(classifier())
    legal, fast = passes_run("-O0"), passes_run("-O1")
    assert set(legal) < set(fast)
    assert [*fast[:-3], "tune"] == [line.split()[0] for line in qcompile("passes -O1").out.splitlines()]
    assert fast[-3:] == ["emit", "verify", "total"]
    assert set(passes_run("--passes correct-bias")) == {*legal, "correct-bias"}
    assert set(passes_run("-O1 --disable-pass correct-bias")) == set(fast) - {"correct-bias"}


def test_every_dump_runs_and_every_pass_verifies():
    proto = stage(classifier())
    names, feeds = passes_run("--dump-ir ir --verify-each")[:-3], samples(proto, 2)
    dumps = sorted(Path("ir").iterdir())
    assert [dump.stem.partition("-")[2] for dump in dumps] == [name for name in names if name != "reach-goals"]
    for dump in dumps:
        assert worst_sqnr(run_onnx(proto, feeds), run_onnx(onnx.load(dump), feeds, fuse=False)) > 15, dump


@pytest.mark.parametrize(
    "line",
    [
        "m.onnx --no-verify --target onnx-qdq --io uint8 --input-range 0,1 --keep-float * -v",
        "m.onnx --keep-float nothing",
        "inspect m.onnx",
        "compare m.onnx m.onnx",
    ],
)
def test_escape_sequences_in_names_are_spelled_out(line):
    proto, name = model("g (float[1, 4] x) => (float[1, 4] y) { y = Tanh(x) }"), "\x1b[31my\x9b\r"
    proto.graph.node[0].name = proto.graph.node[0].output[0] = proto.graph.output[0].name = name
    stage(proto)
    _, out, err = qcompile(line)
    assert r"\x1b[31my\x9b\r" in out + err
    assert not {*"\x1b\x9b\r"} & {*out, *err}
