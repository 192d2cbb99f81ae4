"""The lake never goes back in silence, and holds each film once and whole."""

import json
import shutil

import cameras
import discs
import numpy as np
import pytest
import tifffile
from harness import noise
from PIL import Image

JOB = '[[ingest]]\nfrom = "incoming"\nsettle = "0s"\n'
DARK = "threshold(image, 'below', 100)"


def night(lake, status=0, job=JOB):
    (lake.folder / "job.toml").write_text(job)
    result = lake.attempt("run", "job.toml", "--format=json")
    assert result.returncode == status, result.stdout
    return json.loads(result.stdout)["ingest"][0]


def videos(lake):
    return dict(lake.rows("SELECT video, frames FROM videos"))


@pytest.fixture
def six_versions(lake):
    lake.ingest_array("a", noise((2, 4, 4)))
    for number in range(2, 7):
        lake.run("set", "--video", "a", f"note={number}")
    return lake


def lose(lake, *versions):
    for version in versions:
        (lake.path / f"manifests/{version:012}.json").unlink()


@pytest.mark.parametrize("lost", [[6], [4, 5, 6], [1, 2, 3, 4, 5, 6]])
def test_the_loss_of_the_newest_manifest_stops_every_command_until_it_is_repaired(six_versions, lost):
    lake = six_versions
    lose(lake, *lost)
    reader, writer = ("sql", "SELECT note FROM videos"), ("set", "--video", "a", "note=0")
    for command in [reader, writer, ["ingest", "a.tif"], ["verify"], ["gc", "--delete"]]:
        assert "manifests/000000000006.json is missing" in lake.refuse(*command)
    assert lake.run("verify", "--repair").stdout.count("brought back") == len(lost)
    assert lake.values(reader[1]) == [6]


def test_a_gap_of_any_length_hides_no_later_version(six_versions):
    lake = six_versions
    lose(lake, 2, 3, 4, 5)
    # A lake from before the copies has none.
    shutil.rmtree(lake.path / "commits")
    assert "000000000002.json" in lake.run("set", "--video", "a", "other=1").stderr
    assert lake.rows("SELECT note, other FROM videos") == [(6, 1)]
    assert "4 file(s) are missing" in lake.refuse("verify")


def test_a_lake_without_copies_shows_a_lost_commit_by_its_files(six_versions):
    lose(six_versions, 6)
    shutil.rmtree(six_versions.path / "commits")
    assert "000000000006.json seems to be lost" in six_versions.run("status").stderr
    assert "1 file(s) are missing" in six_versions.refuse("verify")


def test_a_damaged_manifest_is_repaired_from_its_copy(six_versions):
    (six_versions.path / "manifests/000000000006.json").write_text("{")
    assert "cannot read" in six_versions.refuse("status")
    six_versions.run("verify", "--repair")
    assert six_versions.value("SELECT note FROM videos") == 6


def test_a_removed_film_stays_out_wherever_it_turns_up(lake):
    incoming = lake.folder / "incoming"
    lake.run("ingest", discs.cine(incoming / "good.cine", 4), discs.cine(incoming / "bad.cine", 6))
    lake.run("remove", "video", "bad")
    assert night(lake)["removed"] == ["bad"]
    (incoming / "bad.cine").rename(incoming / "retake.cine")
    assert night(lake)["removed"] == ["bad"]
    version = lake.version()
    assert night(lake)["removed"] == ["bad"] and lake.version() == version
    assert videos(lake) == {"good": 10}
    lake.run("gc", "--keep=0s", "--delete")
    assert len(list(lake.path.glob("data/*/segments/*"))) == 1
    lake.run("ingest", incoming / "retake.cine")
    night(lake)
    assert videos(lake) == {"good": 10, "retake": 10}


def test_a_film_under_a_second_name_is_not_added_unless_that_is_asked_for(lake):
    lake.run("ingest", discs.cine(lake.folder / "tree/may/a.cine"))
    assert "'may/a' has the same frames" in lake.run("ingest", "tree", "--mm-per-px=9").stderr
    assert lake.value("SELECT mm_per_px FROM videos") is None
    assert videos(lake) == {"a": 10} and len(list(lake.path.glob("data/*/segments/*"))) == 1
    lake.run("ingest", "tree", "--duplicates")
    assert videos(lake) == {"a": 10, "may/a": 10}


