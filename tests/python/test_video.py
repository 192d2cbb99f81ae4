"""Ordinary video has the right times and geometry, or none, with ffmpeg 5.1 and with the newest."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import missing
from harness import noise
from pytest import approx


@pytest.fixture(params=["installed", "newest"], autouse=True)
def reader(request, lake, ffmpeg):
    """The ffmpeg that framelake finds. The installed one writes the files."""
    if request.param == "newest":
        folder = os.environ.get("FRAMELAKE_NEWEST_FFMPEG") or missing("FRAMELAKE_NEWEST_FFMPEG")
        assert Path(folder, "ffprobe").exists()
        lake.env["PATH"] = f"{folder}{os.pathsep}{lake.env['PATH']}"


def encode(lake, name, frames, rate=25, options="-c:v ffv1"):
    source = f"-f rawvideo -pix_fmt gray -s {frames.shape[2]}x{frames.shape[1]} -r {rate} -i -"
    command = ["ffmpeg", "-v", "error", "-y", *source.split(), *options.split(), lake.folder / name]
    subprocess.run(command, input=frames.tobytes(), check=True)
    return lake.folder / name


def flight(frames=20):
    """A square of 8 pixels that moves 2 to the right in each frame."""
    film = np.full((frames, 24, 2 * frames + 16), 200, np.uint8)
    for frame in range(frames):
        film[frame, 8:16, 4 + 2 * frame : 12 + 2 * frame] = 30
    return film


H264 = "-c:v libx264 -qp 0 -pix_fmt yuv420p"


def speed(lake):
    lake.run("label", "mask", "threshold(image, 'below', 110)")
    return lake.value("SELECT speed_m_s FROM fragments")


@pytest.mark.parametrize(
    ("name", "rate"), [("a.mp4", 30), ("a.avi", 240), ("a.avi", 9000), ("a.h264", 25), ("a.h264", 1000)]
)
def test_a_playback_rate_gives_no_speed_until_the_user_gives_the_cameras(lake, name, rate):
    said = lake.run("ingest", encode(lake, name, flight(), rate, H264), "--mm-per-px=1")
    assert "until it is given --fps" in said.stderr
    assert lake.rows("SELECT DISTINCT fps, fps_source, time_s FROM videos, frames") == [(None, None, None)]
    assert speed(lake) is None
    lake.run("set", "--video", "a", "fps=5000")
    assert speed(lake) == approx(10)


@pytest.mark.parametrize(("name", "rate"), [("a.mp4", 250), ("a.avi", 1000), ("a.mkv", 800), ("a.mkv", 6000)])
def test_a_rate_that_no_player_has_is_the_cameras(lake, name, rate):
    lake.run("ingest", encode(lake, name, flight(200), rate, H264), "--mm-per-px=1")
    assert speed(lake) == approx(rate / 500, rel=0.005)


def test_stamps_that_only_count_the_frames_give_no_rate(lake):
    lake.run("ingest", encode(lake, "a.wmv", flight(60), 2000, "-c:v wmv2"))
    assert lake.value("SELECT fps FROM videos") is None


def test_a_rate_above_matroskas_cap_comes_from_the_stamps_or_is_null(lake):
    lake.run("ingest", encode(lake, "short.mkv", noise((60, 4, 4), 8), 50_000))
    lake.run("ingest", encode(lake, "long.mkv", noise((3000, 4, 4), 8), 50_000))
    assert lake.values("SELECT fps FROM videos ORDER BY frames") == [None, approx(50_000, rel=0.002)]


@pytest.mark.parametrize(
    ("name", "rate"), [("a.mp4", 5000), ("a.avi", 900), ("a.mkv", 400), ("a.mov", 1000), ("a.mp4", 20_000)]
)
def test_dropped_frames_are_gaps_by_the_files_own_time_base(lake, name, rate):
    dropping = "-vf select=not(eq(n\\,7)+between(n\\,20\\,21)) -fps_mode passthrough -c:v mjpeg -pix_fmt yuvj420p"
    lake.run("ingest", encode(lake, name, flight(40), rate, dropping))
    assert lake.values("SELECT tick FROM frames ORDER BY frame") == [n for n in range(40) if n not in (7, 20, 21)]
    assert lake.value("SELECT fps FROM videos") == approx(rate, rel=0.002)


@pytest.mark.parametrize(("aspect", "size"), [("2/1", (112, 24)), ("2/3", (56, 36))])
def test_pixels_that_are_not_square_are_stretched(lake, aspect, size):
    lake.run("ingest", encode(lake, "a.mp4", flight(), options=f"-vf setsar={aspect} {H264}"))
    lake.run("label", "mask", "threshold(image, 'below', 115)")
    assert lake.rows("SELECT width, height FROM videos") == [size]
    assert lake.rows("SELECT DISTINCT box_width, box_height FROM regions") == [(size[0] / 7, size[1] / 3)]


def luma(lake, name):
    """The frames as coded, by the installed ffmpeg."""
    command = ["ffmpeg", "-v", "error", "-i", lake.folder / name, "-vf", "extractplanes=y", "-f", "rawvideo", "-"]
    return np.frombuffer(subprocess.run(command, check=True, capture_output=True).stdout, np.uint8)


@pytest.mark.parametrize("degrees", [90, 180, 270])
@pytest.mark.parametrize("place", ["container", "stream"])
def test_a_rotation_is_applied_to_every_frame(lake, place, degrees):
    # The codec crops 30 rows from 32.
    plain = encode(lake, "plain.mp4", noise((5, 30, 48), 8), options=H264)
    rotation = {
        "container": ["-metadata:s:v", f"rotate={degrees}"],
        "stream": ["-bsf:v", f"h264_metadata=display_orientation=insert:rotate={degrees}"],
    }[place]
    subprocess.run(["ffmpeg", "-v", "error", "-i", plain, "-c", "copy", *rotation, lake.folder / "a.mp4"], check=True)
    lake.run("ingest", "a.mp4")
    upright = np.rot90(luma(lake, "plain.mp4").reshape(5, 30, 48), degrees // 90, (1, 2))
    assert np.array_equal(lake.pictures("image", "a"), upright)


def test_a_containers_crop_is_not_applied(lake):
    data = encode(lake, "plain.mov", noise((3, 32, 48), 8), options=H264).read_bytes()
    # A clean aperture of 40x20 goes after the last box of the sample entry, and each box around it grows.
    aperture = np.array([40, int.from_bytes(b"clap"), 40, 1, 20, 1, 0, 1, 0, 1], ">u4").tobytes()
    data = bytearray(data)
    for box in [b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"]:
        start = data.rindex(box) - 4
        size = int.from_bytes(data[start : start + 4])
        data[start : start + 4] = (size + len(aperture)).to_bytes(4)
    (lake.folder / "a.mov").write_bytes(data[: start + size] + aperture + data[start + size :])
    lake.run("ingest", "a.mov")
    assert np.array_equal(lake.pictures("image", "a").ravel(), luma(lake, "plain.mov"))


@pytest.mark.parametrize("palette", ["missing", "grey", "inverted", "coloured"])
def test_an_avi_with_a_palette(lake, palette):
    frames = noise((3, 6, 8), 8)
    ramp = np.arange(256, dtype=np.uint8)
    blue, green, red = {
        "missing": [0 * ramp] * 3,
        "grey": [ramp] * 3,
        "inverted": [~ramp] * 3,
        "coloured": [ramp, ~ramp, ramp // 2],
    }[palette]
    table = np.stack([blue, green, red, np.full(256, 255, np.uint8)], 1).tobytes()
    command = [
        "ffmpeg",
        "-v",
        "error",
        "-f",
        "rawvideo",
        "-pix_fmt",
        "pal8",
        "-s",
        "8x6",
        "-i",
        "-",
        "-c:v",
        "rawvideo",
    ]
    subprocess.run([*command, lake.folder / "a.avi"], input=b"".join(f.tobytes() + table for f in frames), check=True)
    lake.run("ingest", "a.avi")
    colours = np.stack([red, green, blue], 1)[frames]
    expected = {"missing": frames, "coloured": colours}.get(palette, colours[..., 0])
    assert np.array_equal(lake.pictures("image", "a"), expected)


CONTAINERS = {"avi": "-c:v rawvideo", "y4m": "", "mts": "", "mpg": "", "wmv": "", "mkv": "-c:v ffv1", "mp4": H264}


@pytest.mark.parametrize("extension", CONTAINERS)
def test_a_video_that_is_cut_short_is_refused(lake, extension):
    options = f"-pix_fmt yuv420p {CONTAINERS[extension]} {'-movflags faststart' * (extension == 'mp4')}"
    whole = encode(lake, f"whole.{extension}", noise((30, 48, 64), 8), options=options).read_bytes()
    assert "30 frame(s)" in lake.run("ingest", f"whole.{extension}").stdout
    ends = [len(whole) * percent // 100 + 1 for percent in (35, 60, 85)]
    if extension == "avi":
        ends.append(whole.index(b"00dc", len(whole) // 2))
    for end in ends:
        (lake.folder / f"cut.{extension}").write_bytes(whole[:end])
        assert f"cut.{extension}" in lake.refuse("ingest", f"cut.{extension}")


def test_an_avi_whose_end_was_never_written_is_refused(lake):
    whole = encode(lake, "a.avi", noise((30, 8, 8), 8), options="-c:v rawvideo -pix_fmt bgr24").read_bytes()
    end = whole.index(b"00dc", len(whole) - 3000)
    (lake.folder / "a.avi").write_bytes(whole[:end].ljust(len(whole), b"\0"))
    assert "cut short" in lake.refuse("ingest", "a.avi")


@pytest.mark.parametrize("given", ["shot/C001.avi", "shot/C001.cihx", "shot"])
def test_a_header_beside_an_avi_gives_the_cameras_rate(lake, given):
    (lake.folder / "shot").mkdir()
    encode(lake, "shot/C001.avi", flight(), 15)
    fields = (
        "<imageFileInfo><fileFormat>Avi</fileFormat></imageFileInfo><frameInfo><skipFrame>2</skipFrame></frameInfo>"
    )
    (lake.folder / "shot/C001.cihx").write_text(
        f"<cih>{fields}<recordInfo><recordRate>200</recordRate></recordInfo></cih>"
    )
    lake.run("ingest", given, "--mm-per-px=1")
    assert lake.rows("SELECT fps, fps_source FROM videos") == [(100, "header")]
    assert speed(lake) == approx(0.2)
