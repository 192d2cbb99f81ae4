"""Films as NumPy, cameras that split their recordings, and infrared software save them."""

import subprocess

import numpy as np
import pytest
import tifffile
from harness import noise
from pytest import approx

FILM = noise((6, 10, 14), 16)


def write(path, frames):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, frames)
    else:
        tifffile.imwrite(path, frames, photometric="minisblack", ome=False)


@pytest.mark.parametrize("suffix", ["npy", "tif"])
@pytest.mark.parametrize("kind", ["<u2", ">u2", "<u4", "<i4", "<f4", ">f8"])
def test_values_that_fit_16_bits_are_kept(api, lake, suffix, kind):
    film = (FILM.astype(int) - 32768 * (kind == "<i4")).astype(kind)
    write(lake.folder / f"a.{suffix}", film)
    lake.run("ingest", f"a.{suffix}")
    assert np.array_equal(api.video("a"), film)


@pytest.mark.parametrize("suffix", ["npy", "tif"])
def test_temperatures_need_a_step(api, lake, suffix):
    kelvin = np.float32(280 + FILM / 123)
    write(lake.folder / f"a.{suffix}", kelvin)
    assert "--step" in (said := lake.refuse("ingest", f"a.{suffix}")) and f"a.{suffix}" in said
    assert "--offset" in lake.refuse("ingest", f"a.{suffix}", "--step=0.01")
    lake.run("ingest", f"a.{suffix}", "--step=0.01", "--offset=250", "--unit=kelvin")
    ((step, zero),) = lake.rows("SELECT celsius_per_count, celsius_at_zero FROM videos")
    assert np.asarray(api.video("a")) * step + zero == approx(kelvin - 273.15, abs=0.0051)


def test_arrays_that_are_no_film_are_refused(lake):
    arrays = dict(
        objects=np.array([{}]), columns=np.asfortranarray(FILM), line=FILM.ravel(), gap=np.full((2, 4, 4), np.nan)
    )
    for (name, array), cause in zip(arrays.items(), ["type", "Fortran", "shape", "NaN"], strict=True):
        np.save(lake.folder / name, array)
        assert f"{name}.npy" in (said := lake.refuse("ingest", f"{name}.npy")) and cause in said
    np.save(lake.folder / "short", FILM)
    (lake.folder / "short.npy").write_bytes((lake.folder / "short.npy").read_bytes()[:-1])
    assert "cut short" in lake.refuse("ingest", "short.npy")


@pytest.mark.parametrize(
    ("names", "options", "video"),
    [
        (["run.tif", "run@0001.tif", "run@0002.tif"], [], "run"),
        (["r_MMStack_Pos0.ome.tif", "r_MMStack_Pos0_1.ome.tif", "r_MMStack_Pos0_2.ome.tif"], [], "r_MMStack_Pos0"),
        (["run_9.tif", "run_10.tif", "run_11.tif"], ["--parts"], "run"),
    ],
)
def test_a_split_recording_is_one_video_and_needs_all_its_parts(lake, names, options, video):
    for name, frames in zip(names, np.split(FILM, 3), strict=True):
        write(lake.folder / "films" / name, frames)
    lake.run("ingest", "films", *options)
    (name,) = lake.values("SELECT video FROM videos")
    assert name.startswith(video) and np.array_equal(lake.pictures("image", name), FILM)
    (lake.folder / "films" / names[1]).unlink()
    assert names[2] in lake.refuse("ingest", "films", *options, "--lake=other")


def test_numbered_stacks_are_shots_unless_they_are_called_parts(lake):
    for number, frames in enumerate(np.split(FILM, 3)):
        write(lake.folder / f"films/shot_{number}.tif", frames)
    lake.run("ingest", "films")
    assert lake.values("SELECT frames FROM videos") == [2, 2, 2]


def test_y16_avi(lake, ffmpeg):
    raw = ["-f", "rawvideo", "-pix_fmt", "yuyv422", "-s", "14x10", "-r", "500", "-i", "-"]
    path = lake.folder / "a.avi"
    subprocess.run([ffmpeg, "-v", "fatal", *raw, "-c:v", "copy", path], input=FILM.tobytes(), check=True)
    # ffmpeg cannot write this format, but one with as many bytes.
    content = path.read_bytes().replace(b"YUY2", b"Y16 ")
    path.write_bytes(content)
    lake.run("ingest", "a.avi")
    assert np.array_equal(lake.pictures("image", "a"), FILM) and lake.value("SELECT fps FROM videos") == approx(500)
    path.write_bytes(content[:-400])
    assert "cut short" in lake.refuse("ingest", "a.avi")


def test_a_film_that_the_sheet_scales_is_not_said_to_have_no_scale(lake):
    (lake.folder / "shots.csv").write_text("video,mm_per_px,fps\na,0.1,100\n")
    done = lake.ingest_array("a", FILM, "--sheet", "shots.csv")
    assert "no scale" not in done.stdout + done.stderr
    assert "no scale" in lake.ingest_array("b", FILM[::-1]).stdout
