"""Old labels: importing circles, and growing masks from them."""

import math

import numpy as np
import pytest
from harness import Lake
from pytest import approx
from skimage.draw import disk

HEADER = "video,frame,id,x_mm,y_mm,diameter_mm"
CLEAN = f"{HEADER}\n0441,0,7,1.25,0.75,2.5\n0441,0,8,10,9.5,0.5\n0441,2,,,,\n"
STORED = [
    [dict(id=7, x=2.0, y=18.0, diameter=5.0), dict(id=8, x=19.5, y=0.5, diameter=1.0)],
    None,
    [],
]


@pytest.fixture
def film(lake):
    lake.ingest_array("0441", np.zeros((3, 20, 30), np.uint16), "--mm-per-px", 0.5)
    return lake


def arguments(lake, text, *options, name="old.csv"):
    (lake.folder / name).write_text(text)
    return "import", "circles", name, "--format", "circles", *options


def stored(lake):
    return lake.values("SELECT circles FROM frames ORDER BY video, frame")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        "Fragments, second pass\n\n" + CLEAN.replace("0441,2", ",,,,,\n0441,2"),
        CLEAN.replace(HEADER, "Shot No, Frame, Fragment ID, X (mm), Y [mm], Diameter (mm)"),
    ],
)
def test_millimetres_from_the_bottom_become_pixels_from_the_top(film, text):
    assert "circles imported for 2 frames" in film.run(*arguments(film, text)).stdout
    assert stored(film) == STORED


def test_a_later_calibration_does_not_move_them_and_the_old_conventions_can_be_given(film):
    film.run(*arguments(film, CLEAN))
    film.run("set", "--video=0441", "mm_per_px=3")
    assert stored(film) == STORED
    film.run(*arguments(film, f"{HEADER}\n0441,2,1,1,1,1\n", "--mm-per-px", 0.25, "--first-frame", 1))
    assert stored(film) == [STORED[0], [dict(id=1, x=3.5, y=15.5, diameter=4.0)], []]


def test_a_folder_of_tables_named_by_their_videos(film):
    film.ingest_array("b", np.zeros((2, 20, 30), np.uint16), "--mm-per-px", 1)
    (film.folder / "old").mkdir()
    (film.folder / "old/0441.csv").write_text("frame,x,y,diameter\n1,1,1,1\n")
    (film.folder / "old/b.CSV").write_text("frame,x,y,diameter\n0,1,1,1\n")
    film.run("import", "circles", "old", "--format", "circles")
    query = "SELECT video, frame, circles[1]['x'] FROM frames WHERE circles IS NOT NULL ORDER BY 1"
    assert film.rows(query) == [("0441", 1, 1.5), ("b", 0, 0.5)]
    (film.folder / "old/copy.csv").write_text(f"{HEADER}\nb,0,1,2,2,2\n")
    assert "also has frame 0 of 'b'" in film.refuse("import", "circles", "old", "--format", "circles")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "\n0441,1,1,16,1,1\n", "line 6: a circle of 1 mm at 16, 1 mm does not fit frames of 15.00 x 10.00 mm"),
        (CLEAN + "0441,1,1,1,-2,1\n", "check the scale"),
        (CLEAN + "0441,1,1,1,1,0\n", "line 5: the diameter must be above 0"),
        (CLEAN + "0441,1,1,1,nan,1\n", "'nan' is not a number"),
        (CLEAN + "0441,1,1,1,,1\n", "all of x, y and diameter"),
        (CLEAN + "0441,1,1,1,5,1,5,1,5\n", "it has 9 cells"),
        (CLEAN + ",1,1,1,1,1\n", "names no video"),
        (CLEAN + '0441,1,1,"1,250",1,1\n', "thousands or for decimals"),
        (CLEAN.replace("_mm", "_px"), "it needs the columns frame, x_mm"),
        (CLEAN.replace("diameter", "radius"), "it needs the columns frame, x_mm"),
        (CLEAN + "0441,3,1,1,1,1\n", "line 5: the video '0441' has the frames 0 to 2, and no frame 3. If the table"),
        (CLEAN + "0441,0,7,1,1,1\n", "line 5: its id is in this frame of '0441' already"),
        (CLEAN.replace("id,x", "x_mm,x"), "two columns are called 'xmm'"),
        (CLEAN.replace("video", "run"), "no column called video or shot, and the lake has no video 'old'"),
        (HEADER, "holds no circles"),
    ],
)
def test_a_bad_table_is_refused_whole(film, text, cause):
    message = film.refuse(*arguments(film, text))
    assert "old.csv" in message and cause in message
    assert film.version() == 1


def test_no_scale_is_never_taken_for_one(lake):
    lake.ingest_array("0441", np.zeros((3, 20, 30), np.uint16))
    assert "'0441' has no scale" in lake.refuse(*arguments(lake, CLEAN))


def test_rows_of_other_videos_are_reported_and_the_rest_imported(film):
    assert "line 5: the lake has no video 'x'" in film.refuse(*arguments(film, CLEAN + "x,0,1,1,1,1\n"))
    assert stored(film) == STORED


def test_circles_and_masks_do_not_share_a_column(film):
    film.run(*arguments(film, CLEAN))
    (film.folder / "masks.csv").write_text("video,frame,dialect,rle\n0441,0,rows,1 2\n")
    assert "has the type circles, but these files give mask" in film.refuse("import", "circles", "masks.csv")
    film.run("import", "mask", "masks.csv")
    assert "has the type mask" in film.refuse("correct", "mask", "old.csv", "--format", "circles")
    assert "must be circles, but is a mask" in film.refuse("sql", "SELECT mask_from_circles(image, mask) FROM frames")
    assert "'contrast' or 'published'" in film.refuse(
        "sql", "SELECT mask_from_circles(image, circles, 'x') FROM frames"
    )
    areas = film.values("SELECT mask_area(mask_from_circles(image, circles)) FROM frames ORDER BY frame")
    assert areas[1:] == [None, 0]


