import re

from qcompiler.options.table import SPECS
from qcompiler.target.registry import target_names
from tests.docs.pages import PAGES, ROOT, each, prose


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each(PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


@each(PAGES)
def test_the_source_files_that_a_page_names_exist(page):
    named = re.findall(r"`((?:qcompiler|passes|backends|tests|examples)/[\w/.]*)`", prose(page))
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_the_readme_leads_to_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in prose(PAGES[0])] == []


def test_every_flag_is_on_the_command_line_page():
    text = prose(ROOT / "docs/command-line.md")
    assert [spec.flags for spec in SPECS.values() if not any(f"`{flag}" in text for flag in spec.flags)] == []


def test_every_target_is_on_the_targets_page():
    assert [name for name in target_names() if f"| `{name}`" not in prose(ROOT / "docs/targets.md")] == []
