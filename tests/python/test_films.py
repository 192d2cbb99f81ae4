"""Each kind of film gives its pixels and its times."""

import csv
import shutil
import struct
import subprocess

import cameras
import framelake
import numpy as np
import pyarrow.parquet
import pytest
import tifffile
from harness import noise
from PIL import ExifTags, Image, ImageOps
from pytest import approx

SUMS = "SELECT image_stats(image)['sum'] FROM frames WHERE video = '{}' ORDER BY frame"


@pytest.mark.parametrize(
    ("name", "frames", "first_number", "bits", "first_sum", "last_sum", "top_row_sum"),
    [
        ("cine_781", 15, -5417, 12, 176860542, 176944635, 743067),
        ("cine_legacy", 97, -7722, 14, 4484258, 83591831, 0),
        ("phantom_v12_raw_16bpp", 6, 237684, 12, 35108484, 32496592, 263084),
        ("phantom_v1610", 6, -85, 8, 3682882, 3373313, 26276),
    ],
)
def test_real_cine(lake, data, name, frames, first_number, bits, first_sum, last_sum, top_row_sum):
    lake.run("ingest", data / f"cine/{name}.cine")
    assert lake.rows("SELECT video, frames, bit_depth FROM videos") == [(name, frames, bits)]
    assert lake.value("SELECT camera_frame FROM frames WHERE frame = 0") == first_number
    sums = lake.values(SUMS.format(name))
    assert (len(sums), sums[0], sums[-1]) == (frames, first_sum, last_sum)
    # The reference ignores the flip flag, which only cine_781 has set.
    assert lake.pictures("image", name)[0, -1 if name == "cine_781" else 0].sum() == top_row_sum


def test_real_packed_cine_is_linearised(lake, data):
    lake.run("ingest", data / "cine/packed_12bpp.cine")
    sums = lake.values(SUMS.format("packed_12bpp"))
    assert len(sums) == 6
    assert [sums[0], sums[-1]] == approx([17124325, 18402675], abs=2 * 256 * 128)


def test_real_cine_times_come_from_the_stamps(lake, data):
    result = lake.run("ingest", data / "cine", "--fps", 90000)
    assert "--fps 90000 is not used" in result.stderr
    assert round(lake.value("SELECT fps FROM videos WHERE video = 'cine_781'")) == 9003
    starts = dict(lake.rows("SELECT video, time_s FROM frames WHERE frame = 0"))
    assert [starts["cine_781"], starts["cine_legacy"]] == approx([-0.601673, -0.220048], abs=1e-6)
    assert starts["phantom_v12_raw_16bpp"] == approx(0.97, abs=0.005)
    assert lake.value("SELECT max(exposure_s) FROM frames WHERE video = 'cine_781'") == approx(1e-5, rel=0.1)


def test_real_photron(lake, data):
    lake.run("ingest", data / "mraw/ball_12bit.cihx", data / "mraw/ball_12bit.mraw")
    assert lake.rows("SELECT frames, width, height, bit_depth, fps FROM videos") == [(15, 384, 384, 12, 30000)]
    sums = lake.values(SUMS.format("ball_12bit"))
    assert (sums[0], sums[-1]) == (515377976, 514949581)
    assert lake.rows("SELECT camera_frame, exposure_s FROM frames WHERE frame = 1") == [(53, 2e-5)]


def test_real_photron_text_header(lake, data):
    header = shutil.copy(data / "mraw/sample_60k_16bit.cih", lake.folder)
    assert "no .mraw" in lake.refuse("ingest", header)
    frames = noise((12, 368, 896))
    frames.tofile(lake.folder / "sample_60k_16bit.mraw")
    lake.run("ingest", header)
    assert lake.values(SUMS.format("sample_60k_16bit")) == frames.sum(axis=(1, 2)).tolist()
    assert lake.value("SELECT fps FROM videos") == approx(60000 / 36)


