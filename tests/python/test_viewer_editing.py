"""Correcting labels in the viewer, and the way from there to a new model and new figures."""

import sys

import numpy as np
import pytest
from framelake import array, sql
from harness import wait_for
from pages import click_pixel, pointer_at, shown_frame
from scenes import bubbles
from scipy import ndimage
from selenium.webdriver import Keys
from skimage.draw import disk

SHAPE = (100, 200)
FRAME = 3
# These are the discs' rows and columns in FRAME. The threshold finds a ring, one blob for the pair, and no faint disc.
RING = (20, 30)
PLAIN = (20, 90)
PAIR = [(60, 40), (75, 40)]
FAINT = (60, 120)
RADIUS = 8


def circle(centre, radius=RADIUS):
    mask = np.zeros(SHAPE, bool)
    mask[disk(centre, radius, shape=SHAPE)] = True
    return mask


@pytest.fixture
def film(lake, on_the_path):
    frame = np.full(SHAPE, 3000)
    frame[circle(RING) & ~circle(RING, 3) | circle(PLAIN) | circle(PAIR[0]) | circle(PAIR[1])] = 500
    frame[circle(FAINT)] = 2200
    frames = np.stack([np.roll(frame, 6 * (number - FRAME), 1) for number in range(8)])
    lake.ingest_array("a", (frames + np.random.default_rng(0).integers(0, 30, frames.shape)).astype(np.uint16))
    lake.run("label", "mask", "threshold(image, 'below', 1500)")
    return lake


def edit(view, lake, **choices):
    page = view(lake, screen="frames", video="a", frame=FRAME, edit=1, **choices)
    wait_for(lambda: page.all("#checked-share"))
    return page


def use(page, tool, *places):
    page.click(f"#tool-{tool}")
    for row, column in places:
        click_pixel(page, column, row)


def drag(page, tool, start, end):
    page.click(f"#tool-{tool}")
    pointer_at(page, *start[::-1]).click_and_hold().perform()
    pointer_at(page, *end[::-1]).release().perform()
    page.settle()


def save(page, lake):
    version = lake.version()
    page.click("#save-draft")
    wait_for(lambda: page.text("#version") == f"Lake version {version + 1}" and not page.all("#unsaved"))
    page.settle()


def stored(lake, expression="mask"):
    return (
        array(
            sql(f"SELECT {expression} AS own FROM frames('mask') WHERE frame = {FRAME}", lake=str(lake.path))["own"][0]
        )
        > 0
    )


def objects(lake):
    return lake.rows(f"SELECT round(y), round(x) FROM regions WHERE frame = {FRAME} ORDER BY 1, 2")


def test_each_one_click_tool_gives_the_true_objects(view, film):
    page = edit(view, film)
    use(page, "add", FAINT)
    use(page, "fill", (RING[0] + 6, RING[1]))
    use(page, "delete", PLAIN)
    use(page, "split", (67, 25), (68, 55))
    save(page, film)
    assert np.array_equal(stored(film), circle(RING) | circle(PAIR[0]) | circle(PAIR[1]) | circle(FAINT))
    assert np.array(objects(film)) == pytest.approx(np.array([RING, PAIR[0], FAINT, PAIR[1]]), abs=1)
    assert film.values("SELECT frame FROM frames('mask') WHERE corrected") == [FRAME]
    assert stored(film, "checked")[circle(PLAIN)].all() and not stored(film, "checked")[:, 150:].any()

    use(page, "join", *PAIR)
    save(page, film)
    assert len(objects(film)) == 3
    page.press("#stage", Keys.CONTROL + "z")
    assert len(objects(film)) == 4
    page.click("#revert")
    assert film.value("SELECT count(checked) FROM frames('mask')") == 0


def test_the_brush_the_eraser_and_undo(view, film):
    before = stored(film)
    page = edit(view, film)
    page.fill("#brush-size", "5")
    drag(page, "brush", (90, 100), (90, 160))
    drag(page, "erase", (5, PLAIN[1]), (35, PLAIN[1]))
    use(page, "delete", (RING[0], RING[1] + 6))
    page.click("#undo-step")
    save(page, film)
    added = stored(film) & ~before
    assert added[88:93, 100:161].mean() > 0.95 and added.sum() < 6 * 66
    removed = before & ~stored(film)
    assert removed[circle(PLAIN)].sum() == removed.sum() == pytest.approx(5 * 15, abs=10)
    assert len(objects(film)) == 5


def test_all_of_it_works_from_the_keyboard(view, film):
    page = view(film, screen="frames", video="a", frame=FRAME)
    page.press("#stage", "c")
    wait_for(lambda: page.all("#checked-share"))
    page.type("b", Keys.ENTER, "w", "s")
    wait_for(lambda: page.text("#checked-share").startswith("100"))
    assert (50, 100) in objects(film) and stored(film, "checked").all()
    page.press("#stage", "g")
    assert shown_frame(page) == film.value("SELECT frame FROM to_annotate WHERE priority = 1") != FRAME


