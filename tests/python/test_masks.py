"""Masks against scikit-image and pycocotools, and their way out and back in."""

import csv

import graphs
import numpy as np
import pytest
from harness import noise
from oracles import assert_regions
from PIL import Image
from pycocotools import mask as coco
from skimage.measure import label

FRAMES = noise((6, 13, 17))
FRAMES[4], FRAMES[5] = 0, 4095
MASKS = FRAMES / 4095 > 0.6


@pytest.fixture
def ready(lake):
    lake.ingest_array("=shot", FRAMES)
    lake.run("model", "add", "m", graphs.save(lake.folder, graphs.brighter_than(0.6)))
    lake.run("label", "mask", "segment('m', image)")
    return lake


def save(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path)


def test_regions_equal_regionprops(ready):
    assert_regions(ready.sql("SELECT * FROM regions"), [label(mask, connectivity=2) for mask in MASKS])


def test_combinations_equal_numpy(ready):
    ready.run("model", "add", "c", graphs.save(ready.folder, graphs.convolution()))
    ready.run("label", "other", "segment('c', image)")
    a, b = MASKS, ready.masks("other", "=shot")
    for function, expected in [("union", a | b), ("intersection", a & b), ("difference", a & ~b)]:
        ready.run("label", function, f"mask_{function}(mask, other)")
        assert np.array_equal(ready.masks(function, "=shot"), expected)
    both, either = (a & b)[:4].sum(axis=(1, 2)), (a | b)[:4].sum(axis=(1, 2))
    found = ready.rows("SELECT mask_iou(mask, other), mask_dice(mask, other) FROM frames ORDER BY frame LIMIT 4")
    assert np.allclose(found, np.transpose([both / either, 2 * both / (both + either)]))


def pairs(flat, base):
    edges = np.flatnonzero(np.diff(np.concatenate([[0], flat, [0]]))).reshape(-1, 2)
    return " ".join(f"{start + base} {end - start}" for start, end in edges)