def test_other_cameras_files(lake, data):
    with open(data / "camera-files/expected.csv") as table:
        rows = [row for row in csv.DictReader(table) if not row["file"].endswith(".mp4")]
    files = [data / "camera-files" / row["file"] for row in rows]
    lake.run("ingest", "--stills", *files)
    query = """SELECT video, frames, width, height, channels, image_stats(image)['sum']
        FROM frames JOIN videos USING (video) WHERE frame = 0"""
    found = {video: figures for video, *figures in lake.rows(query)}
    for row, file in zip(rows, files, strict=True):
        total = approx(int(row["first_frame_sum"]), rel=2e-3 if file.suffix == ".jpg" else 0)
        assert found[file.stem] == [*(int(row[key]) for key in ["frames", "width", "height", "channels"]), total], row
    assert lake.value("SELECT fps FROM videos WHERE video = 'sample_norpix6'") == approx(30, rel=0.03)


@pytest.mark.parametrize(("bits", "packed"), [(8, False), (12, False), (14, False), (12, True)])
@pytest.mark.parametrize(("flip_h", "flip_v"), [(0, 0), (1, 0), (0, 1)])
def test_cine_layouts(lake, bits, packed, flip_h, flip_v):
    frames = noise((3, 6, 8), bits)
    cameras.cine(lake.folder / "a.cine", frames, bits, packed, notes=(8, 24, 8), flip_h=flip_h, flip_v=flip_v)
    lake.run("ingest", "a.cine")
    assert np.array_equal(lake.pictures("image", "a"), frames[:, :: -1 if flip_v else 1, :: -1 if flip_h else 1])


def test_colour_cine_becomes_rgb(lake):
    frames = noise((2, 4, 8, 3), 8)
    cameras.cine(lake.folder / "a.cine", frames, 8, flip_h=1)
    lake.run("ingest", "a.cine")
    assert np.array_equal(lake.pictures("image", "a"), frames[:, :, ::-1])


@pytest.mark.parametrize(
    ("settings", "fps", "start"),
    [
        (dict(rate=90000, decimation=10), 9000, 0),
        (dict(rate=90000, times=[-0.5, -0.499, -0.498]), 1000, -0.5),
        (dict(trigger=0, times=[0, 0.01, 0.02]), 100, 0),
        (dict(rate=500, times=[0, 0, 0]), 500, 0),
    ],
)
def test_cine_clocks(lake, settings, fps, start):
    cameras.cine(lake.folder / "a.cine", noise((3, 4, 4)), first=-100, **settings)
    lake.run("ingest", "a.cine")
    assert lake.value("SELECT fps FROM videos") == approx(fps)
    assert lake.values("SELECT time_s FROM frames ORDER BY frame") == approx(start + np.arange(3) / fps, abs=1e-8)
    assert lake.values("SELECT camera_frame FROM frames ORDER BY frame") == [-100, -99, -98]


def test_a_lying_cine_names_the_frame(lake):
    path = lake.folder / "a.cine"
    offsets = cameras.cine(path, noise((3, 4, 4)))
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, offsets[1], 3_800_000_000)
    path.write_bytes(content)
    assert "a.cine: frame 1: the file ends before" in lake.refuse("ingest", "a.cine")


@pytest.mark.parametrize(("stored", "bits", "side"), [(8, 8, "Lower"), (12, 12, "Lower"), (16, 12, "Higher")])
def test_photron_layouts(lake, stored, bits, side):
    frames = noise((3, 4, 6), bits)
    cameras.photron(lake.folder / "a.mraw", frames, stored, bits, side, step=2)
    lake.run("ingest", "a.mraw")
    assert np.array_equal(lake.pictures("image", "a"), frames)
    assert lake.rows("SELECT camera_frame, time_s FROM frames ORDER BY frame") == [(-4, -2e-4), (-2, -1e-4), (0, 0)]


@pytest.mark.parametrize(
    "options",
    [
        {},
        dict(byteorder=">"),
        dict(compression="zlib", bigtiff=True),
        dict(imagej=True, truncate=True),
        dict(truncate=True),
        dict(ome=True),
    ],
)
def test_tiff_stacks(lake, options):
    frames = noise((5, 6, 7), 16)
    tifffile.imwrite(lake.folder / "a.tif", frames, metadata={"axes": "TYX"}, **options)
    lake.run("ingest", "a.tif")
    assert np.array_equal(lake.pictures("image", "a"), frames)
    assert lake.rows("SELECT DISTINCT fps, time_s FROM frames JOIN videos USING (video)") == [(None, None)]


