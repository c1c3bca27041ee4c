"""A plugin's own options, and its passes in other people's targets."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import qcompiler
from qcompiler.backend import Artifact, Option, Stage, graph_pass, load_target
from tests.command import classifier, qcompile, stage
from tests.models import build

PLUGIN = '''
from dataclasses import replace
from qcompiler.backend import Artifact, Option, Stage, graph_pass, load_target

SRAM = Option("sram_kb", int, 256, "the size of the SRAM")
MODE = Option("mode", ("fast", "small"), "fast", "what to schedule for")
BANKS = Option("banks", lambda text: int(text, 2), 0, "a mask of the banks to use")
STAMP = Option("stamp", str, "unsigned", "what to sign with")

def emit(graph, context):
    return Artifact([f"{SRAM.of(context.options) + 1} {MODE.of(context.options)}".encode()])

TARGET = replace(load_target("onnx"), name="tuned", suffix=".txt", emit=emit, plugin_options=[SRAM, MODE, BANKS])

@graph_pass("sign", Stage.EXPORT, level=3, plugin_options=[STAMP])
def sign(graph, context):
    """Sign the file."""
    graph.metadata["signed"] = "by " + STAMP.of(context.options)
'''


@pytest.fixture
def plugin(workspace, monkeypatch):
    site, module = workspace / "site", f"tuned_{abs(hash(workspace))}"
    (site / "tuned-1.0.dist-info").mkdir(parents=True)
    (site / "tuned-1.0.dist-info/METADATA").write_text("Name: tuned\nVersion: 1.0\n")
    (site / "tuned-1.0.dist-info/entry_points.txt").write_text(
        f"[qcompiler.backends]\ntuned = {module}:TARGET\n[qcompiler.passes]\nsign = {module}:sign\n"
    )
    (site / f"{module}.py").write_text(PLUGIN)
    monkeypatch.setattr("sys.path", [*sys.path, str(site)])  # not first, which is where Python puts the script's folder
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=":")
    stage(classifier())
    return site / f"{module}.py"


def test_options_have_defaults_and_flags_override_a_config_one_by_one(plugin):
    assert qcompile("m.onnx --target tuned --no-verify").status == 0
    assert Path("m.txt").read_text() == "257 fast"
    Path("c.toml").write_text('target = "tuned"\n[plugin_option]\nsram_kb = 512\nmode = "small"\n')
    assert qcompile("m.onnx --config c.toml --no-verify --plugin-option sram_kb=64 --report r.json").status == 0
    assert Path("m.txt").read_text() == "65 small"
    assert json.loads(Path("r.json").read_text())["options"]["plugin_option"] == [["mode", "small"], ["sram_kb", "64"]]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--plugin-option sram=1", "tuned has no option 'sram'. Nearest: sram_kb"),
        ("--plugin-option sram_kb=1.5", "--plugin-option sram_kb: expected a whole number"),
        ("--plugin-option mode=smal", "Nearest: small"),
        ("--plugin-option banks=12", "--plugin-option banks: invalid literal"),
        ("--plugin-option sram_kb", "expected NAME=VALUE"),
        ("--plugin-option stamp=me", "has no option 'stamp'"),
        ("--add-pass sing", "no installed plugin has a pass 'sing'. Nearest: sign"),
    ],
)
def test_a_mistake_is_a_usage_error(flags, message, plugin):
    status, _, err = qcompile(f"m.onnx --target tuned {flags}")
    assert status == 2 and message in err


def test_options_and_passes_are_listed(plugin):
    assert "--plugin-option mode=VALUE (fast|small): what to schedule for; default: fast" in qcompile("targets").out
    listed = qcompile("passes").out.partition("for --add-pass")[2]
    assert "Sign the file." in listed and "stamp=VALUE" in listed


def test_a_pass_runs_in_a_built_in_target_only_when_asked_for(plugin):
    def data(**options):
        return build(classifier(), "onnx", opt_level=0, **options).data

    assert b"by " not in data()
    assert b"by a=b" in data(add_pass="sign", plugin_option="stamp=a=b")
    assert data(add_pass="sign", disable_pass="sign") == data()


def test_a_build_follows_options_and_the_code_of_a_pass(plugin):
    def status(stamp):
        Path("jobs.toml").write_text(
            f'[defaults]\nplugin_option.stamp = "{stamp}"\n[[job]]\nmodel = "m.onnx"\ntarget = "onnx"\n'
            'add_pass = "sign"\nno_verify = true\n'
        )
        assert qcompile("build jobs.toml --summary s.json").status == 0
        return json.loads(Path("s.json").read_text())["jobs"][0]["status"]

    assert [status("me"), status("me"), status("you")] == ["built", "cached", "built"]
    plugin.write_text(PLUGIN.replace('"by "', '"from "'))
    assert status("you") == "built" and b"from you" in Path("m.float.onnx").read_bytes()


@pytest.mark.parametrize(
    ("kind", "given", "value"),
    [
        (bool, False, False),
        (bool, "True", True),
        (int, -3, -3),
        (float, 1, 1.0),
        ((4, 8), 8, 8),
        (Path, "a", Path("a")),
    ],
)
def test_a_target_and_its_options_can_be_given_as_values(kind, given, value):
    option = Option("it", kind, None, "anything")

    def emit(graph, context):
        return Artifact([repr(option.of(context.options)).encode()])

    target = replace(load_target("onnx"), name="unlisted", emit=emit, plugin_options=[option])
    result = build(classifier(), target, plugin_option={"it": given}, opt_level=0)
    assert result.data.decode() == repr(value) and result.report["options"]["target"] == "unlisted"


def test_a_pass_can_be_given_as_a_value_and_runs_at_the_end_of_its_stage():
    seen = []

    @graph_pass("look", Stage.PLAN)
    def look(graph, context):
        seen.extend((node.precision, node.output.observed) for node in graph.nodes if node.op == "Conv")

    assert build(classifier(), add_pass=[look]).report["options"]["add_pass"] == ["look"]
    assert seen == [("int8", None)]
    with pytest.raises(qcompiler.UsageError, match="already has a pass of that name"):
        build(classifier(), add_pass=replace(look, name="legalize"))
    with pytest.raises(qcompiler.CompileError, match="the plugin for 'look' failed in the pass look: ZeroDivision"):
        build(classifier(), add_pass=replace(look, run=lambda graph, context: 1 / 0))
