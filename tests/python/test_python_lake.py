"""`framelake.Lake`: what goes in from memory equals what the program stores from files."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from io import BytesIO

import duckdb
import framelake
import graphs
import h5py
import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest
from framelake import masks
from harness import PROJECT, noise, wait_for
from PIL import Image
from pytest import approx

FILM = noise((5, 12, 20))


@pytest.fixture
def filled(api):
    api.ingest(FILM, name="a", fps=1000, mm_per_px=0.5)
    return api


@pytest.mark.parametrize("shape", [(5, 12, 20), (3, 12, 20, 3), (12, 20), (12, 20, 3)])
@pytest.mark.parametrize("kind", ["u1", "<u2", ">u2", "i2", "i4", "u8", "f4", ">f8"])
def test_an_array_of_any_numeric_type_is_stored_as_it_is(api, shape, kind):
    film = (noise(shape, 7).astype(int) - 60 * ("i" in kind and shape[-1] != 3)).astype(kind)
    assert api.ingest(film, name="a") == ["a"]
    cells = api.sql("SELECT image FROM frames ORDER BY frame")["image"]
    assert np.array_equal(np.squeeze([framelake.array(cell) for cell in cells]), film)


def test_an_array_and_its_file_are_one_film(api, lake):
    film = noise((5, 12, 20), 16)
    lake.ingest_array("filed", film)
    with h5py.File(lake.folder / "a.h5", "w") as file:
        file["film"] = film
        assert api.ingest(file["film"], name="filed") == ["filed"]
    api.ingest(np.asfortranarray(film)[:, ::-1], name="flipped")
    assert lake.values("SELECT video FROM videos ORDER BY video") == ["filed", "flipped"]
    assert np.array_equal(lake.pictures("image", "flipped"), film[:, ::-1])
    assert api.ingest([lake.folder / "filed.tif"]) == api.ingest(lake.folder / "filed.tif") == ["filed"]


def test_an_iterator_is_stored_with_its_times_depth_and_scale(api, lake):
    times = [-0.002, -0.001, 0, 0.001, 0.003]
    api.ingest((frame for frame in FILM), name="--a b", times=times, bit_depth=12, mm_per_px=0.2, campaign="spring")
    assert lake.values("SELECT time_s FROM frames ORDER BY frame") == approx(times)
    assert lake.values("SELECT tick FROM frames ORDER BY frame") == [0, 1, 2, 3, 5]
    row = lake.rows("SELECT video, bit_depth, mm_per_px, campaign, round(fps) FROM videos")
    assert row == [("--a b", 12, 0.2, "spring", 1000)]


def failing_frames():
    yield from FILM
    raise OSError("the camera has gone")


@pytest.mark.parametrize(
    ("frames", "options", "error", "message"),
    [
        (failing_frames, {}, OSError, "the camera has gone"),
        (lambda: [FILM[0], FILM[1, :5]], {}, framelake.InputError, "frame 1 is"),
        (lambda: FILM / 7, {}, framelake.InputError, "step"),
        (lambda: FILM, dict(times=[0, 1]), framelake.InputError, "times"),
        (lambda: FILM, dict(times=range(9)), framelake.InputError, "times"),
        (lambda: FILM, dict(times=[0, 1, 1, 0, 2]), framelake.InputError, "time"),
        (lambda: FILM, dict(bit_depth=8), framelake.InputError, "does not fit 8 bits"),
        (lambda: np.zeros((2, 3, 8, 8), np.uint8), {}, framelake.InputError, "shape"),
        (lambda: np.ma.masked_greater(FILM, 9), {}, framelake.InputError, "masked"),
        (lambda: [], {}, framelake.InputError, "nothing"),
        (lambda: FILM, dict(fsp=3), framelake.InputError, "--fsp"),
    ],
)
def test_frames_that_are_refused_or_break_off_store_nothing(filled, lake, frames, options, error, message):
    with pytest.raises(error, match=message):
        filled.ingest(frames(), name="b", duplicates=True, **options)
    assert lake.version() == 1


def test_shot_data_comes_from_any_frame_of_data(filled, lake):
    filled.ingest(FILM + 1, name="0441")
    shots = pd.DataFrame({"video": ["a", "0441"], "Shatter angle (deg)": [15.125, np.nan], "gas": ['Ne, "pure"', "D2"]})
    filled.set(shots.iloc[[1, 0]])
    assert lake.rows("SELECT shatter_angle_deg, gas FROM videos ORDER BY video") == [
        (None, "D2"),
        (15.125, 'Ne, "pure"'),
    ]
    filled.set(pd.DataFrame({"mm_per_px": [0.125]}, pd.Index([441], name="shot")))
    filled.set(polars.DataFrame({"video": ["a"], "fps": [2000]}))
    filled.set(video="a", mm_per_px=None, roi="1,1,5,5")
    assert lake.rows("SELECT mm_per_px, fps FROM videos ORDER BY video") == [(0.125, None), (None, 2000)]
    with pytest.raises(framelake.NotFoundError):
        filled.set(where="video = 'b'", fps=5)


def test_values_of_pandas_are_stored_and_found_as_they_were_typed(api):
    for shot in [441, 442]:
        api.ingest(FILM + shot, name=str(shot))
    when = pd.Timestamp("2026-01-02 12:00")
    columns = dict(video=[441.0, 442.0], size=np.float32([12.7, np.nan]), at=[when, pd.NaT], gas=[1, "n/a"])
    api.set(pd.DataFrame(columns).set_index("video"))
    api.set(video="442", size=pd.NA, gas=np.nan)
    for moment in [when, when.to_datetime64().astype("datetime64[ns]")]:
        query = "SELECT video FROM videos WHERE size = $size AND size > 2 AND at = $at AND gas = 1"
        assert api.sql(query, size=np.float32(12.7), at=moment).to_pylist() == [{"video": "441"}]
    api.import_masks("m", "441", pd.Series({4: FILM[0] > 99, 0: FILM[0] < 0}))
    assert np.array_equal(api.video("441", "m")[4], FILM[0] > 99)


def test_a_model_is_added_and_labels(filled, lake):
    added = filled.add_model("bright", graphs.save(lake.folder, graphs.brighter_than(0.5)), min_area=2)
    assert added.version == 1 and added.card["min_area"] == 2
    again = filled.add_model("bright", lake.folder / "model.onnx", scale=dict(method="range", low=0, high=4095))
    assert again.version == 2
    assert filled.label("mask", "segment('bright', image)")["frames_computed"] == 5
    assert np.array_equal(lake.masks("mask", "a"), FILM > 2047.5)
    assert filled.label("mask", "segment('bright', image)", where="video = 'a'")["frames_reused"] == 5


def test_masks_are_imported_from_arrays(filled, lake):
    numbers = noise(FILM.shape, 2)
    assert filled.import_masks("plain", "a", numbers > 1) == 5
    filled.import_masks("objects", "a", {np.int64(3): numbers[3] * 7.0, 4: 0 * numbers[4]}, numbers="instance")
    filled.import_masks("kinds", "a", iter(numbers), numbers="class")
    assert np.array_equal(lake.masks("plain", "a"), numbers > 1)
    assert np.array_equal(lake.pictures("objects", "a", "--instances"), [numbers[3] * 7, 0 * numbers[4]])
    assert np.array_equal(lake.pictures("kinds", "a", "--classes"), numbers)
    filled.label("mask", "threshold(image, 'above', 2000)")
    filled.import_masks("mask", "a", {1: numbers[0] > 1}, correct=True)
    assert np.array_equal(lake.masks("mask", "a")[:2], [FILM[0] > 2000, numbers[0] > 1])

    version = lake.version()
    for given, message in [
        (numbers, "numbers='instance'"),
        (numbers / 4, "threshold"),
        (numbers[:3] > 1, "has 5 frames"),
        ({5: numbers[0] > 1}, "frame 5"),
        ({0: numbers[0].T > 1}, "12x20"),
    ]:
        with pytest.raises(framelake.InputError, match=message):
            filled.import_masks("other", "a", given)
    assert lake.version() == version


@pytest.mark.parametrize("seed", range(20))
def test_masks_encode_and_decode_as_a_loop_over_their_runs_does(seed):
    random = np.random.default_rng(seed)
    shape = random.integers(1, 9, 2)
    layers = random.integers(0, random.integers(1, 5), (2, *shape)) * (random.random((2, *shape)) < random.random() * 2)
    cells = [masks.encode(layer, "instance")[0] for layer in layers]
    assert np.array_equal([framelake.array(cell, "instance") for cell in cells], layers)
    both = cells[0].as_py() | {"parts": [part for cell in cells for part in cell.as_py()["parts"]]}
    wanted = np.zeros(shape.prod(), int)
    for part in both["parts"]:
        wanted[np.repeat(np.arange(len(part["counts"])) % 2 == 1, part["counts"])] = part["instance"] or 0
    for cell in both, pa.scalar(both, masks.MASK), pa.array([both], masks.MASK).to_pandas()[0]:
        assert np.array_equal(framelake.array(cell, "instance").ravel(), wanted)
        assert np.array_equal(framelake.array(cell).ravel(), wanted > 0)


def test_parameters_stay_values(filled):
    text = "x'); DROP TABLE frames; -- $frames \\"
    row = filled.sql(
        "SELECT $text AS a, $n + 1 AS b, $none AS c, '$text' AS d", text=text, n=np.float32(-2.5), none=None
    )
    assert row.to_pylist() == [dict(a=text, b=-1.5, c=None, d="$text")]
    query = "SELECT frame FROM frames WHERE frame IN ($frames) AND video = $video ORDER BY frame"
    assert filled.sql(query, frames=np.array([4, 1]), video="a")["frame"].to_pylist() == [1, 4]
    assert filled.sql(query, frames=[], video="a").num_rows == 0
    with pytest.raises(framelake.QueryError, match=r"\$video has no value"):
        filled.sql(query, frames=[1])
    with pytest.raises(framelake.QueryError, match="join a Parquet file"):
        filled.sql(query, frames=range(10**5), video="a")


def children():
    return [pid for task in os.listdir("/proc/self/task") for pid in read_children(task)]


def read_children(task):
    with contextlib.suppress(OSError), open(f"/proc/self/task/{task}/children") as file:
        return file.read().split()
    return []


def test_batches_stream_and_a_late_failure_is_raised(filled):
    before = children()
    endless = filled.batches("SELECT value FROM generate_series(1, 1000000000000)")
    assert endless.read_next_batch()["value"][0].as_py() == 1
    del endless
    assert children() == before
    numbers = filled.batches("SELECT value FROM generate_series(1, 100000)")  # noqa: F841
    assert duckdb.sql("SELECT sum(value) FROM numbers").fetchall() == [(5000050000,)]
    with pytest.raises(framelake.QueryError, match="zero"):
        filled.sql("SELECT 1 / (value - 90000) FROM generate_series(1, 100000)")


def test_errors_have_types(filled, lake):
    with pytest.raises(framelake.QueryError, match="vidoe"):
        filled.sql("SELECT vidoe FROM videos")
    with pytest.raises(framelake.InputError, match=r"lost\.cine"):
        filled.ingest(lake.folder / "lost.cine")
    with pytest.raises(framelake.DeviceError):
        framelake.Lake(lake.path, device="cuda").label("mask", "segment('builtin/fragments', image)")
    with pytest.raises(framelake.Error, match="--at"):
        framelake.Lake(lake.path, at=1).set(video="a", fps=3)


def test_a_warning_points_at_the_users_line(filled):
    filled.label("mask", "threshold(image, 'above', 4000)")
    filled.ingest(FILM + 1, name="b")
    with pytest.warns(UserWarning, match="mask") as caught:
        filled.sql("SELECT count(*) FROM tracks")
    assert caught[0].filename == __file__


def test_a_picture_shows_the_mask(filled):
    filled.import_masks("mask", "a", {2: np.pad(np.ones((4, 4), bool), [(4, 4), (8, 8)])})
    picture = np.array(Image.open(BytesIO(filled.picture("a", 2)._repr_png_()))).astype(int)
    is_green = picture[..., 1] > picture[..., 0]
    assert picture.shape == (12, 20, 3) and is_green[4:8, 8:12].any() and not is_green[:3].any()
    with pytest.raises(framelake.NotFoundError), pytest.warns(UserWarning):
        filled.picture("a", 1)


def test_the_viewer_runs_until_it_is_closed(filled):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with filled.view(open_browser=False) as viewer:
        assert opener.open(viewer.url).status == 200 and viewer.url in viewer._repr_html_()
    with pytest.raises(urllib.error.URLError):
        opener.open(viewer.url)


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_long_work_shows_progress_and_ends_with_python(api, lake, sent):
    api.ingest(noise((600, 256, 256)), name="a")
    api.add_model("slow", graphs.save(lake.folder, graphs.slow(40)))
    code = f"""import framelake; framelake.Lake({json.dumps(str(lake.path))}).label("m", "segment('slow', image)")"""
    with subprocess.Popen([sys.executable, "-c", code], cwd=PROJECT / "python", stderr=subprocess.PIPE) as python:
        said = b""
        while b"/600" not in said:
            said += os.read(python.stderr.fileno(), 1000) or pytest.fail(said.decode())
        with open(f"/proc/{python.pid}/task/{python.pid}/children") as file:
            (program,) = file.read().split()
        python.send_signal(sent)
        assert (b"KeyboardInterrupt" in python.communicate()[1]) == (sent == signal.SIGINT)
    wait_for(lambda: not os.path.exists(f"/proc/{program}/exe"))
    assert lake.value("SELECT count(*) FROM runs") == 0
