"""Labels and cards that could be read in two ways are read rightly, or refused."""

import discs
import graphs
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from harness import BUILTIN, noise
from PIL import Image

SEGMENT = "segment('m', image)"


@pytest.mark.parametrize(
    ("high", "bits", "film", "cause"),
    [
        (1023, 8, noise((2, 8, 8), 8), "this frame has 8 bits"),
        (255, 16, noise((2, 8, 8), 12), "scales counts of 8 bits"),
        (4080, 16, noise((2, 8, 8), 16), "scales counts of 12 bits"),
    ],
)
def test_a_range_for_another_depth_fails_the_frames(lake, high, bits, film, cause):
    lake.ingest_array("a", film)
    scale = f'method = "range"\nlow = 0\nhigh = {high}'
    lake.run("model", "add", "m", graphs.save(lake.folder, graphs.brighter_than(0.1), scale))
    assert cause in lake.refuse("label", "mask", SEGMENT)
    card = f'output = "logit"\nbit_depth = {bits}'
    lake.run("model", "add", "m", graphs.save(lake.folder, graphs.brighter_than(0.1), scale, card))
    lake.run("label", "mask", SEGMENT)
    assert np.array_equal(lake.masks("mask", "a"), film > 0.1 * high)


def test_a_graph_that_normalises_its_input_takes_any_depth(lake):
    lake.ingest_array("a", (discs.film() >> 4).astype(np.uint8))
    lake.run("label", "mask", BUILTIN)
    assert lake.value("SELECT count(*) FROM regions") == 3 * discs.FRAMES


@pytest.mark.parametrize(
    ("body", "step", "is_cropped"),
    [
        ("b = Conv (x, wide)", F.conv2d, True),
        (
            "a = MaxPool <kernel_shape = [17, 17]> (x) b = AveragePool <kernel_shape = [17, 17]> (a)",
            lambda x, _: F.avg_pool2d(F.max_pool2d(x, 17, 1), 17, 1),
            True,
        ),
        ("b = AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (x)", lambda x, _: F.avg_pool2d(x, 2), False),
        (
            "b = Conv <pads = [16, 16, 16, 16], strides = [2, 2]> (x, wide)",
            lambda x, wide: F.conv2d(x, wide, stride=2, padding=16),
            False,
        ),
    ],
)
def test_an_output_that_is_the_middle_of_the_input_is_not_taken_for_a_coarse_one(lake, body, step, is_cropped):
    wide = np.random.default_rng(0).normal(size=(1, 1, 33, 33)).astype(np.float32)
    weights = dict(level=np.float32(0.3)) | (dict(wide=wide) if "wide" in body else {})
    model = graphs.parse(f"{body} y = Sub (b, level)", "float[1, 1, 64, 64]", "float[1, 1, 32, 32]", **weights)
    film = np.zeros((1, 64, 64), np.uint16)
    film[:, 24:35, 29:44] = 4095
    lake.ingest_array("a", film)
    lake.run("model", "add", "m", graphs.save(lake.folder, model))
    lake.run("label", "mask", SEGMENT)

    frame = torch.from_numpy(film / np.float32(4095))[None]
    if is_cropped:
        scores = step(F.pad(frame, [16] * 4), torch.from_numpy(wide))
    else:
        scores = F.interpolate(step(frame, torch.from_numpy(wide)), scale_factor=2, mode="bilinear")
    assert np.array_equal(lake.masks("mask", "a"), scores[0] > 0.3)


def import_picture(lake, values, palette=None):
    lake.ingest_array("a", noise((1, *values.shape)))
    (lake.folder / "masks").mkdir()
    picture = Image.fromarray(values)
    if palette is not None:
        picture.putpalette(palette)
    picture.save(lake.folder / "masks/a.png")
    return "import", "truth", "masks"


def regions(lake, column="truth"):
    return lake.rows(f"SELECT class, area FROM regions('{column}') ORDER BY x")


@pytest.mark.parametrize("has_palette", [False, True])
def test_vocs_outline_is_no_object(lake, has_palette):
    values = np.zeros((12, 30), np.uint8)
    values[1:9, 1:9] = values[1:9, 15:25] = 255
    values[2:8, 2:8] = 3
    values[2:8, 16:24] = 1
    palette = [0, 0, 0, *[128, 0, 0] * 254, 224, 224, 192]
    lake.run(*import_picture(lake, values, palette if has_palette else None))
    lake.run("import", "kinds", "masks", "--classes")
    assert (regions(lake), regions(lake, "kinds")) == ([(None, 36), (None, 48)], [(3, 36), (1, 48)])


def test_a_value_in_objects_that_lie_apart_may_be_a_class(lake):
    values = np.zeros((10, 40), np.uint8)
    values[2:5, 2:5] = values[2:6, 30:34] = 1
    values[2:7, 15:20] = 2
    command = import_picture(lake, values)
    assert "pass --classes, or --instances" in lake.refuse(*command)
    lake.run(*command, "--classes")
    lake.run("import", "whole", "masks", "--instances")
    assert (regions(lake), regions(lake, "whole")) == ([(1, 9), (2, 25), (1, 16)], [(None, 25), (None, 25)])


def test_an_instance_that_another_cuts_in_two_is_one_object(lake):
    values = np.zeros((10, 20), np.uint8)
    values[4:6, 2:16] = 1
    values[:, 9:12] = 2
    lake.run(*import_picture(lake, values))
    assert regions(lake) == [(None, 22), (None, 30)]


@pytest.mark.parametrize("scale", [0.2, 0.23, 0.5])
def test_circles_that_lie_on_nothing_at_the_videos_scale_are_refused(lake, scale):
    lake.run("ingest", discs.cine(lake.folder / "a.cine", 3), "--mm-per-px", scale)
    rows = [
        f"{frame},{0.2 * (column + step * frame + 0.5)},{0.2 * (discs.HEIGHT - row - 0.5)},1.2"
        for frame in range(discs.FRAMES)
        for row, column, step in discs.FLIGHTS
    ]
    (lake.folder / "a.csv").write_text("\n".join(["frame,x_mm,y_mm,diameter_mm", *rows]))
    result = lake.attempt("import", "old", "a.csv", "--format=circles")
    assert result.returncode == (scale != 0.2)
    if result.returncode:
        assert float(result.stderr.split("at about ")[1].split()[0]) == pytest.approx(0.2, rel=0.02)


def test_a_video_of_under_three_frames_has_no_background(lake):
    for frames in (1, 2, 3):
        lake.ingest_array(f"v{frames}", noise((frames, 4, 4), seed=frames))
    lake.run("label", "mask", "threshold(image, 'below', 0.6, background)")
    assert lake.values("SELECT count(mask) FROM frames GROUP BY video ORDER BY video") == [0, 0, 3]
