"""The user's judgement of what to measure, and the results that are kept between queries."""

import re
import shutil

import numpy as np
import pytest
from harness import Lake
from PIL import Image
from pytest import approx
from skimage.draw import disk
from skimage.measure import label, regionprops

FRAMES, HEIGHT, WIDTH = 12, 96, 240
# Each disc's row, first column, pixels a frame and radius.
DISCS = [(14, 12, 18, 5), (46, 16, 17, 8), (80, 10, 19, 4)]
DARK = "threshold(image, 'below', 100)"
COUNTS = "used_frames, unlabelled_frames, excluded_frames, outside_window_frames, corrected_frames"


def draw(discs):
    masks = np.zeros((FRAMES, HEIGHT, WIDTH), bool)
    for frame, mask in enumerate(masks):
        for row, column, step, radius in discs:
            mask[disk((row, column + step * frame), radius)] = True
    return masks


MASKS = draw(DISCS)


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("template"))
    for name, masks in [("a", MASKS), ("b", draw(DISCS[:2]))]:
        lake.ingest_array(name, np.where(masks, 20, 200).astype(np.uint8), "--fps", 1000, "--mm-per-px", 0.5)
    lake.run("label", "mask", DARK)
    return lake.path


@pytest.fixture
def lake(lake, template):
    shutil.copytree(template, lake.path)
    return lake


def pngs(lake, folder, **videos):
    for video, masks in videos.items():
        (lake.folder / folder / video).mkdir(parents=True)
        for frame, mask in masks.items():
            Image.fromarray(mask.astype(np.uint8) * 255).save(lake.folder / folder / video / f"{frame:06}.png")
    return folder


def shot(lake, columns, video="a", table="shots"):
    (row,) = lake.rows(f"SELECT {columns} FROM {table} WHERE video = '{video}'")
    return row


def areas(lake, expression="mask_area(mask)", video="a"):
    return lake.values(f"SELECT {expression} FROM frames WHERE video = '{video}' ORDER BY frame")


def results(lake, where="true"):
    tables = {"shots": "video", "tracks": "video, track", "sightings": "video, frame, region"}
    return [lake.sql(f"SELECT * FROM {table} WHERE {where} ORDER BY {order}") for table, order in tables.items()]


def tracked(lake, query="SELECT * FROM shots"):
    log = lake.run("sql", query, env={"FRAMELAKE_LOG": "framelake=debug"}).stderr
    return sorted(re.findall(r"tracked '(.*)'", log))


def test_the_edge_of_a_region_of_interest_is_the_border(lake):
    # It cuts the first disc lengthways, and leaves out the last.
    left, top, width, height = 30, 13, 160, 50
    lake.run("set", "--video", "a", f"roi={left},{top},{width},{height}")
    view, expected = MASKS[:, top : top + height, left : left + width], []
    for frame, mask in enumerate(view):
        for region in regionprops(label(mask, connectivity=2)):
            (y, x), (y0, x0, y1, x1) = region.centroid, region.bbox
            cut = 0 in (y0, x0) or y1 == height or x1 == width
            expected.append((frame, region.area, x + left, y + top, cut))
    found = lake.rows("SELECT frame, area, x, y, touches_border FROM sightings WHERE video = 'a' ORDER BY 1, 2")
    assert np.array(found) == approx(np.array(sorted(expected)))
    assert shot(lake, "fragments, outside_roi_share") == approx((2, 1 - view.sum() / MASKS.sum()))
    assert shot(lake, "fragments, outside_roi_share", "b") == (2, 0)

    cut, whole = lake.sql("SELECT * FROM fragments WHERE video = 'a' ORDER BY mean_y")
    assert (cut["size_from"], cut["clean_sightings"], whole["size_from"]) == ("border", 0, "clean")
    assert whole["diameter_px"] == approx(np.sqrt(4 * draw(DISCS[1:2])[0].sum() / np.pi))
    assert whole["speed_m_s"] == approx(17 * 0.5)
    assert not cut["starts_mid_view"] and not whole["starts_mid_view"]
    assert areas(lake) == list(MASKS.sum((1, 2)))


def test_a_window_and_excluded_frames_leave_out_frames_but_not_time(lake):
    before = results(lake)
    lake.run("set", "--video", "a", "window_start=2", "window_end=10", "exclude_frames=0, 4-5, 5, 8")
    assert lake.values("SELECT DISTINCT frame FROM sightings WHERE video = 'a' ORDER BY 1") == [2, 3, 6, 7, 9, 10]
    assert shot(lake, f"complete, {COUNTS}") == (True, 6, 0, 3, 3, 0)
    query = (
        "SELECT speed_m_s, first_time_s, last_frame, starts_mid_view FROM fragments WHERE video = 'a' ORDER BY mean_y"
    )
    assert lake.rows(query) == [approx((step * 0.5, 0.002, 10, False)) for _, _, step, _ in DISCS]
    lake.run("set", "--video", "a", "window_start=", "window_end=", "exclude_frames=")
    assert results(lake) == before


