"""Hundreds of tiny videos share tasks and cached files, and give what they give one by one."""

import shutil

import graphs
import numpy as np
import pytest
import tifffile
from harness import Lake
from servers import Cluster

VIDEOS = 300
JOB = """
[[ingest]]
from = "incoming"
sheet = "shots.csv"
settle = "0s"
[[label]]
column = "mask"
expression = "threshold(image, 'below', 1000)"
[[track]]
column = "mask"
"""
QUERIES = ["SELECT * FROM shots ORDER BY video", "SELECT * FROM tracks ORDER BY video, track"]


def write_videos(lake, numbers):
    """In each video, a square crosses the view. Its side depends on the video's number, and some videos have none."""
    (lake.folder / "incoming").mkdir(exist_ok=True)
    for number in numbers:
        frames = np.random.default_rng(number).integers(2000, 2016, (12, 16, 48), np.uint16)
        for frame in range(12):
            frames[frame, 4 : 4 + side(number), 2 + 3 * frame : 2 + 3 * frame + side(number)] = 100
        tifffile.imwrite(lake.folder / f"incoming/v{number:03}.tif", frames, photometric="minisblack")
    rows = "".join(f"v{number:03},1000,{scale(number)}\n" for number in range(numbers.stop))
    (lake.folder / "shots.csv").write_text(f"video,fps,mm_per_px\n{rows}")


def side(number):
    return [3, 0, 4, 5][number % 4]


def scale(number):
    return (1 + number) / 100


def group_files(lake):
    """A group's folder in the cache has no sightings."""
    return [file for file in lake.path.glob("cache/*/*") if not file.with_name("sightings").exists()]


@pytest.fixture(scope="module")
def first_night(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("night"))
    write_videos(lake, range(VIDEOS))
    (lake.folder / "job.toml").write_text(JOB)
    lake.run("run", "job.toml")
    return lake


@pytest.fixture
def lake(first_night, tmp_path):
    shutil.copytree(first_night.folder, tmp_path, dirs_exist_ok=True)
    return Lake(tmp_path)


def check_sizes(lake, count, *options):
    found = lake.rows("SELECT video, diameter_mm FROM fragments ORDER BY video", *options)
    numbers = [number for number in range(count) if side(number)]
    assert [video for video, _ in found] == [f"v{number:03}" for number in numbers]
    expected = [2 * side(number) / np.sqrt(np.pi) * scale(number) for number in numbers]
    assert [size for _, size in found] == pytest.approx(expected)


def report_text(lake):
    lake.run("report", "--output=report.html")
    return (lake.folder / "report.html").read_text()


def test_groups_give_what_the_videos_own_files_give(lake):
    assert 0 < len(group_files(lake)) < 30
    grouped = [lake.rows(query) for query in QUERIES]
    page = report_text(lake)
    for file in group_files(lake):
        file.unlink()
    assert [lake.rows(query) for query in QUERIES] == grouped
    assert report_text(lake) == page


def test_a_query_needs_only_the_groups_files_and_survives_their_damage(lake):
    kept = set(group_files(lake))
    for file in set(lake.path.glob("cache/*/*")) - kept:
        file.unlink()
    check_sizes(lake, VIDEOS)
    assert len(list(lake.path.glob("cache/*/sightings"))) < VIDEOS / 10
    for file in kept:
        file.write_bytes(file.read_bytes()[:-1])
    check_sizes(lake, VIDEOS)


def test_a_new_video_changes_one_group_and_a_new_setting_shows(lake):
    before = len(group_files(lake))
    write_videos(lake, range(VIDEOS, VIDEOS + 1))
    lake.run("run", "job.toml")
    assert len(group_files(lake)) <= before + 3
    check_sizes(lake, VIDEOS + 1)
    lake.run("gc", "--keep=0s")
    assert before <= len(group_files(lake)) <= before + 3

    lake.run("set", "--video=v100", "mm_per_px=2")
    lake.run("set", "--video=v102", "min_diameter_px=20")
    sizes = dict(lake.rows("SELECT video, diameter_mm FROM fragments"))
    assert sizes["v100"] == pytest.approx(12 / np.sqrt(np.pi)) and "v102" not in sizes


def test_a_cluster_labels_and_reads_them_as_one_process_does(lake):
    lake.run("model", "add", "m", graphs.save(lake.folder, graphs.brighter_than(0.5), 'method = "minmax"'))
    lake.run("label", "here", "segment('m', image)")
    with Cluster(lake) as cluster:
        lake.run("label", "there", "segment('m', image)", cluster.option)
        assert lake.last_run() == (12 * VIDEOS, 0, 0)
        check_sizes(lake, VIDEOS, cluster.option)
    same = "SELECT count(*) FROM frames WHERE mask_to_rle(here, 'rows') = mask_to_rle(there, 'rows')"
    assert lake.value(same) == 12 * VIDEOS
