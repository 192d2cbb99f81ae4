"""No command harms a user's file, and none reports an output that is not whole."""

import subprocess

import discs
import numpy as np
import pytest
from conftest import missing

MASK = "threshold(image, 'below', 2000)"
WRITERS = {
    "overlay": lambda out: ("export", "mask", out, "--format=overlay"),
    "rle": lambda out: ("export", "mask", out, "--format=rle-csv"),
    "coco": lambda out: ("export", "mask", out, "--format=coco"),
    "report": lambda out: ("report", "--output", out),
    "csv": lambda out: ("sql", "SELECT * FROM videos", "--format=csv", "--output", out),
    "json": lambda out: ("sql", "SELECT * FROM videos", "--format=json", "--output", out),
    "parquet": lambda out: ("sql", "SELECT * FROM videos", "--format=parquet", "--output", out),
    "copy": lambda out: ("sql", f"COPY (SELECT video FROM videos) TO '{out}' STORED AS CSV"),
}


@pytest.fixture
def labelled(lake):
    lake.run("ingest", discs.cine(lake.folder / "a.cine"))
    lake.run("label", "mask", MASK)
    return lake


@pytest.mark.parametrize("writer", WRITERS)
def test_an_output_replaces_its_own_kind_and_never_a_film(labelled, ffmpeg, writer):
    film = labelled.folder / "shot.mkv"
    subprocess.run([ffmpeg, "-v", "error", "-f", "lavfi", "-i", "testsrc=d=0.2", film], check=True)
    original = film.read_bytes()
    assert "shot.mkv: it would replace a file that is not" in labelled.refuse(*WRITERS[writer]("shot.mkv"))
    assert film.read_bytes() == original
    for _ in range(2):
        labelled.run(*WRITERS[writer]("new.mkv" if writer == "overlay" else "new.out"))


@pytest.mark.parametrize("name", ["a.mp4", "a.mov", "a.webm", "a.avi"])
def test_an_overlay_is_known_again_in_each_container(labelled, ffmpeg, name):
    for _ in range(2):
        assert "wrote 10 frames" in labelled.run(*WRITERS["overlay"](name)).stdout


def test_a_users_tables_and_labels_are_not_taken_for_exports(labelled):
    files = {
        "rle": ("shots.csv", "video,mm_per_px\na,0.1\n"),
        "coco": ("drawn.json", '{"images": [], "annotations": [], "categories": []}'),
        "json": ("drawn.json", '{"images": [], "annotations": [], "categories": []}'),
        "report": ("index.html", "<!doctype html><title>Our lab</title>"),
        "csv": ("job.toml", 'output = "results"'),
    }
    for writer, (name, text) in files.items():
        (labelled.folder / name).write_text(text)
        assert "would replace" in labelled.refuse(*WRITERS[writer](name))
        assert (labelled.folder / name).read_text() == text


def test_a_query_beside_a_film_does_not_make_it_a_simulated_one(labelled):
    labelled.run("sql", "SELECT * FROM fragments", "--output=a.fragments.csv")
    assert "is not simulated" in labelled.refuse("simulate", "a.cine", "--frames=2")


def test_a_job_does_not_publish_over_a_film(labelled):
    original = (labelled.folder / "a.cine").read_bytes()
    (labelled.folder / "job.toml").write_text('output = "."\n[report]\nname = "a.cine"')
    assert "would replace" in labelled.refuse("run", "job.toml")
    assert (labelled.folder / "a.cine").read_bytes() == original


@pytest.fixture
def disk(lake):
    """A file system of 1 MiB, and the way to fill it."""
    folder = lake.folder / "disk"
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", folder], capture_output=True).returncode:
        missing("the right to mount a tmpfs")

    def fill(spare=0):
        (folder / "spare").write_bytes(bytes(spare))
        with pytest.raises(OSError, match="No space"):
            (folder / "other").write_bytes(bytes(1 << 20))
        (folder / "spare").unlink()

    yield folder, fill
    subprocess.run(["umount", folder], check=True)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_film_that_does_not_fit_the_disk_fails(lake, ffmpeg, disk, name):
    folder, fill = disk
    lake.ingest_array("a", np.random.default_rng(0).integers(0, 4096, (10, 64, 64), np.uint16))
    lake.run("label", "mask", MASK)
    fill(spare=4096)
    assert f"cannot write disk/{name}" in lake.refuse(*WRITERS["overlay"](f"disk/{name}"))
    assert [file.name for file in folder.iterdir()] == ["other"]


def test_gc_frees_a_full_disk(lake, disk):
    folder, fill = disk
    lake.env["FRAMELAKE_LAKE"] = str(folder / "lake")
    for seed, name in enumerate("ab"):
        lake.ingest_array(name, np.random.default_rng(seed).integers(0, 256, (4, 256, 256), np.uint8))
    lake.run("remove", "video", "b")
    fill()
    assert "No space" in lake.refuse("set", "--video", "a", "note=1")
    assert "Versions 1 to 2 are given up" in lake.run("gc", "--keep=0s", "--delete").stdout
    lake.run("set", "--video", "a", "note=1")
    assert "0 problem(s)" in lake.run("verify").stdout
