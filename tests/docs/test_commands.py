"""The commands and examples in the manual run, and its links lead somewhere."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest

from qcompiler._config import resolve
from qcompiler._options import SPECS
from qcompiler.cli.compile import make_parser
from qcompiler.cli.main import main
from qcompiler.cli.parsing import COMMANDS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)


@each_page
def test_commands_run_or_at_least_parse(page, checkout):
    """One that names a file which only its reader has is parsed."""
    lines = [line for block in blocks(page, "sh") for line in block.replace("\\\n", " ").splitlines()]
    for words in (
        shlex.split(re.sub(r" \$\w+", "", line), comments=True)[1:] for line in lines if line.startswith("qcompile ")
    ):
        paths = [word for word in words if re.search(r"\.(onnx|tflite|toml|npz|pt2|txt)$|/$", word)]
        if all(path.startswith(("examples/", "build/")) for path in paths) and "c-int8" not in words:
            assert main(words) == 0, words
        elif words[0] not in COMMANDS:
            assert make_parser().parse(words).model


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    links = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_examples_of_the_command_line_page_work(checkout):
    page = ROOT / "docs" / "command-line.md"
    table = tomllib.loads(blocks(page, "toml")[0])
    assert table.pop("version") == 1 and resolve(table, page.parent)["calib"] == page.parent / "photos"
    exec(blocks(page, "python")[0], {})
    assert Path("build/digits.qdq.onnx").stat().st_size > 0


def test_every_flag_is_on_the_command_line_page():
    text = (ROOT / "docs" / "command-line.md").read_text()
    assert [spec.flags for spec in SPECS.values() if not any(f"`{flag}" in text for flag in spec.flags)] == []
