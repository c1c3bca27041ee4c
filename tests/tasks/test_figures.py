"""Each task's figure, from compiled files on their runtime."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import qcompiler
from tests.command import qcompile, stage
from tests.models import model, run, run_onnx, samples
from tests.tasks import toys


def task_of(line):
    done = qcompile(f"{line} --report r.json")
    assert done.status == 0, done.err
    return json.loads(Path("r.json").read_text())["task"]


def test_the_summary_leads_with_a_recognised_task(workspace):
    onnx.save(toys.colour_classifier(), "m.onnx")
    toys.colour_photos("photos")
    done = qcompile(f"m.onnx --calib photos {toys.PIXELS} --report r.json")
    labels = [line.split()[0] for line in done.out.splitlines()[1:] if line[2] != " "]
    assert labels[:4] == ["task", "checked", "size", "speed"]
    assert "classify (recognised): loses about 0.0 points of top-1" in done.out
    assert done.err == ""
    task = json.loads(Path("r.json").read_text())["task"]
    assert (task["labelled"], task["source"], task["file"], task["agreement"]) == (False, None, None, 100)
    assert (task["samples"], task["samples_seen"]) == (16, 12)
    assert task["interval"][0] < task["drop"] < task["interval"][1] < 1


def test_class_folders_give_both_accuracies_and_say_how_few_they_are(workspace):
    onnx.save(toys.colour_classifier(), "m.onnx")
    toys.colour_photos("photos")
    Path("names.txt").write_text("\n".join(toys.COLOURS))
    task = task_of(f"m.onnx --calib photos --eval photos --labels names.txt {toys.PIXELS}")
    assert (task["source"], task["file"], task["drop"]) == (87.5, 87.5, 0)
    assert task["interval"][1] > 5  # though nothing differs on these
    assert task["samples_to_settle"] > 100


def test_labels_in_another_order_do_not_flatter(workspace):
    onnx.save(toys.colour_classifier(), "m.onnx")
    toys.colour_photos("photos")  # sorted, they are blue, green and red
    done = qcompile(f"m.onnx --calib photos --eval photos {toys.PIXELS}")
    assert "the labels do not seem to fit" in done.err


@pytest.mark.parametrize("form", ["yaml", "folder", "coco", "roboflow"])
def test_each_form_of_boxes_gives_the_map(form, workspace):
    onnx.save(toys.square_detector(), "m.onnx")
    toys.scenes("images/train", seed=1)
    labelled = toys.scenes("images/val")
    for squares in list(labelled.values())[:3]:
        squares.append((0, 2, 2, 5, 5))  # which no cell can find
    flags = f"--calib images/train --eval images/val {toys.PIXELS} --resize letterbox"
    if form == "coco":
        Path("boxes.json").write_text(json.dumps(toys.coco_labels(labelled)))
        flags += " --eval-labels boxes.json"
    elif form == "roboflow":
        Path("images/val/_annotations.coco.json").write_text(json.dumps(toys.coco_labels(labelled)))
    else:
        toys.write_yolo_labels(labelled)
        Path("data.yaml").write_text("path: /another/machine\ntrain: images/train\nval: images/val\n")
    task = task_of("m.onnx " + ("--calib data.yaml" if form == "yaml" else flags))
    reds = sum(square[0] == 0 for squares in labelled.values() for square in squares)
    assert (task["name"], task["samples"], task["samples_seen"]) == ("detect", 12, 0)
    assert task["source"] == pytest.approx(100 * (2 + (reds - 3) / reds) / 3, abs=0.5)
    assert task["file"] == pytest.approx(task["source"], abs=1)


def test_masks_give_the_miou(workspace):
    onnx.save(toys.colour_segmenter(), "m.onnx")
    Path("set/masks").mkdir(parents=True)
    for file, squares in toys.scenes("set/images").items():
        mask = np.zeros((96, 128), np.uint8)
        for colour, left, top, width, height in squares:
            mask[top : top + height, left : left + width] = colour + 1
        mask[:4] = 255
        Image.fromarray(mask).save(Path("set/masks", file.name))
    flags = f"m.onnx --calib set --eval set {toys.PIXELS}"
    assert task_of(f"{flags} --resize letterbox")["source"] > 90
    Image.fromarray(np.full((96, 128), 9, np.uint8)).save(Path("set/masks", file.name))
    done = qcompile(flags)
    assert (done.status, f"{file.name}, row 1" in done.err) == (2, True)


def test_transcripts_give_the_character_error_rate(workspace):
    proto = model("g (float[1, 12, 5] x) => (float[1, 12, 5] y) { z = MatMul(x, w) y = Softmax(z) }", w=9 * np.eye(5))
    rng = np.random.default_rng(0)
    spoken = rng.integers(1, 5, (16, 4))
    paths = np.stack([spoken, spoken, 0 * spoken], -1).reshape(16, 1, 12)
    stage(proto, feeds=[{"x": np.float32(np.eye(5)[path] + rng.normal(0, 0.05, (1, 12, 5)))} for path in paths])
    texts = ["".join("_abcd"[letter] for letter in word) for word in spoken]
    Path("m.tsv").write_text("text\n" + "\n".join([texts[0][:3], *texts[1:]]).upper())
    Path("letters.txt").write_text("a\nb\nc\nd\n")
    task = task_of("m.onnx --calib m.npz --eval m.npz --labels letters.txt")
    assert (task["name"], task["recognised"], task["details"]["CER %"]) == ("speech", True, 0)
    assert task["source"] == task["file"] == pytest.approx(100 * (1 - 1 / 63))


def test_a_language_model_gets_its_kl_over_the_real_tokens():
    proto = model(
        """g (int64[1, 6] ids, int64[1, 6] attention_mask) => (float[1, 6, 40] y) {
            rows = Gather(table, ids)
            y = MatMul(rows, head)
        }""",
        table=np.random.default_rng(1).normal(0, 3, (40, 16)),
        head=(16, 40),
    )
    rng, mask = np.random.default_rng(0), np.array([[1, 1, 1, 1, 0, 0]])
    feeds = [{"ids": rng.integers(0, 40, (1, 6)), "attention_mask": mask} for _ in range(12)]
    result = qcompiler.compile(proto, calibration=feeds, eval=feeds, target="onnx-qdq", opt_level=1)
    sides = (
        np.float64([each["y"][0, :4] for each in side]) for side in (run_onnx(proto, feeds), run(result.data, feeds))
    )
    wanted, actual = (side - np.log(np.exp(side).sum(-1, keepdims=True)) for side in sides)
    task = result.report["task"]
    assert task["name"] == "text"
    assert task["details"]["KL"] == pytest.approx((np.exp(wanted) * (wanted - actual)).sum(-1).mean(), rel=0.02)
    assert task["agreement"] == pytest.approx(100 * np.mean(wanted.argmax(-1) == actual.argmax(-1)))


def test_embeddings_get_a_cosine_and_their_neighbours():
    proto = model("g (float[1, 16] x) => (float[1, 32] embedding) { embedding = MatMul(x, w) }", w=(16, 32))
    feeds = samples(proto, 40)
    result = qcompiler.compile(proto, calibration=feeds, eval=feeds)
    wanted, actual = (
        np.vstack([y["embedding"] for y in side]) for side in (run_onnx(proto, feeds), run(result.data, feeds))
    )
    cosines = (wanted * actual).sum(-1) / np.linalg.norm(wanted, axis=-1) / np.linalg.norm(actual, axis=-1)
    task = result.report["task"]
    assert (task["name"], task["details"]["cosine"]) == ("embed", pytest.approx(cosines.mean(), abs=1e-6))
    assert 90 < task["agreement"] <= 100


@pytest.mark.parametrize("shape", [(1, 4), (1, 100), (1, 50, 6), (1, 8, 16, 16)])
def test_measurements_are_given_no_task(shape):
    sizes = ", ".join(map(str, shape))
    proto = model(f"g (float[{sizes}] x) => (float[{sizes}] y) {{ y = Mul(x, k) }}", k=np.float32(3))
    assert qcompiler.compile(proto, calibration=samples(proto, 16), opt_level=0).report["task"] is None


@pytest.mark.parametrize("flags, count", [("", 16), ("-O1", 16), ("--max-drop 1", 40), ("--eval photos", 40)])
def test_calibration_samples_are_scored_only_while_the_verdict_is_open(workspace, flags, count):
    onnx.save(toys.colour_classifier(), "m.onnx")
    toys.colour_photos("photos", 40)
    assert task_of(f"m.onnx --calib photos {toys.PIXELS} {flags}")["samples"] == count


def test_a_file_that_may_lose_a_point_is_scored_on_all_of_them(workspace):
    onnx.save(toys.square_detector(far=12), "m.onnx")
    toys.scenes("images", 24)
    line = f"m.onnx --calib images {toys.PIXELS} --resize letterbox --keep-int8 '*' --fail-under=-1000"
    assert (task_of(line)["samples"], task_of(f"{line} -O1")["samples"]) == (24, 16)
