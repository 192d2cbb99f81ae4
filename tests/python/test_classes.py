"""Masks with classes, through import, export, regions and scores."""

import json

import numpy as np
import pytest
import steps
from harness import noise
from PIL import Image
from pytest import approx
from skimage.measure import label

# The class of each pixel. Regions of two classes touch, and the last frame is empty.
TRUTH = np.zeros((3, 20, 30), np.uint8)
TRUTH[0, 2:8, 2:8], TRUTH[0, 2:8, 8:12], TRUTH[0, 12:18, 20:28], TRUTH[1, 5:15, 5:15] = 1, 2, 1, 3
FOUND = TRUTH.copy()
FOUND[0, 12:18, 20:28], FOUND[1, 5:7] = 2, 0


def planes(numbers):
    return numbers[:, None] == np.arange(1, 4)[:, None, None]


def stored(lake, column, video="a"):
    return np.array(list(steps.stored(lake, column, video, 3).values()))


@pytest.fixture
def labelled(lake):
    lake.ingest_array("a", noise(TRUTH.shape))
    for column, film in dict(truth=TRUTH, found=FOUND).items():
        (lake.folder / column / "a").mkdir(parents=True)
        for frame, numbers in enumerate(film):
            Image.fromarray(numbers).save(lake.folder / column / f"a/{frame:06}.png")
        lake.run("import", column, column, "--classes")
    return lake


def test_classes_survive_each_format(labelled):
    assert np.array_equal(stored(labelled, "truth"), planes(TRUTH))
    assert np.array_equal(labelled.pictures("truth", "a", "--classes"), TRUTH)
    assert np.array_equal(labelled.masks("truth", "a"), TRUTH > 0)
    for file, kind in [("out.csv", "rle-csv"), ("out.json", "coco")]:
        labelled.run("export", "truth", file, "--format", kind)
        labelled.run("import", file[4:], file)
        assert np.array_equal(stored(labelled, file[4:]), planes(TRUTH))
    labelled.run("label", "high", "mask_of(truth, 3)")
    labelled.run("export", "high", "high.json", "--format=coco")
    assert json.loads((labelled.folder / "high.json").read_text())["categories"] == [dict(id=3, name="3")]
    labelled.run("export", "truth", "coco.csv", "--format=rle-csv", "--dialect=coco")
    labelled.run("import", "strings", "coco.csv")
    assert np.array_equal(stored(labelled, "strings"), planes(TRUTH))


def test_regions_of_different_classes_stay_apart(labelled):
    expected = [
        (frame, kind, int(area))
        for frame, masks in enumerate(planes(TRUTH))
        for kind, mask in enumerate(masks, 1)
        for area in np.bincount(label(mask).ravel())[1:]
    ]
    assert labelled.rows("SELECT frame, class, area FROM regions('truth') ORDER BY 1, 2, 3") == sorted(expected)
    assert labelled.value("SELECT count(DISTINCT (frame, region)) FROM regions('truth')") == len(expected)


def test_a_pixel_or_an_object_of_the_wrong_class_is_wrong(labelled):
    truth, found = planes(TRUTH), planes(FOUND)
    dice = 2 * (truth & found).sum() / (truth.sum() + found.sum())
    query = "SELECT pixel_scores(truth, found)['dice'], object_scores(truth, found)['recall'] FROM frames"
    assert labelled.rows(query) == [(approx(dice), 3 / 4)]
    each = 2 * (truth & found).sum((0, 2, 3)) / (truth.sum((0, 2, 3)) + found.sum((0, 2, 3)))
    query = """SELECT pixel_scores(mask_of(truth, class), mask_of(found, class))['dice']
        FROM frames CROSS JOIN (VALUES (1), (2), (3)) AS classes(class) GROUP BY class ORDER BY class"""
    assert labelled.values(query) == approx(each)
    assert labelled.value("SELECT mask_iou(mask_as(truth, 1), mask_as(found, 1)) FROM frames WHERE frame = 0") == 1
    labelled.run("label", "missed", "mask_difference(truth, found)")
    assert np.array_equal(stored(labelled, "missed"), truth & ~found)