def test_a_drawing_survives_a_reload_and_a_refused_save(view, film):
    page = edit(view, film)
    use(page, "add", FAINT)
    use(page, "delete", PLAIN)
    page.reload()
    wait_for(lambda: page.texts("#unsaved a") == [f"a {FRAME}"])
    film.run("label", "mask", "mask_fill_holes(threshold(image, 'below', 2500))")
    version = film.version()
    page.click("#save-draft")
    wait_for(lambda: "changed meanwhile" in page.text("#notice"))
    assert film.version() == version and page.texts("#unsaved a") == [f"a {FRAME}"]
    page.settle()
    save(page, film)
    assert np.array_equal(stored(film), circle(RING) | circle(PAIR[0]) | circle(PAIR[1]) | circle(FAINT))


def test_two_tabs_edit_different_objects_of_one_frame(view, film):
    page = edit(view, film)
    use(page, "delete", PLAIN)
    pixels = np.flatnonzero(circle(FAINT)).tolist()
    change = {"replaced": [], "checked": [], "objects": [{"class": None, "spans": [[at, at + 1] for at in pixels]}]}
    other = {"version": film.version(), "column": "mask", "video": "a", "frame": FRAME}
    assert page.viewer.call("correct", **other, change={"mask": change})[0] == 200
    assert page.viewer.call("correct", **other, change={"mask": change | {"checked": [[0, 10**6]]}})[0] == 422
    save(page, film)
    assert stored(film)[circle(FAINT)].all() and not stored(film)[circle(PLAIN)].any()


def test_a_deleted_track_goes_from_every_frame_and_stays_gone(view, film):
    page = edit(view, film)
    use(page, "delete-track", PLAIN)
    wait_for(lambda: film.value("SELECT count(*) FROM frames('mask') WHERE corrected") == 8)
    film.run("label", "mask", "threshold(image, 'below', 2500)")
    assert film.values("SELECT count(*) FROM regions GROUP BY frame") == [3] * 8
    assert film.value("SELECT count(*) FROM regions WHERE y < 40") == 8


def test_boxes_are_drawn_moved_classed_and_deleted(view, film):
    film.run("label", "boxes", "boxes_from_mask(mask, 'spot')")
    query = f"SELECT class, box_x, box_y, box_width, box_height FROM detections WHERE frame = {FRAME} ORDER BY 2, 3"
    ring, _, plain = film.rows(query)
    page = edit(view, film, column="boxes")
    use(page, "delete", PAIR[0])
    drag(page, "move", PLAIN, (PLAIN[0] + 10, PLAIN[1] + 20))
    page.fill("#object-class", "<b>arc")
    use(page, "class", RING)
    drag(page, "box", (49.6, 109.6), (69.6, 129.6))
    save(page, film)
    moved = ("spot", plain[1] + 20, plain[2] + 10, *plain[3:])
    assert film.rows(query) == [("<b>arc", *ring[1:]), moved, ("<b>arc", 110, 50, 20, 20)]


def test_a_corrected_frame_gives_a_new_model_and_new_figures(view, lake):
    images, labels = bubbles(0)
    lake.ingest_array("a", images, "--mm-per-px=0.1", "--fps=1000")
    lake.run("label", "mask", "threshold(image, 'below', 900)")
    lake.run("set", "--video=a", "accept_shot=yes")
    lake.env["FRAMELAKE_THREADS"] = "1"
    page = view(lake, f"--python={sys.executable}", "--steps=160", screen="frames", video="a", frame=FRAME, edit=1)
    wait_for(lambda: page.all("#checked-share"))
    before = page.text("#shot-fragments")

    use(page, "delete", *objects(lake))
    page.fill("#brush-size", "13")
    numbers = np.unique(labels[FRAME])[1:]
    use(page, "brush", *np.round(ndimage.center_of_mass(labels[FRAME] > 0, labels[FRAME], numbers)))
    page.click("#check-all")
    save(page, lake)
    assert len(objects(lake)) == len(numbers)

    page.click("#finetune")
    wait_for(lambda: page.all("#task-progress"))
    wait_for(lambda: page.all("#relabel, #task-error"), 600)
    assert "tuned is better than builtin/fragments" in page.text("#task-outcome")
    page.click("#relabel")
    wait_for(lambda: "has the masks of tuned in 12 frames" in "".join(page.texts("#task-outcome")))
    count = lake.value("SELECT fragments FROM shots")
    wait_for(lambda: page.text("#shot-fragments") == f"{count} fragments" != before)
    assert count == pytest.approx(len(numbers), rel=0.3)
    assert ((labels > 0) & lake.masks("mask", "a")).sum() > 0.6 * lake.masks("mask", "a").sum()


def test_a_check_does_not_outlast_the_masks_that_were_checked(view, film):
    page = edit(view, film)
    page.click("#check-all")
    film.run("label", "mask", "threshold(image, 'below', 2500)")
    page.reload()
    wait_for(lambda: "check them again" in page.text("#notice"))
    assert not page.one("#save-draft").is_enabled()


def test_two_tabs_share_a_frames_drawing(view, film):
    page = edit(view, film)
    use(page, "delete", PLAIN)
    own = page.driver.current_window_handle
    wait_for(lambda: "tool=delete" in page.driver.current_url)
    address = page.driver.current_url
    page.driver.switch_to.new_window()
    page.driver.get(address)
    wait_for(lambda: page.all("#checked-share"))
    use(page, "delete", PAIR[0])
    page.driver.close()
    page.driver.switch_to.window(own)
    use(page, "fill", (RING[0], RING[1] + 6))
    save(page, film)
    assert np.array_equal(stored(film) > 0, circle(RING))