@pytest.mark.parametrize(
    ("channels", "bits", "options"),
    [
        *((1, bits, dict(bitspersample=bits, rowsperstrip=7)) for bits in [2, 4, 10, 12, 14]),
        *((3, 16, dict(compression=name, predictor=True, tile=(16, 32))) for name in ["lzw", "zlib", "zstd"]),
        (1, 8, dict(compression="packbits", rowsperstrip=3)),
        (1, 16, dict(compression="lzw", predictor=True, byteorder=">")),
        (1, 8, dict(photometric="palette", colormap=np.tile(np.arange(256, dtype="u2") << 8, (3, 1)))),
        (2, 16, dict(extrasamples=["unassalpha"])),
        (4, 8, dict(tile=(64, 16))),
        (3, 16, dict(planarconfig="separate", rowsperstrip=8)),
        (4, 8, dict(planarconfig="separate", tile=(16, 16), compression="lzw", predictor=True)),
    ],
)
def test_tiff_layouts(lake, channels, bits, options):
    frames = noise((2, 21, 45, channels), bits)
    frames[:, 5:12] = 1
    stored = np.moveaxis(frames, 3, 1) if "planarconfig" in options else frames.squeeze()
    tifffile.imwrite(
        lake.folder / "a.tif", stored, **dict(photometric="rgb" if channels > 2 else "minisblack") | options
    )
    lake.run("ingest", "a.tif")
    assert lake.value("SELECT bit_depth FROM videos") == bits
    lake.run("sql", "SELECT image FROM frames ORDER BY frame", "--output=out.parquet")
    found = [framelake.array(cell) for cell in pyarrow.parquet.read_table(lake.folder / "out.parquet")["image"]]
    assert np.array_equal(found, frames[..., :3] if channels > 2 else frames[..., 0])


@pytest.mark.parametrize("options", [dict(imagej=True), {}])
def test_a_stack_is_known_by_a_description_that_is_no_utf8_or_json(lake, options):
    frames, path = noise((5, 6, 7)), lake.folder / "a.tif"
    tifffile.imwrite(path, frames, truncate=True, metadata=dict(axes="TYX", unit="Qm", gain=np.nan), **options)
    path.write_bytes(path.read_bytes().replace(b"Qm", b"\xb5m", 1))
    lake.run("ingest", path)
    assert np.array_equal(lake.pictures("image", "a"), frames)


def test_tiffs_whose_pages_would_pass_for_other_frames_are_refused(lake):
    frames = noise((5, 16, 16), 8)
    tifffile.imwrite(lake.folder / "series.tif", np.stack([frames, frames]), ome=True, metadata=dict(axes="ZTYX"))
    with tifffile.TiffWriter(lake.folder / "small.tif") as file:
        file.write(frames[0, :4, :4], subfiletype=1, subifds=1)
        file.write(frames[0])
    tifffile.imwrite(lake.folder / "volume.tif", frames, volumetric=True, tile=(5, 16, 16), metadata=None)
    Image.fromarray(frames[0]).convert("RGB").quantize().save(lake.folder / "palette.tif")
    Image.fromarray(frames[0]).save(lake.folder / "predicted.tif", tiffinfo={317: 2})
    causes = dict(
        series="hyperstack", small="only thumbnails", volume="a volume", palette="indices", predicted="predictor"
    )
    for name, cause in causes.items():
        assert cause in lake.refuse("ingest", f"{name}.tif")


def test_a_tiff_of_jpegs(lake):
    smooth = np.add.outer(np.arange(32), np.arange(48)).astype(np.uint8)
    tifffile.imwrite(lake.folder / "jpeg.tif", smooth, compression="jpeg")
    lake.run("ingest", "jpeg.tif")
    assert lake.pictures("image", "jpeg")[0] == approx(smooth, abs=2)


def test_a_tiff_in_which_zero_is_white_gives_its_brightness(lake):
    tifffile.imwrite(lake.folder / "a.tif", noise((6, 7), 8), photometric="miniswhite")
    assert "inverted" in lake.run("ingest", "a.tif").stderr
    assert np.array_equal(lake.pictures("image", "a")[0], Image.open(lake.folder / "a.tif"))
    tifffile.imwrite(
        lake.folder / "b.tif", noise((6, 7)), photometric="miniswhite", description="ImageJ=1", metadata=None
    )
    lake.run("ingest", "b.tif")
    assert np.array_equal(lake.pictures("image", "b")[0], noise((6, 7)))


