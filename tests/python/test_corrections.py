"""Corrections of a part of a frame, what `frames` says of them, and the frames that are worth correcting next."""

import json

import numpy as np
import pytest
from framelake import array, sql
from PIL import Image
from scipy import ndimage
from skimage.draw import disk
from test_format import recipe

SHAPE = (60, 100)
CENTRES = [(15, 15), (15, 48), (40, 30), (40, 80)]
AREA = "0,0,50,60"


def discs(centres, radius=6):
    labels = np.zeros(SHAPE, np.uint8)
    for number, centre in enumerate(centres, 1):
        labels[disk(centre, radius, shape=SHAPE)] = number
    return labels


@pytest.fixture
def film(lake, on_the_path):
    """Each disc has a dimmer ring, so a lower threshold gives larger objects."""
    frame = 1000 * (discs(CENTRES) > 0) + 1000 * (discs(CENTRES, 8) > 0)
    lake.ingest_array("a", np.stack([frame] * 3).astype(np.uint16))
    lake.run("label", "mask", "threshold(image, 'above', 1500)")
    return lake


def correct(lake, labels, *options, column="mask"):
    Image.fromarray(labels).save(lake.folder / "a__000001.png")
    lake.run("correct", column, "a__000001.png", "--instances", *options)


def plane(lake, expression, column="mask"):
    query = f"SELECT {expression} AS plane FROM frames('{column}') WHERE frame = 1"
    return array(sql(query, lake=str(lake.path))["plane"][0]) > 0


def test_a_corrected_area_stays_and_the_rest_follows_a_new_model(film, monkeypatch):
    mine = [(15, 15), (45, 10), (40, 80)]
    correct(film, discs(mine, 4), f"--within={AREA}")
    inside = discs(mine[:2], 4) > 0
    # The disc on the area's edge is mostly within it, and so goes whole. The drawn one beyond it does not count.
    assert np.array_equal(film.masks("mask", "a")[1], inside | (discs(CENTRES[3:]) > 0))
    assert film.rows("SELECT corrected, mask_area(checked) FROM frames('mask') ORDER BY frame") == [
        (False, None),
        (True, 50 * 60),
        (False, None),
    ]

    film.run("label", "mask", "threshold(image, 'above', 500)")
    masks = film.masks("mask", "a")
    assert np.array_equal(masks[1], inside | (discs(CENTRES[3:], 8) > 0))
    assert np.array_equal(masks[0], discs(CENTRES, 8) > 0)
    assert np.array_equal([mask for _, _, mask in recipe(film, monkeypatch)["masks"]("mask")], masks)
    assert film.value("SELECT count(*) FROM regions WHERE frame = 1") == 3
    assert "0 problem(s)" in film.run("verify").stdout

    film.run("correct", "mask", "--undo")
    assert np.array_equal(film.masks("mask", "a")[1], masks[0])
    assert film.value("SELECT count(checked) FROM frames('mask')") == 0


def test_a_frame_that_was_right_is_checked_and_not_corrected(film):
    correct(film, discs(CENTRES), "--within=0,25,100,35")
    assert film.rows("SELECT corrected, mask_area(checked) FROM frames('mask') WHERE frame = 1") == [(False, 3500)]
    correct(film, discs(CENTRES[:1]))
    assert film.rows("SELECT corrected, mask_area(checked) FROM frames('mask') WHERE frame = 1") == [(True, 6000)]


def test_two_areas_of_a_frame_add_up_and_a_dependent_column_follows(film):
    film.run("label", "area", "mask_area(mask)")
    correct(film, discs([]), "--within=0,0,30,30")
    correct(film, discs([]), "--within=60,25 100,25 100,60 60,60")
    expected = np.zeros(SHAPE, bool)
    expected[:30, :30] = expected[25:, 60:] = True
    assert np.array_equal(plane(film, "checked"), expected)
    film.run("label", "area", "mask_area(mask)")
    assert film.value("SELECT area FROM frames WHERE frame = 1") == (discs(CENTRES[1:3]) > 0).sum()


