"""The HTML report, in headless Chromium."""

import html
import json
import os
import re
import shutil
import subprocess

import onnx
import pytest

import qcompiler
from tests.command import detector
from tests.models import build
from tests.tasks import toys

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
MARKUP = "</script><b id=injected>$data</b><!--<script>\u2028'"
# Uses the page as a reader would, and leaves what it saw in the document.
VISIT = """<script>
const all = (query) => [...document.querySelectorAll(query)];
const column = (index) => all("#nodes tbody tr").map((row) => row.cells[index].textContent);
const press = (text) => all("#nodes button").find((button) => button.textContent === text).click();
const seen = { names: column(1), points: all(".point").length, histograms: all("#worst .histogram").length };
for (const id of ["verdict", "worst", "islands"]) seen[id] = document.getElementById(id).textContent;
press("SQNR");
seen.rising = column(4).map(parseFloat);
press("SQNR");
seen.falling = column(4).map(parseFloat);
Object.assign(document.getElementById("search"), { value: "CONCAT int8" }).dispatchEvent(new Event("input"));
seen.found = column(1);
all("#nodes tbody button")[0].click();
seen.detail = document.querySelector("dialog[open]").textContent;
seen.injected = all("#injected").length;
seen.pictures = all("#samples image").length;
seen.boxes = all("#samples figure").map((each) => [...each.querySelectorAll("text")].map((text) => text.textContent));
seen.commands = all("#fixes code").map((code) => code.textContent);
const outside = all("[src], [href]").filter((each) => !each.getAttribute("href")?.startsWith("data:"));
seen.fetched = performance.getEntriesByType("resource").length + outside.length;
document.body.replaceChildren(Object.assign(document.createElement("pre"), { textContent: JSON.stringify(seen) }));
</script>"""

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")


def visit(page):
    page.write_text(page.read_text() + VISIT)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    command = [CHROMIUM, *(f"--{flag}" for flag in flags.split()), "--host-resolver-rules=MAP * ~NOTFOUND"]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)  # or it will not start as root
    command += [f"--user-data-dir={page.parent / 'profile'}", "--enable-logging=stderr", "--dump-dom", page.as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300)
    assert "Uncaught" not in done.stderr
    return json.loads(html.unescape(re.search("<pre>(.*)</pre>", done.stdout, re.DOTALL)[1]))


@pytest.fixture(scope="module")
def visited(tmp_path_factory):
    proto = detector()
    proto.graph.node[3].name = MARKUP
    result = build(proto, opt_level=1, keep_float="logits", no_verify=False, fail_under=-1000)  # ruined on purpose
    page = tmp_path_factory.mktemp("page") / "report.html"
    result.save_report(page)
    return result.report, visit(page)


def test_it_says_what_went_wrong_and_what_to_type(visited):
    report, seen = visited
    assert f"{report['outputs'][0]['sqnr_db']:.1f} dB, ruined" in seen["verdict"]
    assert " ".join(report["worst_nodes"][0]["flags"]) in seen["worst"]
    assert "--keep-float logits" in seen["islands"]
    assert (seen["points"], seen["histograms"]) == (len(report["nodes"]), len(report["worst_nodes"]))


def test_the_table_sorts_searches_and_opens_a_node(visited):
    report, seen = visited
    assert seen["names"] == [node["name"] for node in report["nodes"]]
    assert seen["rising"] == sorted(seen["rising"]) == seen["falling"][::-1]
    assert seen["found"] == [MARKUP]
    concat = next(node for node in report["nodes"] if node["op"] == "Concat")
    assert f"{concat['outputs'][0]['scale']:.8g}" in seen["detail"]


def test_names_stay_text_and_nothing_is_fetched(visited):
    _, seen = visited
    assert MARKUP in seen["detail"]
    assert (seen["injected"], seen["fetched"]) == (0, 0)


def test_a_detectors_page_shows_its_loss_its_worst_pictures_and_a_cure(workspace):
    proto = toys.square_detector(far=12)
    onnx.helper.set_model_props(proto, {"names": str({0: MARKUP, 1: "green", 2: "blue"})})
    toys.scenes("images", 16)
    options = {"mean": 0, "std": 255, "resize": "letterbox", "opt_level": 1, "fail_under": -1000}
    report = qcompiler.compile(proto, calibration="images", report="page.html", **options).report
    seen = visit(workspace / "page.html")
    assert f"loses about {report['task']['drop']:.1f} points, ruined" in seen["verdict"]
    assert seen["commands"] == [fix["command"] for fix in report["fixes"]] != []
    assert seen["pictures"] == 2 * len(report["task"]["worst_samples"]) == 12
    in_source, in_file = ([text for boxes in seen["boxes"][side::2] for text in boxes] for side in (0, 1))
    assert len(in_source) == 18 > len(in_file)
    assert any(text.startswith(MARKUP) for text in in_source)
    assert (seen["injected"], seen["fetched"]) == (0, 0)
