import re
from dataclasses import fields
from pathlib import Path

from qcompiler import backend, testing


def test_the_manual_names_all_of_the_api():
    words = set(re.findall(r"\w+", (Path(__file__).parents[1] / "docs/backends.md").read_text()))
    members = [field.name for table in (backend.Target, backend.OpRule) for field in fields(table)]
    assert not {*backend.__all__, *testing.__all__, *members} - words
