"""Numbered images and TIFF stacks have the right order and times, or are refused."""

import struct

import numpy as np
import pytest
import tifffile
from harness import noise
from PIL import Image
from pytest import approx

FRAMES = noise((6, 8, 10), 8)


def save(lake, names, folder="shot"):
    (lake.folder / folder).mkdir(exist_ok=True)
    for name, frame in zip(names, FRAMES, strict=False):
        Image.fromarray(frame).save(lake.folder / folder / name)


def times(lake):
    return lake.values("SELECT time_s FROM frames ORDER BY frame")


@pytest.mark.parametrize(
    "names",
    [
        [f"cam_{1_700_000_000_000 + ms}.png" for ms in (0, 10, 21, 30, 50, 60)],
        [f"t{ms}ms.png" for ms in (0, 10, 20, 30, 50, 60)],
    ],
)
def test_names_that_are_clock_stamps_count_frames(lake, names):
    save(lake, names)
    lake.run("ingest", "shot", "--fps=100")
    assert times(lake) == approx([0, 0.01, 0.02, 0.03, 0.05, 0.06])


@pytest.mark.parametrize(("numbers", "step"), [("clock", 0.01), ("counter", 0.4)])
def test_numbers_that_could_be_a_clocks_or_a_counters_must_be_explained(lake, numbers, step):
    save(lake, [f"f{40 * n}.png" for n in range(6)])
    assert "--numbers counter or --numbers clock" in lake.refuse("ingest", "shot", "--fps=100")
    lake.run("ingest", "shot", "--fps=100", f"--numbers={numbers}")
    assert times(lake) == approx(step * np.arange(6))


def test_a_dash_that_could_be_a_sign_must_be_explained(lake):
    save(lake, [f"Img-{number:03}.png" for number in range(6, 0, -1)])
    assert "--dash separator or --dash minus" in lake.refuse("ingest", "shot")
    lake.run("ingest", "shot", "--dash=minus")
    assert np.array_equal(lake.pictures("image", "shot"), FRAMES)
    assert lake.values("SELECT camera_frame FROM frames ORDER BY frame") == list(range(-6, 0))
    (lake.folder / "job.toml").write_text('[[ingest]]\nfrom = "shot"\nsettle = "0s"\ndash = "separator"')
    lake.run("run", "job.toml", "--lake=other")
    assert np.array_equal(lake.pictures("image", "shot", "--lake=other"), FRAMES[::-1])


@pytest.mark.parametrize("numbers", [range(1, 7), range(0, 18, 3)])
def test_a_header_beside_a_sequence_gives_its_rate_even_if_it_comes_later(lake, numbers):
    save(lake, [f"C001H001S0001{number:06}.tif" for number in numbers])
    lake.run("ingest", "shot")
    header = "Record Rate(fps) : 6000\nSave Step : 3\nFile Format : Tiff\n"
    (lake.folder / "shot/C001H001S0001.cih").write_text(header)
    assert "updated shot" in lake.run("ingest", "shot").stdout
    assert times(lake) == approx(np.arange(6) / 2000)
    lake.run("export", "image", "out", "--format=png")


def ome(path, pages, images, second_description=None):
    """`images` has, for each name, the XML inside its Pixels."""
    size = f'SizeX="10" SizeY="8" SizeC="1" SizeZ="1" SizeT="{len(pages) // len(images)}"'
    xml = "".join(f'<Image Name="{name}"><Pixels {size}>{inner}</Pixels></Image>' for name, inner in images.items())
    with tifffile.TiffWriter(path) as file:
        file.write(pages[0], description=f"<OME>{xml}</OME>", metadata=None)
        for page in pages[1:]:
            file.write(page, metadata=None)
    if second_description:
        # Micro-Manager repeats the tag. The entry of Software, which follows it, becomes that.
        with tifffile.TiffFile(path) as file:
            offset = file.pages[0].tags["Software"].offset
        data = bytearray(path.read_bytes())
        text = second_description.encode() + b"\0"
        struct.pack_into("<HHII", data, offset, 270, 2, len(text), len(data))
        path.write_bytes(data + text)


def blocks(pages):
    return "".join(f'<TiffData IFD="{page}" FirstT="{place}"/>' for place, page in enumerate(pages))


def test_omes_order_and_times_are_used(lake):
    order, milliseconds = [5, 0, 3, 1, 2, 4], [0, 2, 4, 10, 12, 14]
    planes = "".join(f'<Plane TheT="{t}" DeltaT="{ms}" DeltaTUnit="ms"/>' for t, ms in enumerate(milliseconds))
    ome(lake.folder / "a.tif", FRAMES, {"a": blocks(order) + planes})
    lake.run("ingest", "a.tif", "--fps=10")
    assert np.array_equal(lake.pictures("image", "a"), FRAMES[order])
    assert times(lake) == approx(np.array(milliseconds) / 1000)
    assert lake.values("SELECT tick FROM frames ORDER BY frame") == [0, 1, 2, 5, 6, 7]


@pytest.mark.parametrize("second_description", [None, "ImageJ=1.53\nframes=3\n"])
def test_each_position_of_the_stage_is_a_video(lake, second_description):
    ome(lake.folder / "a.tif", FRAMES, {"left": blocks([0, 2, 4]), "right": blocks([1, 3, 5])}, second_description)
    lake.run("ingest", "a.tif")
    assert np.array_equal(lake.pictures("image", "a/left"), FRAMES[::2])
    assert np.array_equal(lake.pictures("image", "a/right"), FRAMES[1::2])


def test_an_ome_file_that_lacks_a_page_is_refused(lake):
    ome(lake.folder / "a.tif", FRAMES[:4], {"a": blocks(range(6))})
    assert "lacks page 4" in lake.refuse("ingest", "a.tif")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("count", [3, 4])
def test_a_short_stack_is_not_taken_for_colours(lake, count):
    planes = dict(photometric="rgb", planarconfig="separate")
    tifffile.imwrite(lake.folder / "a.tif", FRAMES[:count], **planes)
    assert f"a stack of {count} frames or one frame in colour" in lake.refuse("ingest", "a.tif")
    tifffile.imwrite(lake.folder / "a.tif", FRAMES[:count], **planes, metadata=dict(axes="SYX"))
    assert "RGB" in lake.run("ingest", "a.tif").stdout


@pytest.mark.parametrize(
    "options",
    [dict(resolution=(10, 20)), dict(ome=True, metadata=dict(axes="TYX", PhysicalSizeX=0.2, PhysicalSizeY=0.1))],
)
def test_a_tiff_whose_pixels_are_not_square_takes_no_scale(lake, options):
    tifffile.imwrite(lake.folder / "a.tif", FRAMES, photometric="minisblack", **options)
    assert "2.000 times as wide as high" in lake.refuse("ingest", "a.tif", "--mm-per-px=0.1")
    lake.run("ingest", "a.tif")
    assert "times as wide as high" in lake.refuse("set", "--video", "a", "mm_per_px=0.1")