def test_a_video_with_no_frame_left_claims_no_figures(lake):
    lake.run("set", "--video", "a", f"exclude_frames=0-{FRAMES - 1}")
    assert shot(lake, "used_frames, excluded_frames, d50_mm, mean_speed_m_s") == (0, FRAMES, None, None)


def test_an_impossible_judgement_is_refused(lake):
    version = lake.version()
    for settings, cause in [
        (["roi=0,0,241,96"], "240x96"),
        (["roi=10,10,0,5"], "empty"),
        (["roi=1,2,3"], "x,y,width,height"),
        (["roi=-1,0,5,5"], "x,y,width,height"),
        (["window_start=-1"], "0 to 11"),
        (["window_end=12"], "0 to 11"),
        (["window_start=1.5"], "not a frame"),
        (["window_start=5", "window_end=4"], "after"),
        (["exclude_frames=7-3"], "'7-3'"),
        (["exclude_frames=3,12"], "0 to 11"),
    ]:
        assert cause in lake.refuse("set", "--video", "a", *settings)
    assert lake.version() == version


def test_a_correction_shows_everywhere_until_it_is_undone(lake):
    before, expected = results(lake), MASKS.copy()
    expected[3], expected[7] = draw(DISCS[1:])[3], False
    lake.run("correct", "mask", pngs(lake, "first", a={3: expected[3]}))
    lake.run("correct", "mask", pngs(lake, "second", a={7: expected[7]}, b={0: MASKS[0]}))
    assert areas(lake) == list(expected.sum((1, 2)))
    assert np.array_equal(lake.masks("mask", "a"), expected)
    for table in ["regions", "sightings"]:
        assert lake.value(f"SELECT sum(area) FROM {table} WHERE video = 'a'") == expected.sum()
    assert shot(lake, f"fragments, {COUNTS}") == (3, FRAMES, 0, 0, 0, 2)
    lake.run("export", "mask", "out.csv", "--format", "rle-csv")
    lake.run("import", "copy", "out.csv")
    assert areas(lake, "mask_area(copy)") == list(expected.sum((1, 2)))

    assert "1 corrections removed" in lake.run("correct", "mask", "--undo", "--where", "video = 'b'").stdout
    assert lake.values("SELECT corrected_frames FROM shots ORDER BY video") == [2, 0]
    assert "2 corrections removed" in lake.run("correct", "mask", "--undo").stdout
    assert results(lake) == before


def test_a_correction_outdates_the_columns_made_from_the_mask(lake):
    lake.run("label", "pixels", "mask_area(mask)")
    lake.run("label", "filled", "mask_fill_holes(mask)")
    expected = MASKS.sum((1, 2))
    for change, area in [([pngs(lake, "fixed", a={3: ~MASKS[3]})], (~MASKS[3]).sum()), (["--undo"], expected[3])]:
        notes = lake.run("correct", "mask", *change).stderr
        assert "'pixels' is outdated" in notes and "'filled' is outdated" in notes
        assert re.search(r"pixels .* outdated", lake.run("status").stdout)
        lake.run("label", "pixels", "mask_area(mask)")
        assert lake.last_run() == (FRAMES, FRAMES, 0)
        assert areas(lake, "pixels") == [*expected[:3], area, *expected[4:]]
        lake.run("label", "filled", "mask_fill_holes(mask)")
        assert "outdated" not in lake.run("status").stdout


def test_a_wrong_correction_is_refused(lake):
    lake.run("label", "pixels", "mask_area(mask)")
    version, good = lake.version(), pngs(lake, "good", a={3: MASKS[0]})
    assert "240x96" in lake.refuse("correct", "mask", pngs(lake, "small", a={3: MASKS[0, :9]}))
    assert "000012.png" in lake.refuse("correct", "mask", pngs(lake, "late", a={12: MASKS[0]}))
    assert "pixels" in lake.refuse("correct", "pixels", good)
    assert "absent" in lake.refuse("correct", "absent", good)
    assert "absent" in lake.refuse("correct", "absent", "--undo")
    assert lake.version() == version


def test_judgement_needs_no_labelling_and_outlasts_it(lake):
    lake.run("set", "--video", "a", "roi=0,0,240,64", "window_start=1", "exclude_frames=5")
    lake.run("correct", "mask", pngs(lake, "fixed", a={3: draw(DISCS[:1])[3]}))
    judged = results(lake)
    assert shot(lake, f"fragments, {COUNTS}") == (2, FRAMES - 2, 0, 1, 1, 1)
    assert "outdated" not in lake.run("status").stdout
    lake.run("label", "mask", DARK)
    assert lake.value("SELECT sum(frames_computed) FROM runs") == 2 * FRAMES

    lake.run("label", "mask", "threshold(image, 'below', 0)")
    assert areas(lake) == [0, 0, 0, draw(DISCS[:1])[3].sum(), *[0] * 8]
    lake.run("label", "mask", "mask_fill_holes(threshold(image, 'below', 150))")
    assert results(lake) == judged


