"""From frames to millimetres and metres a second, against known answers."""

import csv

import graphs
import numpy as np
import pytest
import segmentation_models_pytorch as smp
import tifffile
import torch
from harness import BUILTIN, BUILTIN_CARD, Lake
from oracles import assert_regions, with_background
from pytest import approx
from skimage.draw import disk
from skimage.measure import label

DARK = "threshold(image, 'below', 1000)"


def ingest_beads(lake, data):
    lake.run("ingest", data / "beads-flume/frames", "--fps", 130, "--mm-per-px", 0.2056)
    return np.array([tifffile.imread(file) for file in sorted((data / "beads-flume/frames").iterdir())])


def test_real_beads_equal_onnxruntime_and_regionprops(lake, data):
    frames = ingest_beads(lake, data)
    lake.run("label", "mask", BUILTIN)
    expected = graphs.infer(BUILTIN_CARD.with_suffix(".onnx"), np.float32(with_background(frames) / 65535)) > 0
    assert np.array_equal(lake.masks("mask", "frames"), expected)
    assert_regions(lake.sql("SELECT * FROM regions"), [label(mask, connectivity=2) for mask in expected])


def test_free_black_beads_have_their_size_and_speed(lake, data):
    ingest_beads(lake, data)
    dark = graphs.parse("y = Sub(level, x)", level=np.float32(0.5))
    lake.run("model", "add", "dark", graphs.save(lake.folder, dark, 'method = "minmax"'))
    lake.run("label", "mask", "segment('dark', image)")
    # Beads that touch make one long region, and the rims of clear beads make small scraps.
    query = "SELECT diameter_mm, speed_m_s, angle_deg FROM fragments WHERE roundness > 0.9 AND diameter_px > 10"
    diameters, speeds, angles = np.transpose(lake.rows(query))
    print(f"{len(diameters)} beads: {np.median(diameters):.2f} mm, {np.median(speeds):.3f} m/s")
    assert len(diameters) >= 10
    assert np.median(diameters) == approx(6, rel=0.1)
    assert speeds.max() <= 0.83
    assert np.median(np.abs(angles)) > 150

    with open(data / "beads-flume/tracks.csv") as table:
        truth = np.array([[float(row[k]) for k in ["frame", "x", "y", "track_id"]] for row in csv.DictReader(table)])
    rows = lake.rows("""SELECT first_frame, last_frame, x, y, speed_m_s
        FROM sightings JOIN fragments USING (video, track)
        WHERE roundness > 0.9 AND diameter_px > 10 AND clean_sightings >= 10 AND frame = first_frame""")
    assert len(rows) >= 5
    for first, last, x, y, speed in rows:
        here = truth[truth[:, 0] == first]
        bead = here[np.hypot(here[:, 1] - 1 - x, here[:, 2] - 1 - y).argmin(), 3]
        own = truth[(truth[:, 3] == bead) & (truth[:, 0] >= first) & (truth[:, 0] <= last)]
        assert speed == approx(np.hypot(*np.polyfit(own[:, 0], own[:, 1:3], 1)[0]) * 0.026728, rel=0.03)


def test_a_real_unet_equals_onnxruntime(lake, data):
    frames = ingest_beads(lake, data)
    mean, std = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    tensors = ((frames[..., None] / 255 - mean) / std).astype(np.float32).transpose(0, 3, 1, 2)
    torch.manual_seed(0)
    network = smp.Unet("efficientnet-b0", encoder_weights=None, classes=1)
    # A few steps towards the dark pixels, so that the masks have edges to disagree on.
    optimiser = torch.optim.Adam(network.parameters(), 3e-3)
    crops = torch.from_numpy(tensors[:4, :, 32:160, :256])
    for _ in range(30):
        optimiser.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(network(crops), (crops[:, :1] < 0).float()).backward()
        optimiser.step()
    free = {axis: torch.export.Dim.DYNAMIC for axis in (2, 3)}
    torch.onnx.export(network.eval(), (crops[:1],), lake.folder / "unet.onnx", dynamic_shapes=(free,))
    assert (lake.folder / "unet.onnx.data").exists()
    scale = f'scale = {{ method = "range", low = 0, high = 255, mean = {mean}, std = {std} }}'
    (lake.folder / "unet.toml").write_text(f'task = "segment"\nonnx = "unet.onnx"\noutput = "logit"\n{scale}')
    print(lake.run("model", "add", "unet", "unet.toml").stdout)
    print(lake.run("label", "mask", "segment('unet', image)").stdout)
    expected = graphs.infer(lake.folder / "unet.onnx", np.ascontiguousarray(tensors)) > 0
    print(f"{expected.mean():.1%} foreground")
    assert 0.05 < expected.mean() < 0.95
    assert np.array_equal(lake.masks("mask", "frames"), expected)