def field_of_view(image, x, y, diameter, reach=(3, 3, 3, 3)):
    """The paper's Fig. 3, with the reaches to the left, right, top and bottom in tenths of the diameter."""
    places = [x - reach[0] / 10 * diameter, x + reach[1] / 10 * diameter]
    places += [y - reach[2] / 10 * diameter, y + reach[3] / 10 * diameter]
    sizes = np.repeat(image.shape[::-1], 2)
    left, right, top, bottom = np.clip([math.floor(place + 0.5) for place in places], 0, sizes - 1)
    field = np.s_[top : bottom + 1, left : right + 1]
    marked = image[field] <= image[field].mean()
    sides = [marked[:, 0], marked[:, -1], marked[0], marked[-1]]
    wider = tuple(tenths + 2 * (side.sum() >= 3) for tenths, side in zip(reach, sides, strict=True))
    if wider != reach and max(wider) <= 10:
        return field_of_view(image, x, y, diameter, wider)
    mask = np.zeros(image.shape, bool)
    mask[field] = marked
    return mask


@pytest.fixture(scope="module")
def shots(tmp_path_factory):
    """Fragments that are lit from the front, and so are brighter than the structure that many of them cross."""
    lake = Lake(tmp_path_factory.mktemp("shots"))
    for seed in [1, 2, 3]:
        plume = ["--frames=20", "--fragments=150", "--angle-deg=-20", "--speed-m-s=300", f"--seed={seed}"]
        lake.run("simulate", f"{seed}.cine", *plume, "--structure", "--front-light=0.35")
        lake.run("ingest", f"{seed}.cine", "--mm-per-px", 0.1)
        lake.run("import", "truth", f"{seed}.masks.csv")
        lake.run("import", "circles", f"{seed}.circles.csv", "--format", "circles")
    lake.run("label", "published", "mask_from_circles(image, circles, 'published')")
    lake.run("label", "grown", "mask_from_circles(image, circles)")
    return lake


def test_the_simulators_circles_are_its_regions(shots):
    circles = "SELECT c['x'], c['y'], c['diameter'] FROM (SELECT video, frame, unnest(circles) AS c FROM frames)"
    regions = "SELECT x, y, equivalent_diameter FROM regions('truth') ORDER BY video, frame, region"
    assert np.array(shots.rows(circles + " ORDER BY video, frame, c['id']")) == approx(np.array(shots.rows(regions)))


def test_the_published_method_equals_the_paper(shots):
    frames = shots.values("SELECT circles FROM frames WHERE video = '1' ORDER BY frame")
    images, masks = shots.pictures("image", "1", "--where=video = '1'"), shots.masks("published", "1")
    for image, mask, circles in list(zip(images, masks, frames, strict=True))[2::5]:
        expected = [field_of_view(image, circle["x"], circle["y"], circle["diameter"]) for circle in circles]
        assert np.array_equal(mask, np.any(expected, axis=0)) and mask.any()


def test_the_published_method_inverts_on_the_structure_and_the_default_does_not(shots):
    truth, published, grown = (
        np.concatenate([shots.pictures(column, video, f"--where=video = '{video}'") > 0 for video in "123"])
        for column in ["truth", "published", "grown"]
    )
    dark = np.zeros(truth.shape[1:], bool)
    dark[round(0.7 * 608) :, round(0.72 * 1280) :] = True
    assert (truth & dark).sum() > 50_000

    def iou(found, where):
        return (found & truth & where).sum() / ((found | truth) & where).sum()

    figures = {
        "published": [iou(published, ~dark), iou(published, dark)],
        "default": [iou(grown, ~dark), iou(grown, dark)],
        "outside the fragments": (published & dark & ~truth).sum() / (published & dark).sum(),
    }
    print(figures)
    assert figures["published"][0] > 0.8 and figures["published"][1] < 0.25
    assert figures["outside the fragments"] > 0.7
    assert min(figures["default"]) >= 0.85


@pytest.mark.parametrize(("left", "right"), [(200, 200), (20, 20), (200, 20), (20, 200)])
def test_a_grey_disc_is_found_on_any_background_and_its_neighbour_is_left(lake, left, right):
    image = np.full((2, 60, 80, 3), left, np.uint8)
    image[:, :, 43:] = right
    expected = np.zeros((60, 80), bool)
    expected[disk((30, 40), 10)] = True
    image[:, expected] = image[:, 14:18, 24:28] = 100
    lake.ingest_array("a", image, "--mm-per-px", 1)
    lake.run(*arguments(lake, f"{HEADER}\na,0,1,40.5,29.5,20\n"))
    lake.run("label", "mask", "mask_from_circles(image, circles)")
    assert np.array_equal(lake.masks("mask", "a"), [expected])


def test_a_ring_is_found_from_its_empty_middle_and_noise_alone_is_not(lake):
    ring = np.zeros((60, 120), bool)
    ring[disk((30, 30), 12)] = True
    ring[disk((30, 30), 8)] = False
    lake.ingest_array(
        "a", np.random.default_rng(0).normal(np.where(ring, 500, 2000), 20, (2, 60, 120)).astype(np.uint16)
    )
    lake.run(*arguments(lake, f"{HEADER}\na,0,1,30.5,29.5,24\na,0,2,90,30,20\n", "--mm-per-px", 1))
    lake.run("label", "mask", "mask_from_circles(image, circles)")
    assert np.array_equal(lake.masks("mask", "a"), [ring])
