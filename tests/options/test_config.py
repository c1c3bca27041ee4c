import pytest

from qcompiler import UsageError
from qcompiler.batch.jobs import read_jobs
from qcompiler.options.config import gather_options


def options(folder, content, **flags):
    (folder / "c.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return gather_options({"config": folder / "c.toml", **flags})


def test_flags_win_and_paths_are_relative_to_the_file(tmp_path):
    read = options(tmp_path, '\ufeffversion = "1"\r\nopt_level = "1"\r\ncalib = "my phötos"\r\nstd = 2', std=3)
    assert (read.opt_level, read.calib, read.std) == (1, tmp_path / "my phötos", (3,))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("std = 1\nmean\xa0= 1", "not valid TOML.*line 2, column 5"),
        ("target = \u201connx\u201d", "not valid TOML.*line 1, column 10"),
        ("for_ = 'mediapipe'", "Nearest: for"),
        ("consumer = 'mediapipe'", "unknown option"),
        ("std = 1".encode("utf-16"), "not UTF-8"),
        ("keep-float = 'a'", "Nearest: keep_float"),
        ("calib = [1]", "must be a path"),
        ("calib = 'a'\ncalibration = 'b'", "'calib' and 'calibration' are two spellings"),
    ],
)
def test_a_slip_is_named(tmp_path, content, cause):
    with pytest.raises(UsageError, match=cause):
        options(tmp_path, content)


@pytest.mark.parametrize("keys", [("calib", "calibration"), ("for", "for_")])
def test_two_spellings_of_one_keyword_are_refused(keys):
    with pytest.raises(UsageError, match="two spellings"):
        gather_options(dict.fromkeys(keys, "mediapipe"))


def test_two_spellings_in_a_job_are_refused(tmp_path):
    (tmp_path / "jobs.toml").write_text("[[job]]\nmodel = 'm.onnx'\ncalib = 'a'\ncalibration = 'b'")
    with pytest.raises(UsageError, match=r"job 1: .* two spellings"):
        read_jobs(tmp_path / "jobs.toml")


def test_a_keyword_wins_over_another_spelling_in_the_file(tmp_path):
    assert options(tmp_path, "calib = 'a'", calibration="b", calib=None).calib.name == "b"