@pytest.mark.parametrize("remedy", ["exclude", "window", "correct"])
def test_a_partly_labelled_video_never_passes_for_a_whole_one(lake, remedy):
    lake.run("import", "part", pngs(lake, "part", a=dict(enumerate(MASKS[:10])), b=dict(enumerate(MASKS))))
    (row,) = lake.sql("SELECT * FROM shots('part') WHERE video = 'a'")
    assert (row["complete"], row["used_frames"], row["unlabelled_frames"]) == (False, 10, 2)
    figures = [
        name for name in row if re.search(r"^fragments$|_mm3?$|_m_s$|_deg$|d50_px|_px_frame|^parks|^pellet", name)
    ]
    assert len(figures) > 25 and all(row[name] is None for name in figures)
    query = "SELECT DISTINCT video, complete FROM fragments('part') ORDER BY video"
    assert lake.rows(query) == [("a", False), ("b", True)]
    assert "lacks frames of the video 'a'" in lake.run("sql", query).stderr

    def mend(frame):
        if remedy == "correct":
            lake.run("correct", "part", pngs(lake, f"fixed{frame}", a={frame: MASKS[frame]}))
        else:
            setting = f"exclude_frames={frame}-11" if remedy == "exclude" else f"window_end={frame - 1}"
            lake.run("set", "--video", "a", setting)

    mend(11)
    assert shot(lake, "complete, unlabelled_frames", table="shots('part')") == (False, 1)
    mend(10)
    assert shot(lake, "complete, unlabelled_frames, fragments", table="shots('part')") == (True, 0, 3)
    assert "incomplete" not in lake.run("sql", query).stderr


def test_a_video_without_masks_is_not_one_without_fragments(lake):
    lake.run("label", "some", DARK, "--where", "video = 'b'")
    query = "SELECT complete, fragments, volume_mm3 > 0, unlabelled_frames FROM shots('some') ORDER BY video"
    assert lake.rows(query) == [(False, None, None, FRAMES), (True, 2, True, 0)]
    assert "'a'" in lake.run("sql", "SELECT count(*) FROM fragments('some')").stderr


def test_only_a_change_that_matters_tracks_again_and_only_its_video(lake):
    assert tracked(lake, "SELECT * FROM fragments WHERE video = 'b'") == ["b"]
    assert tracked(lake) == ["a"]
    assert tracked(lake, "SELECT * FROM shots, tracks, sightings LIMIT 1") == []
    lake.run("set", "--where", "true", "mm_per_px=0.1", "pellet_diameter_mm=4", "pellet_length_mm=6", "gas=Ne")
    assert tracked(lake) == []
    for setting in ["roi=0,0,200,96", "window_start=1", "window_end=10", "exclude_frames=4", "fps=2000"]:
        lake.run("set", "--video", "a", setting)
        assert tracked(lake) == ["a"], setting
    lake.run("correct", "mask", pngs(lake, "fixed", b={3: MASKS[3]}))
    assert tracked(lake) == ["b"]
    lake.run("label", "mask", "threshold(image, 'below', 0)")
    assert tracked(lake) == ["a", "b"]
    assert lake.values("SELECT fragments FROM shots") == [0, 0]


@pytest.mark.parametrize("table", ["shots", "tracks", "sightings"])
def test_a_condition_on_the_video_spares_the_others(lake, table):
    assert tracked(lake, f"SELECT * FROM {table} WHERE video = 'a'") == ["a"]


def test_a_condition_on_the_video_spares_partly_labelled_others(lake):
    lake.run("import", "part", pngs(lake, "part", a=dict(enumerate(MASKS[:10])), b=dict(enumerate(MASKS))))
    assert tracked(lake, "SELECT * FROM fragments('part') WHERE video = 'b'") == ["b"]


@pytest.mark.parametrize("harm", ["flipped", "cut", "empty", "deleted", "unwritable"])
def test_results_do_not_depend_on_the_cache(lake, harm):
    before, cache = results(lake), lake.path / "cache"
    files = [file for file in cache.rglob("*") if file.is_file()]
    assert files
    for file in files:
        body = file.read_bytes()
        flipped = body[:100] + bytes([body[100] ^ 1]) + body[101:]
        file.unlink()
        if harm in ["flipped", "cut", "empty"]:
            file.write_bytes({"flipped": flipped, "cut": body[:-9], "empty": b""}[harm])
    if harm == "unwritable":
        shutil.rmtree(cache)
        cache.write_text("")
    assert results(lake) == before
