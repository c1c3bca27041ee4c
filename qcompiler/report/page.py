"""The HTML report: one offline page that draws the JSON report."""

import json
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

_SCRIPTS = ("elements.js", "charts.js", "table.js", "task.js", "page.js")


def is_page(path: Path) -> bool:
    return path.suffix.lower() == ".html"


def render_page(report: dict[str, Any], gallery: list[dict[str, Any]]) -> str:
    # With no "<" in the data, no name can close its script element. The scripts set names as text, never as markup.
    data = json.dumps(report | {"gallery": gallery}, separators=(",", ":")).replace("<", "\\u003c")
    script = "\n".join(map(_asset, _SCRIPTS))
    return Template(_asset("page.html")).substitute(style=_asset("page.css"), script=script, data=data)


def _asset(name: str) -> str:
    return files("qcompiler.report").joinpath("assets", name).read_text(encoding="utf-8")