def test_an_overlay_has_a_colour_for_each_class(labelled):
    labelled.run("export", "truth", "seen", "--format=overlay")
    picture = np.array(Image.open(labelled.folder / "seen/a/000000.png")).astype(int)
    background, orange, blue = (np.mean((picture[..., 0] - picture[..., 2])[TRUTH[0] == kind]) for kind in range(3))
    assert background == 0 and orange > 30 and blue < -30


def test_the_cloud_competitions_table_with_classes_that_overlap(lake):
    Image.fromarray(noise((4, 5, 3), bits=8)).save(lake.folder / "00_a.jpg")
    lake.run("ingest", "00_a.jpg", "--stills")
    rows = ["Image_Label,EncodedPixels", "00_a.jpg_Fish,1 6", "00_a.jpg_Flower,", "00_a.jpg_Gravel,5 4"]
    (lake.folder / "train.csv").write_text("\n".join(rows))
    assert "list the classes in order" in lake.refuse("import", "truth", "train.csv")
    assert "'Gravel' is not among --classes" in lake.refuse("import", "truth", "train.csv", "--classes=Fish,Flower")
    lake.run("import", "truth", "train.csv", "--classes=background,fish,flower,gravel")
    expected = np.zeros((3, 20), bool)
    expected[0, :6] = expected[2, 4:8] = True
    assert np.array_equal(stored(lake, "truth", "00_a")[0], expected.reshape(3, 5, 4).mT)
    assert lake.value("SELECT mask_area(truth) FROM frames") == 8


def test_a_plain_mask_has_no_classes_to_give_or_take(labelled):
    labelled.run("label", "plain", "threshold(image, 'above', 2000)")
    assert "has no classes" in labelled.refuse("export", "plain", "out", "--format=png", "--classes")
    labelled.run("export", "plain", "white", "--format=png")
    assert "classes are numbered from 1 to 254" in labelled.refuse("import", "again", "white", "--classes")
    query = "SELECT mask_dice(truth, plain) = mask_dice(mask_as(truth, 1), mask_as(plain, 1)) FROM frames"
    assert labelled.values(query) == [True] * 3


def test_a_column_never_mixes_masks_with_and_without_classes(labelled):
    assert "numbered from 1 to 2" in labelled.refuse("import", "two", "truth", "--classes=a,b")
    version = labelled.version()
    for command in ["correct", "import"]:
        assert "have classes, but these have none: pass --classes" in labelled.refuse(command, "found", "truth")
    assert "a name twice" in labelled.refuse("import", "two", "truth", "--classes=a,A,b")
    for header, cause in [("class", "line 3: it has pixels, but nothing under"), ("label", "line 2: it has pixels")]:
        (labelled.folder / "rows.csv").write_text(f"video,frame,rle,{header}\na,0,0 5,1\na,0,9 2,\n")
        assert cause in labelled.refuse("import", "rows", "rows.csv", "--dialect=rows", "--classes")
    assert labelled.version() == version
    labelled.run("correct", "found", "truth", "--classes")
    assert np.array_equal(stored(labelled, "found"), planes(TRUTH))


def test_cutting_with_a_plain_mask_keeps_the_classes(labelled):
    top, inside = "mask_from_rle('0 180', 30, 20, 'rows')", np.arange(20)[:, None] < 6
    cuts = [(f"mask_intersection({top}, truth)", inside), (f"mask_difference(truth, {top})", ~inside)]
    for expression, kept in cuts:
        labelled.run("label", "cut", expression)
        assert np.array_equal(stored(labelled, "cut"), planes(TRUTH * kept))
    assert "give the other one with mask_as" in labelled.refuse("sql", f"SELECT mask_union(truth, {top}) FROM frames")


def test_an_object_in_two_classes_is_one_to_track(labelled):
    labelled.run("label", "one", "mask_as(truth, 1)")
    for table in ["regions('one')", "sightings('truth')"]:
        assert labelled.values(f"SELECT area FROM {table} WHERE frame = 0 ORDER BY 1") == [48, 60]
