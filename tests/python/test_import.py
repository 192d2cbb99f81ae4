"""Other people's labels land on the right frame, with their objects apart, or are refused."""

import cocos
import numpy as np
import pytest
from harness import noise
from PIL import Image

TWO_SPOTS = np.zeros((4, 6), bool)
TWO_SPOTS[0, :2] = TWO_SPOTS[3, 3:] = True
AREAS = "SELECT video, frame, area FROM regions('truth') ORDER BY 1, 2, 3"


@pytest.fixture
def shot(lake):
    lake.ingest_array("0441", noise((5, 4, 6)))
    return lake


def save(lake, name, pixels):
    (lake.folder / name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(lake.folder / name)


def test_labels_that_may_count_from_one_are_refused_whole(shot):
    for number in range(1, 6):
        save(shot, f"all/0441/{number:06}.png", TWO_SPOTS)
    save(shot, "some/0441/2.png", TWO_SPOTS)
    (shot.folder / "runs.csv").write_text("video,frame,rle\n" + "".join(f"0441,{n},0 1\n" for n in range(1, 6)))
    for arguments in [["all"], ["some"], ["runs.csv", "--dialect=rows"]]:
        assert "count from 1" in shot.refuse("import", "truth", *arguments)
    assert shot.version() == 1
    shot.run("import", "truth", "some/0441", "--names=frame")
    assert shot.rows(AREAS) == [("0441", 2, 2), ("0441", 2, 3)]


def test_a_mistyped_video_gets_a_suggestion_and_no_labels(shot):
    (shot.folder / "runs.csv").write_text("video,frame,rle\n0414,0,0 1\n0414,1,0 1\n")
    assert shot.refuse("import", "truth", "runs.csv", "--dialect=rows").count("Did you mean '0441'?") == 1
    assert shot.version() == 1


def test_a_mask_that_is_saved_unusually_keeps_its_objects_apart(shot):
    paint = np.zeros((4, 6, 4), np.uint8)
    paint[TWO_SPOTS, 3] = 255
    for frame, pixels in enumerate([np.uint16(TWO_SPOTS), np.uint16(TWO_SPOTS) * 255, paint]):
        save(shot, f"masks/0441__{frame:06}.png", pixels)
    shot.run("import", "truth", "masks")
    assert shot.rows(AREAS) == [("0441", frame, area) for frame in range(3) for area in (2, 3)]
    stray = np.uint8(TWO_SPOTS) * 255
    stray[0, 0] = 254
    save(shot, "stray/0441/000000.png", stray)
    assert "threshold it" in shot.refuse("import", "truth", "stray")
    paint[..., 3] = ~paint[..., 3]
    save(shot, "holes/0441/000000.png", paint)
    assert "either could be the mask" in shot.refuse("import", "truth", "holes")
    save(shot, "others/side/0441/000004.png", TWO_SPOTS)
    assert "side/0441" in shot.refuse("import", "truth", "others")


def test_a_table_that_went_through_a_spreadsheet(shot):
    """It has lost the name's zero, has a row twice, and is in UTF-16."""
    (shot.folder / "runs.csv").write_text("video\tframe\trle\n" + 2 * "441\t0.00E+00\t0 2 21 3\n", encoding="utf-16")
    shot.run("import", "truth", "runs.csv", "--dialect=rows")
    assert shot.rows(AREAS) == [("0441", 0, 2), ("0441", 0, 3)]


def test_a_crowd_is_no_object_in_a_mask_and_ids_may_have_a_point(shot):
    def square(left, crowd):
        outline = [left, 0, left + 2, 0, left + 2, 2, left, 2]
        return dict(image_id=1.0, category_id=1.0, segmentation=[outline], iscrowd=float(crowd))

    dataset = dict(
        images=[dict(id=1, file_name="0441/000000.png")],
        categories=[dict(id=1, name="shard")],
        annotations=[square(0, 0), square(3, 1)],
    )
    shot.run("import", "truth", cocos.save(shot, "a.json", dataset), "--masks")
    assert shot.rows(AREAS) == [("0441", 0, 4)]
