import pytest

from qcompiler import UsageError
from qcompiler._api import gather_options


def options(folder, content, **flags):
    (folder / "c.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return gather_options({"config": folder / "c.toml", **flags})


def test_flags_win_and_paths_are_relative_to_the_file(tmp_path):
    read = options(tmp_path, '\ufeffversion = "1"\r\nopt_level = "1"\r\ncalib = "my phötos"\r\nstd = 2', std=3)
    assert (read.opt_level, read.calib, read.std) == (1, tmp_path / "my phötos", (3,))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("```toml\nstd = 1\n```", "Markdown fence"),
        ("std = 1\nmean\xa0= 1", "no-break"),
        ("target = \u201connx\u201d", "straight quotes"),
        ('calib = "C:\\Users"', "backslash"),
        ("bgr = True", "bgr = True\n.*key = true"),
        ("std = [1,", r"std = \[1,"),
        ("std = 1".encode("utf-16"), "not UTF-8"),
        ("keep-float = 'a'", "Nearest: keep_float"),
        ("calib = [1]", "must be a path"),
    ],
)
def test_a_slip_is_named(tmp_path, content, cause):
    with pytest.raises(UsageError, match=cause):
        options(tmp_path, content)
