from dataclasses import replace
from pathlib import Path

import pytest

from qcompiler import UsageError
from qcompiler.batch.jobs import read_jobs
from qcompiler.batch.selection import select
from tests.batch.support import build, contents, project
from tests.command import qcompile

ONE = '[[job]]\nmodel = "models/a.onnx"\n'


def test_globs_and_target_lists_make_a_job_each(tmp_path):
    text = """
        output_dir = "out"
        [defaults]
        calib = "data/{model}.npz"
        opt_level = 1
        [[job]]
        model = "models/*.onnx"
        target = ["tflite-int8", "onnx-qdq"]
        report = "reports/{model}.{target}.html"
        opt_level = 3
    """
    jobs = read_jobs(project(tmp_path / "[odd] földer", text, ["b é", "a"])).jobs
    names = ["a.int8.tflite", "a.qdq.onnx", "b é.int8.tflite", "b é.qdq.onnx"]
    assert [job.output for job in jobs] == [Path("out", name) for name in names]
    last = jobs[-1].options
    assert (last.calib, last.report, last.opt_level) == (
        Path("data/b é.npz"),
        (Path("out/reports/b é.onnx-qdq.html"),),
        3,
    )


@pytest.mark.parametrize(
    ("lines", "outputs"),
    [
        ("opt_level = [1, 2]", "a.opt_level-1 a.opt_level-2"),
        ("opt_level = [1]\nstrict = [true, false]", "a.opt_level-1.strict-true a.opt_level-1.strict-false"),
        ('calib = ["day.npz", "more/night.npz"]', "a.calib-day a.calib-night"),
        ('calib = ["day/{model}.npz", "night/{model}.npz"]', "a.calib-1 a.calib-2"),
        ('keep_float = [[], ["op:Conv", "y"]]', "a.keep_float-1 a.keep_float-2"),
        ("set_input = [{ k = 1 }, { k = 2 }]", "a.set_input-1 a.set_input-2"),
        ('mean = [1, 2, 3]\nkeep_float = ["a", "b"]\nset_input = [[1, 2], [3, 4]]', "a"),
        ('opt_level = [1, 2]\noutput = "O{opt_level}/{model}.int8.tflite"', "O1/a O2/a"),
        ("opt_level = 3\n[defaults]\nopt_level = [1, 2]", "a"),
        ('ranges = ["mse"]\n[defaults]\nopt_level = [1, 2]', "a.opt_level-1.ranges-mse a.opt_level-2.ranges-mse"),
    ],
)
def test_a_list_of_choices_makes_a_job_each(tmp_path, lines, outputs):
    jobs = read_jobs(project(tmp_path, ONE + lines)).jobs
    assert [str(job.output) for job in jobs] == [f"{name}.int8.tflite" for name in outputs.split()]
    assert len({repr(replace(job.options, output=None)) for job in jobs}) == len(jobs)


def test_jobs_are_picked_by_name_model_output_and_target(tmp_path):
    text = '[[job]]\nmodel = "models/[ab].onnx"\ntarget = ["tflite-int8", "onnx-qdq"]\n'
    text += '[[job]]\nmodel = "models/c[1].onnx"\nname = "eye"'
    jobs = read_jobs(project(tmp_path, text, ["a", "b", "c[1]"])).jobs

    def picked(names, targets=()):
        return [job.output.name for job in select(jobs, names, targets)]

    assert picked(["eye", "a"]) == ["a.int8.tflite", "a.qdq.onnx", "c[1].int8.tflite"]
    assert picked(["./models/c[1].onnx"]) == picked(["c*.tflite"]) == ["c[1].int8.tflite"]
    assert picked(["b"], ["onnx*"]) == ["b.qdq.onnx"]
    with pytest.raises(UsageError, match=r"no job is named 'eyes'\. Nearest: eye"):
        picked(["a", "eyes"])


def test_a_job_overrides_the_config_that_it_names(tmp_path):
    file = project(tmp_path, ONE + 'config = "models/c.toml"\nopt_level = 0')
    (tmp_path / "models/c.toml").write_text('opt_level = 1\ncalibration = "d.npz"\ntarget = "onnx"')
    (job,) = read_jobs(file).jobs
    assert (job.options.opt_level, job.options.calib, job.target) == (0, Path("models/d.npz"), "onnx")


