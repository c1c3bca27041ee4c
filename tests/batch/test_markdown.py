from dataclasses import replace
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from qcompiler.batch.figures import Figures
from qcompiler.batch.job import Job, Standard
from qcompiler.batch.markdown import summary_markdown
from qcompiler.batch.outcome import Outcome, Status
from qcompiler.batch.regressions import Margins


def job(name):
    return Job(Path(), Path(name), {"target": "onnx", "output": name}, 1, True, Path(name).stem, {}, Margins())


def test_failures_lead_and_changes_are_shown():
    old = Figures(None, {"y": 30.0}, {}, 1000, {"device": None, "count": 0, "share": 0.0}, {"Conv": 4})
    new = Figures(None, {"y": 28.0}, {}, 1100, {"device": None, "count": 1, "share": 0.2}, {"Conv": 5})
    same, worse = (replace(job(name), baseline=Standard(old, None)) for name in ("same", "worse"))
    results = [
        (same, Outcome(Status.CACHED, figures=old)),
        (worse, Outcome(Status.FAILED, "it grew", figures=new, regressions=["it grew"])),
        (job("dead"), Outcome(Status.CRASHED)),
    ]
    assert summary_markdown(results).decode().splitlines()[:7] == [
        "### qcompile build: 3 jobs: 1 cached, 1 failed, 1 crashed",
        "",
        "| Output | Status | Worst SQNR | Size | Ops | Fallbacks |",
        "| --- | --- | --- | --- | --- | --- |",
        "| `worse` | **regressed** | 28.0 dB (-2.0) | 1.1 kB (+10.0%) | 5 (+1) | `20.0% of ops in float` (+20.0%) |",
        "| `dead` | **crashed**, new |  |  |  |  |",
        "| `same` | cached | 30.0 dB | 1.0 kB | 4 | `0.0% of ops in float` |",
    ]


@pytest.mark.parametrize("name", ["a|b", "a\\|b", "`a``", "<img src=x> [a](b) *c* @d", "a\n```\n# b", "\x1b\r\udcff"])
def test_names_stay_text(name):
    text = summary_markdown([(job(name), Outcome(Status.FAILED, name, warnings=[name + "!"]))]).decode()
    blocks = MarkdownIt("commonmark").enable("table").parse(text)
    _, _, _, output, _, label = (block.children for block in blocks if block.type == "inline")
    assert [token.type for token in (*output, *label)] == ["code_inline"] * 2
    assert not name.isprintable() or output[0].content == name
    assert [block.type for block in blocks[-2:]] == ["heading_close", "fence"]
