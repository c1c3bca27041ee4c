"""Files for the web, on LiteRT.js in headless Chromium. `make build/web` installs it."""

import json
import os
import queue
import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from tests.models import build, model, run_onnx, samples, worst_sqnr
from tests.report.test_page import CHROMIUM

PACKAGES = Path(os.environ.get("LITERT_JS", Path(__file__).parents[3] / "build/web")) / "node_modules/@litertjs"
TEXT = model(
    """text (int64[1,6] ids, bool[1,6] keep) => (float[1,6,4] logits, int64[1,6] best, bool[1,6] kept) {
        rows = Gather(table, ids)
        logits = MatMul(rows, w)
        best = ArgMax<axis=2, keepdims=0>(logits)
        kept = Not(keep)
    }""",
    table=(600, 8),
    w=(8, 4),
)
CODES = model(
    """codes (int8[1,8] x) => (int8[1,8] y) {
        real = DequantizeLinear(x, scale, zero)
        positive = Relu(real)
        y = QuantizeLinear(positive, scale, zero)
    }""",
    scale=0.5,
    zero=np.int8(0),
)
PAGE = """<script type="importmap">{"imports": {"@litertjs/wasm-utils": "./js/wasm-utils/dist/index.js"}}</script>
<script type="module">
import { loadAndCompile, loadLiteRt, Tensor } from "./js/core/dist/index.js";
const arrays = { float32: Float32Array, int32: Int32Array, uint8: Uint8Array };
async function run(file, feeds) {
  const model = await loadAndCompile(file, { accelerator: "wasm" });
  const ports = model.getInputDetails();
  const results = await model.run(ports.map((p) => new Tensor(arrays[p.dtype].from(feeds[p.name]), [...p.shape])));
  return Promise.all(results.map(async (tensor) => [...(await tensor.data())]));
}
await loadLiteRt("./js/core/wasm/");
const { files, feeds } = await (await fetch("job.json")).json();
const answers = {};
for (const file of files) answers[file] = await run(file, feeds).catch(String);
await fetch("done", { method: "POST", body: JSON.stringify(answers) });
</script>"""


def types(data):
    interpreter = Interpreter(model_content=bytes(data))
    ports = [*interpreter.get_input_details(), *interpreter.get_output_details()]
    return {port["name"]: port["dtype"].__name__ for port in ports}


def test_ports_take_the_types_of_litert_js_and_the_file_still_verifies():
    result = build(TEXT, "tflite-fp16", for_="web", no_verify=False)
    assert types(result.data) == {
        "ids": "int32",
        "keep": "uint8",
        "logits": "float32",
        "best": "int32",
        "kept": "uint8",
    }
    assert min(output["sqnr_db"] for output in result.report["outputs"]) > 50
    assert "these inputs are int32, not int64: 'ids'" in result.report["notes"]


def test_a_sources_int8_codes_become_uint8():
    result = build(CODES, for_="web", no_verify=False)
    assert types(result.data) == {"x": "uint8", "y": "uint8"}
    assert result.report["outputs"][0]["sqnr_db"] > 50


@contextmanager
def served(folder, posts):
    class Handler(SimpleHTTPRequestHandler):
        def do_POST(self):
            posts.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def in_browser(folder, files, feeds):
    """For each file, its flat outputs, or the error."""
    for name, data in files.items():
        (folder / name).write_bytes(data)
    flat = {name: value.ravel().astype(float).tolist() for name, value in feeds.items()}
    (folder / "job.json").write_text(json.dumps({"files": list(files), "feeds": flat}))
    (folder / "index.html").write_text(PAGE)
    (folder / "js").symlink_to(PACKAGES)
    names = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags = [f"--{name}" for name in (*names.split(), "no-proxy-server", f"user-data-dir={folder / 'profile'}")]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)  # or it will not start as root
    posts = queue.SimpleQueue()
    with served(folder, posts) as url, subprocess.Popen([CHROMIUM, *flags, url], stderr=subprocess.DEVNULL) as browser:
        try:
            return posts.get(timeout=180)
        finally:
            browser.terminate()


@pytest.mark.skipif(not (CHROMIUM and PACKAGES.is_dir()), reason="needs Chromium and LiteRT.js")
def test_litert_js_runs_what_it_refuses_without_the_flag(tmp_path):
    choices = {"int8": {}, "gpu": {"target": "tflite-gpu"}, "gpu8": {"target": "tflite-gpu", "weight_bits": 8}}
    files = {name: build(TEXT, for_="web", **options).data for name, options in choices.items()}
    feeds = samples(TEXT, 1)[0] | {"ids": np.arange(0, 600, 100)[None]}
    answers = in_browser(tmp_path, files | {"plain": build(TEXT).data}, feeds)
    assert isinstance(answers.pop("plain"), str)
    (wanted,) = run_onnx(TEXT, [feeds])
    for answer in answers.values():
        got = {name: np.reshape(values, wanted[name].shape) for name, values in zip(wanted, answer, strict=True)}
        assert worst_sqnr([wanted], [got]) > 25