@pytest.mark.parametrize("suffix", ["tif", "png"])
def test_images_are_turned_as_a_viewer_shows_them(lake, suffix):
    (lake.folder / "set").mkdir()
    picture, expected = Image.fromarray(noise((4, 6, 3), 8)), {}
    for orientation in range(1, 9):
        picture.getexif()[ExifTags.Base.Orientation] = orientation
        picture.save(lake.folder / f"set/{orientation}.{suffix}", exif=picture.getexif())
        expected[orientation] = ImageOps.exif_transpose(picture)
    lake.run("ingest", "set", "--stills")
    lake.run("export", "image", "out", "--format=png")
    for orientation, shown in expected.items():
        assert np.array_equal(Image.open(lake.folder / f"out/{orientation}/000000.png"), shown), orientation


@pytest.mark.parametrize(("lengths", "options"), [((5, 5), {}), ((1, 5), {}), ((2, 2, 2), dict(truncate=True))])
def test_several_series_are_not_joined_into_one_film(lake, lengths, options):
    with tifffile.TiffWriter(lake.folder / "a.tif") as file:
        for length in lengths:
            file.write(noise((length, 6, 7)).squeeze(), photometric="minisblack", **options)
    assert "several series" in lake.refuse("ingest", "a.tif")


def test_pages_that_were_written_one_by_one_are_one_film(lake):
    frames = noise((3, 6, 7))
    for frame in frames:
        tifffile.imwrite(lake.folder / "a.tif", frame, append=True)
    lake.run("ingest", "a.tif")
    assert np.array_equal(lake.pictures("image", "a"), frames)


@pytest.mark.parametrize(("shape", "bits", "version"), [((), 8, 3), ((), 12, 5), ((3,), 8, 5)])
def test_norpix_layouts_and_times(lake, shape, bits, version):
    frames = noise((5, 4, 6, *shape), bits)
    cameras.norpix(lake.folder / "a.SEQ", frames, bits, version, [0, 4000, 8000, 16000, 20000])
    lake.run("ingest", "a.SEQ")
    assert np.array_equal(lake.pictures("image", "a"), frames)
    assert lake.rows("SELECT bit_depth, fps FROM videos") == [(bits, approx(250))]
    assert lake.values("SELECT tick FROM frames ORDER BY frame") == [0, 1, 2, 4, 5]


def test_a_norpix_film_that_is_cut_short_or_has_no_clock(lake):
    path = lake.folder / "a.seq"
    cameras.norpix(path, noise((3, 4, 6)), times_us=[0, 0, 0])
    assert "needs --fps" in lake.run("ingest", path).stderr and lake.value("SELECT fps FROM videos") is None
    path.write_bytes(path.read_bytes()[:-20])
    assert "it has 2 of its 3 frames" in lake.refuse("ingest", path)
    cameras.norpix(path, noise((3, 4, 6)))
    broken_off = bytearray(path.read_bytes() + bytes(200))
    struct.pack_into("<I", broken_off, 572, 0)
    (lake.folder / "b.seq").write_bytes(broken_off)
    assert "added b: 3 frame(s)" in lake.run("ingest", "b.seq").stdout


@pytest.mark.parametrize("options", [dict(imagej=True), dict(ome=True), {}])
def test_channels_are_not_taken_for_time(lake, options):
    tifffile.imwrite(lake.folder / "a.tif", noise((3, 2, 6, 7)), metadata={"axes": "TCYX"}, **options)
    assert "hyperstack" in lake.refuse("ingest", "a.tif")
    tifffile.imwrite(lake.folder / "b.tif", noise((2, 6, 7)), metadata={"axes": "CYX"}, **options)
    assert "its frames are channels" in lake.run("ingest", "b.tif").stderr


def test_no_frame_is_left_behind_in_silence(lake):
    first, second = (Image.fromarray(frame) for frame in noise((2, 6, 7), 8))
    first.save(lake.folder / "a.png", save_all=True, append_images=[second])
    (lake.folder / "b.pgm").write_bytes(2 * (b"P5 7 6 255\n" + first.tobytes()))
    assert lake.refuse("ingest", "a.png", "b.pgm").count("it holds several images") == 2


def test_a_dropped_frame_is_a_gap(lake):
    cameras.cine(lake.folder / "a.cine", noise((5, 4, 4)), times=[0, 0.001, 0.002, 0.004, 0.005])
    lake.run("ingest", "a.cine")
    assert lake.values("SELECT tick FROM frames ORDER BY frame") == [0, 1, 2, 4, 5]
    assert lake.value("SELECT fps FROM videos") == approx(1000)


