"""Labels as Label Studio, Kaggle, labelme and YOLO save them."""

import base64
import json
from io import BytesIO

import numpy as np
import pytest
from harness import noise
from PIL import Image
from pytest import approx
from skimage.draw import polygon2mask

SIZE = (40, 60)
TRIANGLE = [[5.2, 4.1], [30.3, 8.4], [12.6, 33.2]]


@pytest.fixture(autouse=True)
def images(lake):
    (lake.folder / "images").mkdir()
    for seed, name in enumerate(["left", "right.v2"]):
        Image.fromarray(noise(SIZE, 8, seed)).save(lake.folder / f"images/{name}.png")
    lake.run("ingest", "images", "--stills")


def boxes(lake):
    found = lake.sql("SELECT video, unnest(truth) AS box FROM frames")
    rows = [
        (row["video"], *(row["box"][key] for key in ["class", "box_x", "box_y", "box_width", "box_height"]))
        for row in found
    ]
    return [(video, name, approx(place, abs=1e-3)) for video, name, *place in sorted(rows)]


def triangle():
    """The pixels whose centres are inside it."""
    return polygon2mask(SIZE, np.array(TRIANGLE)[:, ::-1] - 0.5)


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


def test_label_studios_prefix_is_dropped(lake):
    image = dict(id=0, file_name="/data/upload/3/0af3c9d1-left.png", width=60, height=40)
    box = dict(id=0, image_id=0, category_id=0, bbox=[3, 4, 10, 5])
    dataset = dict(images=[image], annotations=[box], categories=[dict(id=0, name="drop")])
    (lake.folder / "result.json").write_text(json.dumps(dataset))
    lake.run("import", "truth", "result.json")
    assert boxes(lake) == [("left", "drop", [3, 4, 10, 5])]


def test_kaggles_names_with_a_class(lake):
    rows = "ImageId_ClassId,EncodedPixels\nleft.png_1,\nleft.png_3,2 3 42 2\nright.v2.png_1,\nright.v2.png_3,\n"
    (lake.folder / "train.csv").write_text(rows)
    lake.run("import", "truth", "train.csv", "--classes")
    wanted = np.zeros(SIZE, int)
    wanted[1:4, 0] = wanted[1:3, 1] = 3
    assert np.array_equal(lake.pictures("truth", "left", "--classes")[0], wanted)
    assert lake.value("SELECT mask_area(truth) FROM frames WHERE video = 'right.v2'") == 0


def write_labelme(lake, name, *shapes):
    shapes = [dict(label=label, shape_type=kind, points=points, **more) for label, kind, points, more in shapes]
    content = dict(shapes=shapes, imagePath=f"..\\images\\{name}.png", imageWidth=60, imageHeight=40, imageData=None)
    (lake.folder / f"images/{name}.json").write_text(json.dumps(content))


def test_labelmes_shapes_become_boxes_or_instances(lake):
    patch = BytesIO()
    Image.fromarray(np.eye(3, dtype=np.uint8)).save(patch, "png")
    write_labelme(
        lake,
        "left",
        ("shard", "polygon", TRIANGLE, {}),
        ("drop", "circle", [[45, 25], [45, 35]], dict(group_id=None)),
        ("dust", "rectangle", [[50, 8], [40, 2]], dict(group_id=1)),
        ("dust", "mask", [[55, 1], [57, 3]], dict(group_id=1, mask=base64.b64encode(patch.getvalue()).decode())),
    )
    write_labelme(lake, "right.v2", ("drop", "rectangle", [[20.5, 9], [10, 3]], {}))
    lake.run("import", "truth", "images")
    assert ("right.v2", "drop", [10, 3, 10.5, 6]) in boxes(lake) and len(boxes(lake)) == 4
    lake.run("import", "objects", "images", "--masks")
    (numbers,) = lake.pictures("objects", "left", "--instances")
    assert iou(numbers == 1, triangle()) > 0.97 and (numbers == 2).sum() == approx(np.pi * 100, rel=0.02)
    assert (numbers == 3).sum() == 63 and (numbers[2:8, 40:50] == 3).all() and numbers[3, 57] == 3

    write_labelme(lake, "left", ("tip", "point", [[4, 4]], {}))
    assert "left.json" in (said := lake.refuse("import", "other", "images")) and "no area" in said


@pytest.mark.parametrize("names", ["classes.txt", "data.yaml"])
def test_yolos_boxes_and_polygons(lake, names):
    (lake.folder / "labels").mkdir()
    (lake.folder / names).write_text("drop\nshard\n" if "txt" in names else "nc: 2\nnames:\n  0: drop\n  1: shard\n")
    corners = " ".join(f"{x / 60} {y / 40}" for x, y in TRIANGLE)
    (lake.folder / "labels/left.txt").write_text(f"1 {corners}\n")
    (lake.folder / "labels/right.v2.txt").write_text("0 0.5 0.25 0.1 0.2\r\n\r\n")
    lake.run("import", "truth", "labels")
    assert boxes(lake) == [("left", "shard", [5.2, 4.1, 25.1, 29.1]), ("right.v2", "drop", [27, 6, 6, 8])]
    lake.run("import", "objects", "labels/left.txt", "--masks")
    assert iou(lake.masks("objects", "left")[0], triangle()) > 0.97

    for line, cause in [
        ("0 30 10 6 8", "shares"),
        ("2 0.5 0.5 0.1 0.1", "only 2 have names"),
        ("0 0,5 0,5", "no number"),
    ]:
        (lake.folder / "labels/left.txt").write_text(line)
        assert "left.txt" in (said := lake.refuse("import", "other", "labels/left.txt")) and cause in said


def test_a_yolo_dataset_with_its_images_and_a_list_of_classes_in_each_folder(lake):
    for day, name, classes in [("day1", "left", "drop\nshard"), ("day2", "test", "shard\ndrop")]:
        for kind in ["images", "labels"]:
            (lake.folder / f"set/{kind}/{day}").mkdir(parents=True)
        Image.fromarray(noise(SIZE, 8, len(name) + ord(day[-1]))).save(lake.folder / f"set/images/{day}/{name}.png")
        (lake.folder / f"set/labels/{day}/{name}.txt").write_text("0 0.5 0.25 0.1 0.2")
        (lake.folder / f"set/labels/{day}/classes.txt").write_text(classes)
    (lake.folder / "set/train.txt").write_text("images/day1/left.png")
    lake.env["FRAMELAKE_LAKE"] = "other"
    lake.run("ingest", "set", "--stills")
    lake.run("import", "truth", "set")
    assert [row[:2] for row in boxes(lake)] == [("images/day1/left", "drop"), ("images/day2/test", "shard")]
    (lake.folder / "set/labels/day1/pose.yml").write_text("kpt_shape: [2, 2]\nnames: [drop, shard]")
    assert "keypoints" in lake.refuse("import", "truth", "set")


def test_labelmes_background_erases(lake):
    shapes = [("drop", [[2, 2], [12, 12]]), ("_background_", [[4, 4], [6, 6]]), ("__ignore__", [[30, 2], [40, 9]])]
    write_labelme(lake, "left", *((label, "rectangle", points, {}) for label, points in shapes))
    lake.run("import", "truth", "images", "--masks")
    assert lake.values("SELECT area FROM regions('truth')") == [96]