def test_a_bad_area_or_column_is_refused_and_changes_nothing(film):
    Image.fromarray(discs([])).save(film.folder / "a__000001.png")
    film.run("label", "area", "mask_area(mask)")
    version = film.version()
    assert "beyond the frame" in film.refuse("correct", "mask", "a__000001.png", "--within=0,0,500,60")
    assert "'area'" in film.refuse("correct", "area", "a__000001.png", f"--within={AREA}")
    assert "'nothing'" in film.refuse("sql", "SELECT * FROM frames('nothing')")
    assert film.version() == version


def test_mask_within_keeps_whole_objects_as_scipy_counts_them(lake, on_the_path):
    random = np.random.default_rng(0)
    objects = ndimage.uniform_filter(random.random(SHAPE), 3) > 0.58
    area = ndimage.uniform_filter(random.random(SHAPE), 9) > 0.5
    lake.ingest_array("a", np.stack([objects + 2 * area] * 2).astype(np.uint8))
    for column, mask in [("mask", objects), ("area", area)]:
        Image.fromarray(mask).save(lake.folder / "a__000001.png")
        lake.run("import", column, "a__000001.png")
    labels, count = ndimage.label(objects, np.ones((3, 3)))
    kept = np.flatnonzero(ndimage.mean(area, labels, range(1, count + 1)) >= 0.5) + 1
    assert 10 < len(kept) < count - 10
    assert np.array_equal(plane(lake, "mask_within(mask, area)"), np.isin(labels, kept))


def test_corrected_boxes_survive_a_new_label(film):
    film.run("label", "boxes", "boxes_from_mask(mask, 'spot')")
    coco = {
        "images": [{"id": 1, "file_name": "a__000001.png", "width": 100, "height": 60}],
        "categories": [{"id": 1, "name": "arc"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [1, 2, 30, 20]}],
    }
    (film.folder / "fix.json").write_text(json.dumps(coco))
    film.run("correct", "boxes", "fix.json")
    film.run("label", "boxes", "boxes_from_mask(mask, 'other')")
    assert film.rows("SELECT frame, class, count(*) FROM detections GROUP BY 1, 2 ORDER BY 1") == [
        (0, "other", 4),
        (1, "arc", 1),
        (2, "other", 4),
    ]
    assert film.values("SELECT frame FROM frames('boxes') WHERE corrected AND mask_area(checked) = 6000") == [1]


@pytest.fixture
def campaigns(lake):
    """Campaign A has five videos that are alike, and B has two with larger fragments in dimmer light."""
    plume = ["--width=200", "--height=120", "--frames=12", "--fragments=25", "--speed-m-s=40"]
    for seed, name in enumerate(["a0", "a1", "a2", "a3", "a4", "b0", "b1"]):
        scene = ["--light=700", "--mean-diameter-mm=1.5"] if name.startswith("b") else []
        lake.run("simulate", f"{name}.cine", *plume, f"--seed={seed}", *scene)
        lake.run("ingest", f"{name}.cine", f"--campaign={name[0].upper()}")
        lake.run("import", "mask", f"{name}.masks.csv")
    return lake


def test_shift_tells_a_campaign_of_masks_that_differs(campaigns):
    campaigns.run("set", "--where=video IN ('a3', 'a4')", "campaign=same")
    rows = campaigns.sql("SELECT * FROM shift('mask', 'A')")
    moved = {(row["campaign"], row["statistic"]) for row in rows if row["moved"]}
    assert ("B", "level") in moved and all(campaign == "B" for campaign, _ in moved)
    (size,) = (row for row in rows if (row["campaign"], row["statistic"]) == ("B", "object_size"))
    assert size["value"] > 1.1 * size["reference_value"]


def test_to_annotate_gives_each_video_a_turn_and_goes_on_from_what_is_checked(campaigns):
    def picks():
        return campaigns.rows("SELECT video, frame FROM to_annotate ORDER BY priority")

    before = picks()
    assert len({video for video, _ in before[:7]}) == 7 and len(set(before)) == len(before)
    assert {video[0] for video, _ in before[:2]} == {"a", "b"}
    video, frame = before[0]
    Image.fromarray(np.zeros((120, 200), bool)).save(campaigns.folder / f"{video}__{frame:06}.png")
    campaigns.run("correct", "mask", f"{video}__{frame:06}.png", "--within=0,0,2,2")
    after = picks()
    assert before[0] not in after and video not in [own for own, _ in after[:6]]