def test_a_glob_passes_over_the_builds_own_outputs_but_not_a_model_named_like_one(tmp_path):
    text = 'output_dir = "models"\n[[job]]\nmodel = "models/**/*"\ntarget = "onnx-qdq"\nno_verify = true\n'
    file = project(tmp_path, text + 'calib = "data.npz"\ndump_ir = "models/{model}"\nreport = "{model}.json"')
    assert build(file, "--no-cache")[0] == 0
    assert [job.model.name for job in read_jobs(file).jobs] == ["a.onnx"]
    with pytest.raises(UsageError, match=r"a\.qdq\.onnx is an input"):
        read_jobs(project(tmp_path, file.read_text(), ["a.qdq"]))
    with pytest.raises(UsageError, match="a model that qcompiler did not write"):
        read_jobs(project(tmp_path, text.replace("**/*", "a.onnx")))


@pytest.mark.parametrize(
    "flags",
    [
        "--summary jobs.toml",
        "--junit c.toml",
        "--summary data.npz",
        "--summary r.json",
        "--summary s --junit S",
        "--junit new/",
    ],
)
def test_a_summary_spares_every_other_path(workspace, flags):
    project(workspace, ONE + 'config = "c.toml"\nreport = "r.json"')
    Path("c.toml").write_text('calib = "data.npz"')
    before = contents(workspace)
    assert qcompile(f"build jobs.toml {flags}").status == 2
    assert contents(workspace) == before


def test_a_bom_and_crlf_change_nothing(tmp_path):
    file = project(tmp_path, ONE)
    plain = read_jobs(file)
    file.write_text(ONE, encoding="utf-8-sig", newline="\r\n")
    assert read_jobs(file) == plain


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ONE + ONE + "opt_level = 1", "would both write a.int8.tflite"),
        (ONE + ONE + 'output = "models/../A.int8.tflite"', "would both write"),
        (ONE + 'target = ["onnx", "onnx-qdq"]\nreport = "r.json"', "would both write r.json"),
        (ONE + 'output = "models/a.onnx"', "models/a.onnx is an input of this build"),
        (ONE + 'target = ["onnx", "onnx-qdq"]\ndump_ir = "ir"', "would both write ir"),
        (
            ONE + 'target = "tflite-micro"\noutput = "a.c"\n' + ONE + 'target = "tflite-micro"\noutput = "a.cc"',
            "write a.h",
        ),
        (ONE + 'output = "data.npz"\n' + ONE + 'eval = "data.npz"', "data.npz is an input"),
        (ONE + 'output = "jobs.toml"', "jobs.toml is an input"),
        (ONE + 'output = "a.onnx"', "does not write .onnx files"),
        (ONE + 'output = "out/"', "is a folder"),
        (ONE + 'output = ".qcompile-cache/v1/files/a"', "cannot be in the cache"),
        ('cache_dir = "models/cache"\n' + ONE + 'calib = "models"', "would be read as samples"),
        ('cache_dir = "data.npz"\n' + ONE, "is not a folder"),
        ("", "there is no job"),
        ('[job]\nmodel = "a.onnx"', "double brackets"),
        ('[[jobs]]\nmodel = "a.onnx"', "Nearest: job"),
        ("opt_level = 1\n" + ONE, r"under \[defaults\]"),
        (ONE + "[[job]]\nopt_level = 1", "job 2: it needs a model"),
        (ONE + "opt_levle = 1", "job 1: unknown option 'opt_levle'. Nearest: opt_level"),
        (ONE + 'target = "tflite-int9"', "unknown target"),
        (ONE + "opt_level = [1, 7]", "from 0 to 3, not 7"),
        (ONE + "opt_level = [1, 1]", "lists 1 twice"),
        (ONE + "opt_level = []", "expected a number"),
        (ONE + 'opt_level = [1, 2]\nreport = "r.json"', "opt_level 2.* would both write r.json.*{variant}"),
        (ONE + "margin = 5", "margin: "),
        (ONE + "timeout = 0", "above zero"),
        (ONE + 'integer_only = true\nkeep_float = "a"', "--integer-only forbids"),
        ('[[job]]\nmodel = "models/*.pt2"', "no file in .* matches"),
        (r"""job = [{model = "models\new.onnx"}]""", "not a backslash"),
        ("version = 2\n" + ONE, "reads version = 1"),
        (ONE.replace('"', "“"), "not valid TOML"),
    ],
)
def test_a_mistake_is_refused_before_any_job_starts(tmp_path, text, cause):
    with pytest.raises(UsageError, match=cause):
        read_jobs(project(tmp_path, text))