def discs(count=12):
    """One disc flies up and to the left from beyond the border, and one stays put."""
    frames = np.full((count, 200, 300), 3000, np.uint16)
    for i, frame in enumerate(frames):
        frame[disk((180 - 9 * i, 299 - 12 * i), 10, shape=frame.shape)] = 200
        frame[disk((30, 40), 4)] = 200
    return frames


def test_units_and_directions(lake):
    lake.ingest_array("a", discs(), "--fps", 2000, "--mm-per-px", 0.5)
    lake.run("label", "mask", DARK)
    (found,) = lake.sql("SELECT * FROM fragments")
    diameter = 2 * np.sqrt(len(disk((0, 0), 10)[0]) / np.pi) * 0.5
    assert [found["diameter_mm"], found["volume_mm3"]] == approx([diameter, np.pi / 6 * diameter**3])
    assert [found["speed_m_s"], found["angle_deg"]] == approx([15, np.degrees(np.arctan2(9, -12))])
    assert lake.values("SELECT status FROM tracks ORDER BY status") == ["fragment", "still"]


def test_missing_calibration_gives_null(lake):
    lake.ingest_array("a", discs())
    lake.run("label", "mask", DARK)
    query = "SELECT diameter_mm, volume_mm3, speed_m_s, speed_px_frame FROM fragments"
    assert lake.rows(query) == [(None, None, None, approx(15))]
    lake.run("ingest", "a.tif", "--mm-per-px", 1)
    assert lake.rows("SELECT diameter_mm > 0, speed_m_s FROM fragments") == [(True, None)]


def test_missing_files_do_not_speed_things_up(lake):
    (lake.folder / "a").mkdir()
    for i, frame in enumerate(discs()):
        if i not in (5, 6):
            tifffile.imwrite(lake.folder / f"a/{i}.tif", frame)
    lake.run("ingest", "a", "--fps", 2000, "--mm-per-px", 0.5)
    lake.run("label", "mask", DARK)
    assert lake.values("SELECT speed_m_s FROM fragments") == approx([15])


@pytest.mark.parametrize("angle", [0, 180, -70])
def test_a_simulated_shot_gives_its_truth_back(lake, angle):
    shot = ["--width=640", "--height=480", "--frames=150", "--fragments=30", "--speed-m-s=120"]
    lake.run("simulate", "shot.cine", *shot, f"--angle-deg={angle}", "--structure")
    lake.run("ingest", "shot.cine", "--mm-per-px", 0.1)
    lake.run("label", "mask", BUILTIN)
    lake.run("import", "truth", "shot.masks.csv", "--format", "rle-csv")
    assert lake.value("SELECT avg(mask_iou(mask, truth)) FROM frames WHERE mask_area(truth) > 0") > 0.9
    summary = """SELECT count(*), avg(speed_m_s), sum(pow(diameter_mm, 3)), avg(sin(radians(angle_deg))),
        avg(cos(radians(angle_deg))) FROM {} WHERE diameter_mm > 0.3"""
    (truth,) = lake.rows(summary.format("'shot.fragments.csv'"))
    for table in ["fragments", "fragments('truth')"]:
        (found,) = lake.rows(summary.format(table))
        assert found[0] == approx(truth[0], abs=2)
        assert found[1] == approx(truth[1], rel=0.02)
        assert found[2] == approx(truth[2], rel=0.1)
        assert found[3:] == approx(truth[3:], abs=0.02)


def test_a_simulation_depends_on_its_seed_alone(tmp_path):
    def film(name, *arguments):
        Lake(tmp_path).run("simulate", name, "--width=64", "--height=48", "--frames=9", *arguments)
        return (tmp_path / name).read_bytes()

    assert film("a.cine", "--threads=1") == film("b.cine", "--threads=3") != film("c.cine", "--seed=2")


def test_dust_dims_the_frames_but_is_in_no_true_mask(lake):
    for name, options in [("clear", []), ("dusty", ["--dust"])]:
        lake.run("simulate", f"{name}.cine", "--width=320", "--height=200", "--frames=4", *options)
        lake.run("ingest", f"{name}.cine")
        lake.run("import", "truth", f"{name}.masks.csv", "--format", "rle-csv")
    query = "SELECT sum(image_stats(image)['sum']), sum(mask_area(truth)) FROM frames GROUP BY video ORDER BY video"
    clear, dusty = lake.rows(query)
    assert dusty[0] < 0.99 * clear[0] and dusty[1] == clear[1] > 0


def test_an_empty_shot_has_no_fragments(lake):
    lake.run("simulate", "shot.cine", "--width=320", "--height=200", "--frames=20", "--fragments=0", "--structure")
    lake.run("ingest", "shot.cine")
    lake.run("label", "mask", BUILTIN)
    assert lake.value("SELECT count(*) FROM fragments") == 0
