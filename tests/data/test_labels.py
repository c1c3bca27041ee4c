"""Label files as people save them give the same labels, or an error that names the file and the row."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from qcompiler.data.framing import Frame
from qcompiler.data.labels import Mask, files_read, tables, yolo
from qcompiler.support.errors import UsageError
from tests.command import qcompile
from tests.tasks import toys

FILES = [Path("set", name) for name in ("a/1.png", "a/2.png", "b/2.png", "b/Cat 3.png")]
TABLES = {
    "plain": "a/1.png,0\na/2.png,1\nb/2.png,2\nCat 3.png,1\n",
    "excel": "\ufeffsep=;\r\nOur labels;;\r\n;;\r\nNo.;File;Label;\r\n"
    "1;a\\1.png;0;\r\n2;a\\2.png;1;\r\n\r\n3;b\\2.png;2;\r\n4;CAT 3.PNG;1",
    "label first": 'class_id\ttext\tpath\n0\tx, y\t/data/a/1.png\n1\t\ta/2.png\n2\tz\tb/2.png\n1\tz\t"b/Cat 3.png"\n',
    "pandas": ",file,label\n1,b/2.png,2\n2,a/1.png,0\n3,a/2.png,1\n4,Cat 3.png,1\n",
    "no extensions": "id, target\n1, 0\na/2, 1\nb/2, 2\nCat 3, 1\n",
}


@pytest.mark.parametrize("form", TABLES)
def test_a_table_gives_each_file_its_label(form, tmp_path):
    (table := tmp_path / "labels.csv").write_bytes(TABLES[form].encode())
    labels = tables.labels_by_file(table, FILES)
    assert [labels[file].text for file in FILES] == ["0", "1", "2", "1"]


@pytest.mark.parametrize(
    "text, cause",
    [
        ("a/1.png,0\ngone.png,1\n", "row 2: 'gone.png' is not among the samples"),
        ("gone.png,1\na/1.png,0\n", "row 1: 'gone.png' is not among the samples"),
        ("a/1.png,0\n\na/2.png\n", "row 3 has no label"),
        ("a/1.png,0\n2.png,1\n", "row 2: '2.png' could be"),
        ("a/1.png,0\n1.png,1\n", "row 2 labels 1.png '1'"),
        ("file,text\na/1.png,yes, please\n", "row 2 has 3 cells"),
        ("file,kind,size\na/1.png,0,4\n", "row 1: any of 'kind', 'size'"),
        ("a/1.png,caf\udce9\n", "row 1: this is not UTF-8"),
    ],
)
def test_a_faulty_table_is_refused_by_its_row(text, cause, tmp_path):
    (table := tmp_path / "labels.csv").write_text(text, errors="surrogateescape")
    with pytest.raises(UsageError) as refusal:
        tables.labels_by_file(table, FILES)
    assert f"labels.csv, {cause}" in str(refusal.value)


def test_boxes_polygons_and_keypoints_give_the_same_corners(tmp_path):
    rows = ["1 0.5 0.4 0.2 0.4", "1.0\t0.4 0.2 0.6 0.3 0.5 0.6\r\n\r\n", "1 0.5 0.4 0.2 0.4 0.9 0.9 2"]
    for row in rows:
        (text := tmp_path / "a.txt").write_text(row)
        boxes = yolo.read_boxes(text, has_keypoints=row is rows[2])
        assert (boxes.classes, boxes.corners) == ([1], pytest.approx(np.array([[0.4, 0.2, 0.6, 0.6]])))


@pytest.mark.parametrize(
    "row", ["0 0.5 0.5 0.1", "0 64 48 16 16", "0 0,5 0,5 0,1 0,1", "3 0.5 0.5 0.1 0.1", "red 0 0 0 0"]
)
def test_a_faulty_yolo_row_exits_2(row, workspace):
    onnx.save(toys.square_detector(), "m.onnx")
    toys.write_yolo_labels(toys.scenes("images", 4))
    Path("labels/scene0_2.txt").write_text(f"0 0.5 0.5 0.1 0.1\n{row}\n")
    done = qcompile(f"m.onnx --eval images {toys.PIXELS}")
    assert done.status == 2 and "scene0_2.txt, row 2" in done.err


@pytest.mark.parametrize("change", [{"bbox": [1, 2, 3]}, {"category_id": 9}, {"image_id": 1}, {"bbox": [9, 9, -1, 2]}])
def test_a_faulty_coco_annotation_exits_2(change, workspace):
    onnx.save(toys.square_detector(), "m.onnx")
    labels = toys.coco_labels(toys.scenes("images", 4))
    labels["annotations"][4] |= change
    Path("val.json").write_text(json.dumps(labels))
    done = qcompile(f"m.onnx --eval val.json {toys.PIXELS}")
    assert done.status == 2 and "val.json, row 5 of `annotations`" in done.err


@pytest.mark.parametrize("last, cause", [("photo3.png,3", "row 4: there is no class 3"), ("", "has no label for")])
def test_labels_that_do_not_match_the_model_or_the_samples_exit_2(last, cause, workspace):
    onnx.save(toys.colour_classifier(), "m.onnx")
    toys.colour_photos("photos", 4, by_class=False)
    Path("photos/labels.csv").write_text(f"photo0.png,0\nphoto1.png,1\nphoto2.png,2\n{last}")
    done = qcompile(f"m.onnx --eval photos {toys.PIXELS}")
    assert done.status == 2 and "labels.csv" in done.err and cause in done.err


def test_a_table_that_is_about_something_else_is_passed_over(workspace):
    onnx.save(toys.colour_classifier(), "m.onnx")
    toys.colour_photos("photos", 8, by_class=False)
    Path("photos/timings.csv").write_text("run,seconds\n1,2\n")
    Path("photos/metadata.csv").write_text("file_name,width,height\nphoto0.png,8,8\n")
    Path("photos/labels.csv").write_text("0,red\n1,green\n")
    assert "estimated without labels" in qcompile(f"m.onnx --eval photos {toys.PIXELS}").out


def test_the_files_that_a_data_yaml_depends_on_include_its_labels(workspace):
    toys.write_yolo_labels(toys.scenes("valid/images", 2))
    Path("data.yaml").write_text("val: ../valid/images\n")
    assert {file.name for file in files_read(Path("data.yaml"))} >= {"data.yaml", "scene0_1.png", "scene0_1.txt"}


def test_yolo_labels_of_other_pictures_exit_2(workspace):
    onnx.save(toys.square_detector(), "m.onnx")
    toys.scenes("images", 4)
    toys.write_yolo_labels({Path("images/other.png"): []})
    done = qcompile(f"m.onnx --eval images {toys.PIXELS}")
    assert done.status == 2 and "other.txt is for none of the pictures" in done.err


@pytest.mark.parametrize("classes, expected", [(2, 1), (None, 1), (21, -1)])
def test_white_in_a_mask_is_the_object_unless_there_are_more_classes(classes, expected, tmp_path):
    Image.fromarray(np.uint8([[0, 255]])).save(file := tmp_path / "mask.png")
    assert Mask(file).read(Frame.of((2, 1), (2, 1), "stretch"), (1, 2), classes).tolist() == [[0, expected]]