DIALECTS = {
    "rows": lambda mask: pairs(mask.ravel(), 0),
    "kaggle": lambda mask: pairs(mask.T.ravel(), 1),
    "kaggle-rows": lambda mask: pairs(mask.ravel(), 1),
    "coco": lambda mask: coco.encode(np.asfortranarray(mask, np.uint8))["counts"].decode(),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_run_length_text(ready, dialect):
    expected = [DIALECTS[dialect](mask) for mask in MASKS]
    assert ready.values(f"SELECT mask_to_rle(mask, '{dialect}') FROM frames ORDER BY frame") == expected
    ready.run("export", "mask", "out.csv", "--format", "rle-csv", "--dialect", dialect)
    with open(ready.folder / "out.csv") as table:
        assert [(row["video"], row["rle"]) for row in csv.DictReader(table)] == [("'=shot", text) for text in expected]
    ready.run("import", "back", "out.csv", "--format", "rle-csv")
    assert ready.value("SELECT count(*) FROM frames WHERE mask = back") == 6


def test_png_out_and_back(ready):
    ready.run("export", "mask", "out", "--format", "png")
    assert set(np.unique(Image.open(ready.folder / "out/=shot/000000.png"))) == {0, 255}
    ready.run("import", "back", "out", "--format", "png")
    assert ready.value("SELECT count(*) FROM frames WHERE mask = back") == 6


def test_overlays_are_green_on_the_mask_and_grey_elsewhere(ready):
    ready.run("export", "mask", "out", "--format", "overlay")
    red, green, blue = np.array(Image.open(ready.folder / "out/=shot/000001.png")).transpose(2, 0, 1).astype(int)
    assert np.array_equal(green > red + 100, MASKS[1]) and np.array_equal(red, blue)
    assert np.array_equal(green == red, ~MASKS[1])


@pytest.mark.parametrize("kind", ["16 bits", "8 bits", "palette"])
def test_label_images_keep_their_instances(ready, kind):
    labels = np.zeros((13, 17), np.uint16 if kind == "16 bits" else np.uint8)
    labels[2:5, 2:5], labels[2:5, 5:9], labels[10, 10], labels[12, 0] = 7, 3, 3, 200
    picture = Image.fromarray(labels)
    if kind == "palette":
        picture.putpalette(noise(768, 8).tobytes())
    (ready.folder / "in/=shot").mkdir(parents=True)
    picture.save(ready.folder / "in/=shot/000000.png")
    ready.run("import", "truth", "in", "--format", "png")
    assert_regions(ready.sql("SELECT * FROM regions('truth')"), [labels])
    assert np.array_equal(ready.pictures("truth", "=shot", "--instances"), [labels])
    ready.run("export", "truth", "out.csv", "--format", "rle-csv")
    ready.run("import", "back", "out.csv", "--format", "rle-csv")
    assert ready.value("SELECT count(*) FROM frames WHERE truth = back") == 1


def test_an_editors_mask_is_read_by_its_look_or_refused(ready):
    path = ready.folder / "in/=shot/000000.png"
    save(path, np.clip(np.arange(13 * 17).reshape(13, 17) * 9, 0, 255).astype(np.uint8))
    assert "soft edges" in ready.refuse("import", "truth", "in", "--format", "png")
    picture = Image.fromarray((~MASKS[0]).astype(np.uint8))
    picture.putpalette([255, 255, 255, 0, 0, 0])
    picture.save(path)
    ready.run("import", "truth", "in", "--format", "png")
    assert ready.value("SELECT count(*) FROM frames WHERE truth = mask") == 1


def test_classes_are_not_taken_for_instances(ready):
    (ready.folder / "in.csv").write_text("video,frame,ClassId,EncodedPixels\n=shot,0,1,1 2\n=shot,0,2,5 2\n")
    ready.run("import", "truth", "in.csv", "--format", "rle-csv")
    parts = ready.values("SELECT unnest(truth['parts']) FROM frames")
    assert [(part["class"], part["instance"]) for part in parts] == [(1, None), (2, None)]


def test_kaggle_rows_decode_to_their_label_images(lake, data):
    folder = data / "kaggle-rle-dsb2018"
    lake.run("ingest", folder / "images", "--stills")
    lake.run("import", "mask", folder / "stage1_solution.csv", "--format", "rle-csv")
    lake.run("import", "pictures", folder / "labels", "--format", "png")
    lake.run("export", "mask", "out", "--format", "png", "--instances")
    for file in (folder / "labels").iterdir():
        assert np.array_equal(Image.open(lake.folder / "out" / file.stem / "000000.png"), Image.open(file))
    assert lake.value("SELECT count(*) FROM frames WHERE mask = pictures") == 12
    assert lake.value("SELECT count(*) FROM regions") == 864
    areas = f"""SELECT sum(mask_area(mask_from_rle("EncodedPixels", "Width", "Height", 'kaggle')))
        FROM '{folder}/stage1_solution.csv'"""
    assert lake.value(areas) == lake.value("SELECT sum(area) FROM regions")


def test_names_that_fit_two_ways_are_not_guessed(lake):
    for number in (1, 2, 3):
        save(lake.folder / f"shot/{number:06}.png", noise((4, 4), 8, number))
        save(lake.folder / f"theirs/shot/{number:06}.png", np.eye(4, k=number, dtype=np.uint8) * 255)
    lake.run("ingest", "shot")
    areas = "SELECT mask_area({}) FROM frames ORDER BY frame"
    lake.run("import", "theirs", "theirs", "--format", "png")
    lake.run("export", "theirs", "ours", "--format", "png")
    lake.run("import", "ours", "ours", "--format", "png")
    assert lake.values(areas.format("theirs")) == lake.values(areas.format("ours")) == [3, 2, 1]

    (lake.folder / "theirs/shot/000003.png").unlink()
    assert "--names frame or --names source" in lake.refuse("import", "part", "theirs", "--format", "png")
    lake.run("import", "part", "theirs", "--format", "png", "--names", "source")
    assert lake.values(areas.format("part")) == [3, 2, None]


def test_a_label_for_another_video_is_not_attached_by_its_file_name(lake):
    for number in (1, 2):
        save(lake.folder / f"shot/f{number}.png", noise((4, 4), 8, number))
    save(lake.folder / "in/other/f1.png", np.eye(4, dtype=np.uint8))
    lake.run("ingest", "shot")
    assert "no frame in the lake came from" in lake.refuse("import", "truth", "in", "--format", "png")


def test_bad_labels_are_named_and_the_rest_is_added(ready):
    save(ready.folder / "first/=shot/000005.png", np.ones((13, 17), np.uint8))
    ready.run("import", "truth", "first", "--format", "png")
    rows = ["video,frame,rle", "=shot,0,0 3", "=shot,1,220 9", "=shot,2,1 x", "=shot,9,0 1", "other,0,0 1", "=shot,3,"]
    (ready.folder / "in.csv").write_text("\n".join(rows))
    assert "pass --dialect" in ready.refuse("import", "truth", "in.csv", "--format", "rle-csv")
    message = ready.refuse("import", "truth", "in.csv", "--format", "rle-csv", "--dialect", "rows")
    for cause in ["line 3: the run '220 9' ends beyond", "line 4: 'x'", "no frame 9", "no video 'other'"]:
        assert cause in message
    assert ready.values("SELECT mask_area(truth) FROM frames ORDER BY frame") == [3, None, None, 0, None, 221]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffVideo;Frame;RLE\r\n=shot;0;1 2, 5 1\r\n;;\r\n",
        "Masks of shot 1\n\nvideo\tframe\trle\n =shot \t0.0\t5 1 1 2\n",
    ],
)
def test_tables_as_people_save_them(ready, text):
    (ready.folder / "in.csv").write_text(text)
    ready.run("import", "truth", "in.csv", "--format", "rle-csv", "--dialect", "rows")
    assert ready.value("SELECT mask_to_rle(truth, 'rows') FROM frames WHERE frame = 0") == "1 2 5 1"


def test_imported_and_computed_columns_do_not_overwrite_each_other(ready):
    ready.run("export", "mask", "out", "--format", "png")
    assert "computed by an expression" in ready.refuse("import", "mask", "out", "--format", "png")
    ready.run("import", "truth", "out", "--format", "png")
    assert "never recomputed" in ready.refuse("label", "truth", "segment('m', image)")