@pytest.mark.parametrize(("suffix", "bits"), [("png", 16), ("png", 8), ("TIF", 16), ("bmp", 8), ("pgm", 8)])
def test_numbered_images(lake, suffix, bits):
    frames = noise((4, 5, 7), bits)
    (lake.folder / "shot").mkdir()
    for number, frame in zip([1, 2, 10, 11], frames, strict=True):
        Image.fromarray(frame).save(lake.folder / f"shot/f{number}.{suffix}")
    lake.run("ingest", "shot", "--fps", 100)
    assert np.array_equal(lake.pictures("image", "shot"), frames)
    assert lake.values("SELECT time_s FROM frames ORDER BY frame") == [0, 0.01, 0.09, 0.1]


def test_a_12_bit_pgm_keeps_its_counts(lake):
    frame = np.arange(4096, dtype=">u2").reshape(64, 64)
    (lake.folder / "a.pgm").write_bytes(b"P5 64 64 4095\n" + frame.tobytes())
    lake.run("ingest", "a.pgm")
    assert lake.value("SELECT bit_depth FROM videos") == 12
    assert np.array_equal(lake.pictures("image", "a")[0], frame)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.bmp", "a.pgm", "a.tif"])
def test_a_cut_off_image_is_refused(lake, name):
    Image.fromarray(noise((64, 64), 8)).save(lake.folder / name)
    (lake.folder / name).write_bytes((lake.folder / name).read_bytes()[:-500])
    assert name in lake.refuse("ingest", name)


def encode(ffmpeg, frames, pixel_format, path):
    size = f"{frames.shape[2]}x{frames.shape[1]}"
    raw = ["-f", "rawvideo", "-pix_fmt", pixel_format, "-s", size, "-r", "30", "-i", "-"]
    subprocess.run([ffmpeg, "-v", "error", *raw, "-c:v", "ffv1", path], input=frames.tobytes(), check=True)


@pytest.mark.parametrize(("pixel_format", "shape", "bits"), [("gray12le", (), 12), ("gray", (), 8), ("rgb24", (3,), 8)])
def test_lossless_video(lake, ffmpeg, pixel_format, shape, bits):
    frames = noise((40, 16, 24, *shape), bits)
    encode(ffmpeg, frames, pixel_format, lake.folder / "-a b.mkv")
    lake.run("ingest", "./-a b.mkv")
    assert np.array_equal(lake.pictures("image", "-a b"), frames)
    assert lake.rows("SELECT round(fps, 1), bit_depth, fps_source FROM videos") == [(None, bits, None)]
    lake.run("ingest", "./-a b.mkv", "--fps", 1000)
    assert lake.value("SELECT max(time_s) FROM frames") == 0.039


@pytest.mark.parametrize(
    ("name", "codec", "rate"), [("a.avi", "mpeg4", 25), ("a.mpg", "mpeg2video", 25), ("a.mkv", "mpeg4", 800)]
)
def test_the_rate_of_compressed_video(lake, ffmpeg, name, codec, rate):
    source = ["-f", "lavfi", "-i", f"testsrc=size=64x48:rate={rate}", "-frames:v", "200"]
    subprocess.run([ffmpeg, "-v", "error", *source, "-c:v", codec, "-bf", "2", lake.folder / name], check=True)
    lake.run("ingest", name)
    assert lake.rows("SELECT frames, fps FROM videos") == [(200, approx(rate, rel=1e-3) if rate > 240 else None)]


def test_a_cut_off_video_is_refused(lake, ffmpeg):
    path = lake.folder / "a.mkv"
    encode(ffmpeg, noise((40, 32, 32), 8), "gray", path)
    path.write_bytes(path.read_bytes()[:20000])
    assert "a.mkv: ffmpeg cannot decode it" in lake.refuse("ingest", path)
    assert "on the PATH" in lake.refuse("ingest", path, env={"PATH": str(lake.folder)})


def test_real_video_gives_its_luma(lake, data, ffmpeg):
    lake.run("ingest", data / "camera-files/bacteria.mp4")
    sums = lake.values(SUMS.format("bacteria"))
    assert (len(sums), sums[0]) == (214, 6496528)
