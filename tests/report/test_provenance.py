import hashlib
import importlib.metadata
import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import qcompiler
from tests.command import classifier, qcompile, stage
from tests.models import build, samples

pytestmark = pytest.mark.usefixtures("workspace")


def sha256(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def test_a_report_tells_its_file_from_the_one_beside_it():
    stage(classifier())
    command = "m.onnx --calib m.npz --target onnx-qdq --no-verify -o out.onnx --report r/r.json"
    assert qcompile(command).status == 0
    report = json.loads(Path("r/r.json").read_text())
    kept = {"name": "out.onnx", "sha256": sha256("out.onnx"), "beside": {}, "written": True, "refusal": None}
    assert report["file"] == kept
    made_of = report["provenance"]
    assert (made_of["source"], made_of["calib"], made_of["eval"]) == (sha256("m.onnx"), sha256("m.npz"), None)
    assert made_of["versions"]["onnxruntime"] == importlib.metadata.version("onnxruntime")
    assert "ai-edge-litert" not in made_of["versions"]

    assert qcompile(f"{command} --weights per-tensor --fail-over-size 0.001").status == 1
    file = json.loads(Path("r/r.json").read_text())["file"]
    assert not file["written"] and file["refusal"].startswith("--fail-over-size 0.001 is not met")
    assert file["sha256"] != sha256("out.onnx") == kept["sha256"]


def test_a_folder_has_the_hash_of_its_listing_and_a_file_that_changed_has_none():
    proto = classifier()
    Path("data").mkdir()
    for index, sample in enumerate(samples(proto, 2)):
        np.savez(f"data/{index}.npz", **sample)
    onnx.save(proto, "m.onnx", save_as_external_data=True, location="m.bin", size_threshold=0)
    result = qcompiler.compile("m.onnx", target="onnx", calibration="data", no_verify=True)
    Path("m.onnx").write_bytes(b"another")
    Path("listing").write_text("".join(f"{sha256(f'data/{index}.npz')}  {index}.npz\n" for index in range(2)))
    Path("weights").write_text(f"{sha256('m.bin')}  m.bin\n")
    found = [result.report["provenance"][role] for role in ("calib", "external_data", "source")]
    assert found == [sha256("listing"), sha256("weights"), None]


def test_what_is_in_memory_is_hashed_too():
    first, same, other = (
        build(classifier(), "onnx", calibration=iter(samples(classifier(), 4, seed))).report["provenance"]
        for seed in (1, 1, 2)
    )
    assert first == same and first["calib"] != other["calib"] and first["source"] == other["source"] is not None


def test_saving_brings_the_report_up_to_date():
    result = build(classifier(), "tflite-micro")
    assert result.report["file"]["sha256"] == hashlib.sha256(result.data).hexdigest()
    assert not result.report["file"]["written"]
    result.save("net.cc")
    file = result.report["file"]
    assert (file["written"], file["sha256"], file["beside"]) == (True, sha256("net.cc"), {"net.h": sha256("net.h")})