def test_a_film_that_is_cut_short_leaves_nothing_and_is_uploaded_at_most_once(lake):
    (lake.folder / "incoming").mkdir()
    film = lake.folder / "incoming/long.tif"
    with tifffile.TiffWriter(film) as file:
        for frame in noise((1500, 4, 4)):
            file.write(frame, metadata=None)
    whole = film.read_bytes()
    film.write_bytes(whole[:-20])
    discs.cine(lake.folder / "incoming/good.cine")
    for _ in range(3):
        assert "long.tif" in night(lake, status=3)["failed"][0]
        assert len(list(lake.path.glob("data/*/segments/*"))) == 1
    assert len(list(lake.path.glob("data/*/segments"))) == 1
    film.write_bytes(whole)
    assert night(lake)["new"] == ["long"]


def test_restore_brings_back_corrections_and_keeps_later_ones(lake):
    def correct(**areas):
        masks = {int(name[1:]): np.arange(64).reshape(8, 8) < area for name, area in areas.items()}
        lake.run("correct", "mask", discs.pngs(lake.folder / str(lake.version()), "a", masks))

    lake.ingest_array("a", np.full((4, 8, 8), 200, np.uint8))
    lake.run("label", "mask", DARK)
    correct(f0=5, f1=6)
    version = lake.version()
    lake.run("correct", "mask", "--undo")
    correct(f1=20, f2=21)
    lake.run("restore", version, "mask")
    assert lake.values("SELECT mask_area(mask) FROM frames ORDER BY frame") == [5, 20, 21, 0]
    assert lake.value("SELECT corrected_frames FROM shots") == 3


FRAMES = noise((12, 6, 6), 8)


def copy_frames(lake, numbers):
    (lake.folder / "incoming/shot").mkdir(parents=True, exist_ok=True)
    for number in numbers:
        Image.fromarray(FRAMES[number]).save(lake.folder / f"incoming/shot/f{number}.png")


def test_a_sequence_that_has_grown_is_completed_and_keeps_its_labels(lake):
    job = f'{JOB}fps = 100\n[[label]]\ncolumn = "mask"\nexpression = "{DARK}"'
    copy_frames(lake, range(5))
    night(lake, job=job)
    lake.run("set", "--video", "shot", "mm_per_px=0.5")
    lake.run("correct", "mask", discs.pngs(lake.folder / "fix", "shot", {2: np.ones((6, 6), bool)}))
    copy_frames(lake, range(5, 12))
    assert night(lake, job=job)["new"] == ["shot"]
    assert lake.last_run() == (7, 5, 0)
    assert np.array_equal(lake.pictures("image", "shot"), FRAMES)
    assert np.array_equal(lake.masks("mask", "shot"), (FRAMES < 100) | (np.arange(12) == 2)[:, None, None])
    assert lake.rows("SELECT frames, fps, mm_per_px FROM videos") == [(12, 100, 0.5)]
    assert "unchanged shot" in lake.run("ingest", "incoming").stdout


def test_a_sequence_that_came_in_any_order_is_completed_unless_a_person_has_used_its_numbers(lake):
    copy_frames(lake, [3, 4, 9])
    night(lake)
    lake.run("label", "mask", DARK)
    copy_frames(lake, [1, 2, 5])
    night(lake)
    assert np.array_equal(lake.pictures("image", "shot"), FRAMES[[1, 2, 3, 4, 5, 9]])
    assert lake.value("SELECT count(mask) FROM frames") == 0
    lake.run("set", "--video", "shot", "window_start=2")
    copy_frames(lake, [0])
    assert "window_start would then be of the wrong frames" in night(lake, status=3)["failed"][0]


def test_a_removed_sequence_stays_out_when_it_grows(lake):
    copy_frames(lake, range(5))
    night(lake)
    lake.run("remove", "video", "shot")
    copy_frames(lake, range(5, 12))
    assert night(lake)["removed"] == ["shot"] and videos(lake) == {}


def test_a_longer_film_with_other_frames_is_not_taken_for_a_grown_one(lake):
    cameras.cine(lake.folder / "a.cine", noise((3, 4, 4)))
    lake.run("ingest", "a.cine")
    cameras.cine(lake.folder / "a.cine", noise((5, 4, 4), seed=1))
    assert "other content" in lake.refuse("ingest", "a.cine")
