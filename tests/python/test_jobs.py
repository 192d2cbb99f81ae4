"""A job does what is due and no more, says why, and lets nothing fail in silence."""

import contextlib
import csv
import json
import os
import re
import shutil
import signal
import subprocess
import threading
import time

import boto3
import cameras
import discs
import graphs
import numpy as np
import pyarrow.parquet as pq
import pytest
import servers
import tifffile
from discs import BAD, GOOD, SEGMENT
from harness import PROJECT, noise
from PIL import Image
from proxy import proxy
from trap import long_video

SHEET = "video,mm_per_px,pellet_diameter_mm,pellet_length_mm\na,0.1,8,8\nb,0.2,8,8\nc,0.3,8,8\n"
INGEST = '[[ingest]]\nfrom = "incoming"\nsettle = "0s"\n'
LABEL = f'[[label]]\ncolumn = "mask"\nexpression = "{SEGMENT}"\n'
OUTPUT = 'output = "results"\n'
FAILED, STOPPED = 3, 1
SETTLE_S = 3


def shipped(name):
    return (PROJECT / "jobs" / name).read_text()


NIGHTLY = shipped("nightly.toml").replace("[[ingest]]\n", '[[ingest]]\nsettle = "0s"\n')


def step(kind, **fields):
    return f"[[{kind}]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in fields.items())


class Site:
    """A job's folder. It is not the one that the command runs in."""

    def __init__(self, lake):
        self.lake, self.folder = lake, lake.folder / "site"
        self.job, self.sheet = self.folder / "job.toml", self.folder / "shots.csv"
        self.incoming, self.results = self.folder / "incoming", self.folder / "results"
        self.incoming.mkdir(parents=True)
        self.sheet.write_text(SHEET)

    def write(self, *parts):
        self.job.write_text("\n".join(parts))

    def film(self, name, radius=5):
        return discs.cine(self.incoming / f"{name}.cine", radius)

    def attempt(self, *arguments, status=0):
        result = self.lake.attempt("run", self.job, *arguments)
        assert result.returncode == status, result.stdout + result.stderr
        return result

    def run(self, *arguments, status=0):
        summary = json.loads(self.attempt("--format", "json", *arguments, status=status).stdout)
        assert summary["status"] == {0: "ok", FAILED: "failed", STOPPED: "stopped"}[status]
        return summary

    def dry_run(self):
        before = state(self.lake.folder)
        summary = self.run("--dry-run")
        assert summary["dry_run"] and state(self.lake.folder) == before
        return summary

    def table(self, name="shots.csv"):
        return list(csv.DictReader((self.results / name).read_text().splitlines()))

    def videos(self):
        return dict(self.lake.rows("SELECT video, frames FROM videos"))


@pytest.fixture
def site(lake):
    return Site(lake)


@pytest.fixture
def nightly(site):
    """Two films, a sheet and a model, before the first night."""
    site.write(NIGHTLY)
    site.film("a", 5)
    site.film("b", 7)
    discs.add_model(site.lake, GOOD)
    return site


@pytest.fixture(scope="module")
def store(tmp_path_factory, minio_program):
    with servers.Minio(minio_program, tmp_path_factory.mktemp("minio")) as store:
        yield store


@pytest.fixture
def bucket(store, lake):
    lake.env |= store.variables
    keys = dict(aws_access_key_id=servers.KEY, aws_secret_access_key=servers.SECRET)
    bucket = boto3.resource("s3", "us-east-1", endpoint_url=store.url, **keys).Bucket("bucket")
    yield bucket
    for item in bucket.objects.all():
        item.delete()


def state(folder):
    """It changes when a file is written, even with the same bytes."""
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def intake(summary):
    (only,) = summary["ingest"]
    return only


def reasons(summary, part="steps"):
    """Why each step that was due was so."""
    return {one.get("name") or one["column"]: one["due_because"] for one in summary[part] if one["due_because"]}


def assert_results_are_the_lakes(site):
    query = "SELECT * FROM videos JOIN shots USING (video) ORDER BY video"
    assert (site.results / "shots.csv").read_text() == site.lake.run("sql", "--format", "csv", query).stdout
    written = pq.read_table(site.results / "fragments.parquet", columns=["video", "track", "diameter_mm"])
    assert written.to_pylist() == site.lake.sql("SELECT video, track, diameter_mm FROM fragments ORDER BY 1, 2")
    site.lake.run("report", "--output", "report.html")
    assert (site.results / "report.html").read_text() == (site.lake.folder / "report.html").read_text()


def test_the_nightly_job_does_only_what_is_new(nightly):
    lake = nightly.lake
    first = nightly.run()
    assert intake(first)["new"] == ["a", "b"]
    assert (first["lake_version"], first["labels"][0]["frames_computed"]) == (lake.version(), 20)
    assert [one["count"] for one in first["steps"]] == [2, 0, 0, 0, 0, 2, 6, 2]
    assert json.loads((nightly.results / "summary.json").read_text()) == first
    shots = [(row["video"], row["campaign"], row["mm_per_px"], row["fragments"]) for row in nightly.table()]
    assert shots == [("a", "spring", "0.1", "3"), ("b", "spring", "0.2", "3")]
    assert np.array_equal(lake.masks("mask", "b"), discs.masks(7))
    assert_results_are_the_lakes(nightly)

    before = state(lake.folder)
    text = nightly.attempt().stdout
    assert "0 added, 0 waiting, 0 failed\nlabel mask: up to date\n" in text and text.count("as last time") == 8
    assert text.splitlines()[-1].startswith(f"ok: version {first['lake_version']} of the lake")
    after = state(lake.folder)
    assert [path.name for path in after if after[path] != before.get(path)] == ["summary.json"]

    nightly.film("c", 4)
    third = nightly.run()
    assert (intake(third)["new"], intake(third)["videos"]) == (["c"], 3)
    assert lake.last_run() == (10, 20, 0)
    assert set(reasons(third).values()) == {"the lake has changed"}
    assert_results_are_the_lakes(nightly)


def test_the_nightly_job_waits_a_minute_for_a_file(nightly):
    nightly.write(shipped("nightly.toml"))
    assert len(intake(nightly.run())["waiting"]) == 2
    assert nightly.videos() == {}


@pytest.mark.parametrize("place", ["embedded", "cluster"])
def test_the_relabel_job(site, place):
    lake = site.lake
    site.write(shipped("relabel.toml"))
    lake.run("ingest", site.film("a", 5), site.film("b", 7))
    discs.add_model(lake, BAD)
    lake.run("label", "mask", SEGMENT)
    discs.add_model(lake, GOOD)
    with contextlib.ExitStack() as stack:
        options = [stack.enter_context(servers.Cluster(lake)).option] if place == "cluster" else []
        assert reasons(site.run(*options), "labels") == {"mask": "the model 'plume' has changed"}
        assert reasons(site.run(*options), "labels") == {}
    assert (lake.value("SELECT max(executors) FROM runs") > 0) == (place == "cluster")
    assert np.array_equal(lake.masks("mask", "a"), discs.masks(5))
    shots = lake.run("sql", "--format", "csv", "SELECT * FROM shots ORDER BY video").stdout
    assert (site.folder / "relabelled/shots.csv").read_text() == shots
    assert re.search(r'"largest":-0\.\d', (site.folder / "relabelled/report.html").read_text())


def test_a_bad_file_fails_the_job_but_stops_nothing(nightly):
    whole = nightly.film("c", 4).read_bytes()
    (nightly.incoming / "c.cine").write_bytes(whole[: len(whole) // 2])
    (nightly.incoming / "empty.tif").touch()
    (nightly.incoming / "notes.txt").write_text("no film")
    (nightly.incoming / ".d.cine.Xy12").write_bytes(whole)
    result = nightly.attempt(status=FAILED)
    assert re.findall(r"FAILED: \S*/incoming/(\S+):", result.stdout) == ["c.cine", "empty.tif"]
    assert "these failed: 2 file(s)" in result.stderr
    assert [row["video"] for row in nightly.table()] == ["a", "b"]
    assert len(intake(nightly.run(status=FAILED))["failed"]) == 2
    nightly.film("c", 4)
    (nightly.incoming / "empty.tif").unlink()
    assert intake(nightly.run())["new"] == ["c"]


def test_a_known_file_that_is_written_again(site):
    site.write(INGEST, "mm_per_px = 0.1")
    site.film("a")
    site.run()
    site.lake.run("set", "--video", "a", "mm_per_px=0.4")
    site.film("a")
    assert intake(site.run())["new"] == []
    assert site.lake.value("SELECT mm_per_px FROM videos") == 0.4
    assert intake(site.dry_run())["new"] == []
    site.film("a", 7)
    (error,) = intake(site.run(status=FAILED))["failed"]
    assert "a.cine: the lake already has a video 'a' with other content" in error
    assert np.array_equal(site.lake.pictures("image", "a"), discs.film())


def test_one_film_in_two_folders_makes_no_version_each_night(site):
    site.write(INGEST, INGEST.replace("incoming", "backup"))
    site.film("a")
    shutil.copytree(site.incoming, site.folder / "backup")
    assert site.run()["lake_version"] == site.run()["lake_version"]


def test_a_film_that_is_moved_is_not_counted_twice(site):
    site.write(INGEST)
    film = site.film("a")
    site.run()
    (site.incoming / "done").mkdir()
    film.rename(site.incoming / "done/a.cine")
    assert intake(site.run())["notes"] == ["a: 'done/a' has the same frames, so it is not added"]
    assert site.videos() == {"a": 10}
    assert intake(site.dry_run())["new"] == []


def test_the_sheet_may_come_after_the_film(nightly):
    nightly.sheet.write_text("video,mm_per_px\na,0.1\n")
    summary = nightly.run(status=FAILED)
    assert intake(summary)["not_in_sheet"] == ["b"]
    assert [(row["video"], row["mm_per_px"]) for row in summary["steps"][1]["examples"]] == [("b", None)]
    nightly.sheet.write_text(SHEET)
    assert intake(nightly.dry_run())["changed_by_sheet"] == 2
    assert reasons(nightly.run(), "labels") == {}
    assert [row["mm_per_px"] for row in nightly.table()] == ["0.1", "0.2"]


def test_the_sheet_still_applies_to_a_film_that_was_moved_away(site):
    site.write(INGEST, 'sheet = "shots.csv"')
    film = site.film("a")
    site.run()
    film.unlink()
    site.sheet.write_text("video,mm_per_px\na,0.5\n")
    site.run()
    assert site.lake.value("SELECT mm_per_px FROM videos") == 0.5


@pytest.mark.parametrize(("text", "cause"), [(None, "does not exist"), ("video,mm_per_px\na,wide\n", "wide")])
def test_a_bad_sheet_fails_the_job_but_the_films_come_in(site, text, cause):
    site.write(INGEST, 'sheet = "shots.csv"')
    site.film("a")
    site.sheet.write_text(text) if text else site.sheet.unlink()
    (error,) = intake(site.run(status=FAILED))["failed"]
    assert str(site.sheet) in error and cause in error
    assert site.videos() == {"a": 10}


def test_a_table_never_overwrites_the_sheet(nightly):
    nightly.write(NIGHTLY.replace(OUTPUT, 'output = "."\n'))
    result = nightly.lake.attempt("run", nightly.job)
    assert nightly.sheet.read_text() == SHEET
    assert result.returncode == STOPPED and "sheet" in result.stderr


def test_a_removed_film_stays_out_until_another_takes_its_place(site):
    site.write(INGEST)
    site.film("a", 5)
    site.film("b", 7)
    site.run()
    site.lake.run("remove", "video", "a")
    site.lake.run("gc", "--keep", "0s", "--delete")
    assert intake(site.dry_run())["new"] == []
    assert "left out, since they were removed: a" in site.attempt().stdout
    assert site.videos() == {"b": 10}
    site.film("a", 4)
    assert intake(site.run())["new"] == ["a"]
    assert np.array_equal(site.lake.pictures("image", "a"), discs.film(4))


def test_a_removed_film_that_is_ingested_again_gets_its_row_of_the_sheet(site):
    site.write(INGEST, 'sheet = "shots.csv"')
    film = site.film("a")
    site.run()
    site.lake.run("remove", "video", "a")
    site.lake.run("ingest", film)
    assert intake(site.run())["removed"] == []
    assert site.lake.value("SELECT mm_per_px FROM videos") == 0.1


def test_a_sequence_with_a_frame_out_of_reach_is_not_stored_short(site):
    site.write(INGEST)
    (site.incoming / "q").mkdir()
    for number, frame in enumerate(noise((3, 4, 4), bits=8)):
        Image.fromarray(frame).save(site.incoming / f"q/f{number}.png")
    last, away = site.incoming / "q/f2.png", site.folder / "away.png"
    last.rename(site.folder / "aside.png")
    last.symlink_to(away)
    assert "f2.png" in intake(site.run(status=FAILED))["failed"][0]
    assert "f2.png" in site.lake.refuse("ingest", site.incoming)
    (site.folder / "aside.png").rename(away)
    site.run()
    assert site.videos() == {"q": 3}


def one_of_each_kind(folder):
    """Writes six films, and gives each one's frames."""
    names = ["solo", "pngs", "pages", "shot_1", "shot_2", "pair"]
    films = {name: noise((4, 6, 8), seed=seed) for seed, name in enumerate(names)}
    for name in ["pngs", "pages"]:
        (folder / name).mkdir(parents=True)
    cameras.cine(folder / "solo.cine", films["solo"])
    for number in range(4):
        Image.fromarray(films["pngs"][number]).save(folder / f"pngs/f{number}.png")
        tifffile.imwrite(folder / f"pages/f{number}.tif", films["pages"][number])
    for name in ["shot_1", "shot_2"]:
        tifffile.imwrite(folder / f"{name}.tif", films[name], photometric="minisblack")
    cameras.photron(folder / "pair.mraw", films["pair"], 16, 12)
    return films


@contextlib.contextmanager
def repeating(action):
    action()
    done = threading.Event()

    def repeat():
        while not done.wait(0.1):
            action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@pytest.mark.parametrize("place", ["folder", "bucket"])
def test_files_that_are_being_copied_wait_and_come_in_whole(site, place, request):
    camera = site.lake.folder / "camera"
    films = one_of_each_kind(camera)
    files = {str(path.relative_to(camera)): path.read_bytes() for path in camera.rglob("*.*")}
    bucket = request.getfixturevalue("bucket") if place == "bucket" else None
    site.write(step("ingest", **{"from": "s3://bucket/in" if bucket else "incoming"}, settle=f"{SETTLE_S}s"))

    def copy(files):
        for name, data in files.items():
            if bucket:
                bucket.put_object(Key=f"in/{name}", Body=data)
            else:
                (site.incoming / name).parent.mkdir(exist_ok=True)
                (site.incoming / name).write_bytes(data)

    # The two sequences would pass for whole films of three frames.
    growing = {name: files[name][: len(files[name]) // 2] for name in ["solo.cine", "shot_2.tif", "pair.mraw"]}
    growing |= {name: files[name] for name in ["pngs/f2.png", "pages/f2.tif"]}
    late = {name: files[name] for name in [*growing, "pngs/f3.png", "pages/f3.tif"]}
    copy({name: data for name, data in files.items() if name not in late})
    time.sleep(SETTLE_S)
    with repeating(lambda: copy(growing)):
        first = intake(site.run())
    assert (first["new"], first["failed"]) == (["shot_1"], [])
    waiting = ["pages/f0.tif and 2 more", "pair.mraw", "pngs/f0.png and 2 more", "shot_2.tif", "solo.cine"]
    assert sorted(first["waiting"]) == [f"{first['from']}/{name}" for name in waiting]

    copy(late)
    time.sleep(SETTLE_S)
    second = intake(site.run())
    assert (sorted(second["new"]), second["waiting"]) == (sorted(films.keys() - {"shot_1"}), [])
    sums = site.lake.rows("SELECT video, image_stats(image)['sum'] FROM frames ORDER BY video, frame")
    assert sums == [(name, frame.sum()) for name in sorted(films) for frame in films[name]]
    assert intake(site.dry_run())["new"] == []


def test_a_copy_that_keeps_its_old_time_waits_too(site):
    site.write(INGEST.replace("0s", "1h"))
    os.utime(site.film("a"), (0, 0))
    assert intake(site.run())["waiting"] == [str(site.incoming / "a.cine")]


@pytest.mark.parametrize("absent", ["pair.cih", "pair.mraw"])
def test_half_a_photron_pair_is_never_passed_over_in_silence(site, absent):
    site.write(INGEST)
    cameras.photron(site.incoming / "pair.mraw", noise((4, 6, 8)), 16, 12)
    (site.incoming / absent).rename(site.folder / absent)
    first = intake(json.loads(site.lake.attempt("run", site.job, "--format", "json").stdout))
    (mention,) = first["waiting"] + first["failed"]
    assert "pair." in mention
    (site.folder / absent).rename(site.incoming / absent)
    assert intake(site.run())["new"] == ["pair"]


def test_films_sheet_and_results_in_a_bucket(nightly, bucket):
    job = NIGHTLY
    for name in ["incoming", "shots.csv", "results"]:
        job = job.replace(f' = "{name}"', f' = "s3://bucket/{name}"', 1)
    nightly.write(job.replace('name = "s3://bucket/', 'name = "'))
    odd = "day 1/é #2 100%"
    bucket.put_object(Key="shots.csv", Body=f"{SHEET}{odd},0.4,8,8\n".encode())
    # A folder, as a web console makes it.
    bucket.put_object(Key="incoming/day 1/", Body=b"")
    for key, film in [("incoming/a", "a"), (f"incoming/{odd}", "b"), ("incoming-old/b", "b")]:
        bucket.put_object(Key=f"{key}.cine", Body=(nightly.incoming / f"{film}.cine").read_bytes())
    bucket.put_object(Key="incoming/bad.cine", Body=b"not a film")

    first = intake(nightly.run(status=FAILED))
    assert first["new"] == ["a", odd]
    assert first["failed"][0].startswith("s3://bucket/incoming/bad.cine: ")
    nightly.results.mkdir()
    for item in bucket.objects.filter(Prefix="results/"):
        (nightly.folder / item.key).write_bytes(item.get()["Body"].read())
    assert_results_are_the_lakes(nightly)
    assert [row["mm_per_px"] for row in nightly.table()] == ["0.1", "0.4"]

    bucket.Object("incoming/bad.cine").delete()
    bucket.Object("results/shots.csv").delete()
    bucket.Object("results/report.html").put(Body=b"edited")
    assert set(reasons(nightly.run())) == {"shots.csv", "report.html"}
    assert bucket.Object("results/shots.csv").get()["Body"].read() == (nightly.results / "shots.csv").read_bytes()


def test_a_known_film_is_not_fetched_again(site, bucket, store):
    camera = site.lake.folder / "camera"
    films = one_of_each_kind(camera)
    for path in camera.rglob("*.*"):
        bucket.put_object(Key=f"in/{path.relative_to(camera)}", Body=path.read_bytes())
    site.write(INGEST.replace("incoming", "s3://bucket/in"))
    assert sorted(intake(site.run())["new"]) == sorted(films)
    bucket.put_object(Key="in/more.cine", Body=site.film("more").read_bytes())
    fetched = []

    def overhear(request):
        fetched.extend(re.findall(r"^/bucket/([^?]+)", request.path))
        request.relay()

    with proxy(store, overhear) as endpoint:
        site.lake.env |= endpoint
        assert intake(site.run())["new"] == ["more"]
    assert fetched == ["in/more.cine"]


def test_a_large_film_is_fetched_in_parts(site, bucket, store):
    frames = noise((20, 500, 500))
    tifffile.imwrite(site.folder / "large.tif", frames, photometric="minisblack")
    bucket.put_object(Key="in/large.tif", Body=(site.folder / "large.tif").read_bytes())
    site.write(INGEST.replace("incoming", "s3://bucket/in"))
    ranges = []

    def overhear(request):
        ranges.extend(request.headers.get_all("Range", []))
        request.relay()

    with proxy(store, overhear) as endpoint:
        site.lake.env |= endpoint
        site.run()
    assert len(ranges) == 2
    assert np.array_equal(site.lake.pictures("image", "large"), frames)


def test_the_summary_names_the_files_that_are_left_out(site):
    site.write(INGEST)
    site.film("a")
    for name in ["a.avi", "b.ptw"]:
        (site.incoming / name).write_bytes(b"never opened")
    first = intake(site.run())
    assert first["new"] == ["a"]
    assert (first["previews"], first["skipped"]) == ([str(site.incoming / "a.avi")], [str(site.incoming / "b.ptw")])
    assert all(name in site.attempt().stdout for name in ["a.avi", "b.ptw"])


def test_a_dry_run_makes_no_lake(site):
    site.write(NIGHTLY)
    site.film("a")
    assert intake(site.dry_run())["new"] == [str(site.incoming / "a.cine")]
    assert not site.lake.path.exists() and not site.results.exists()
    assert "a dry run, which changed nothing" in site.attempt("--dry-run").stdout


def test_a_dry_run_says_what_is_due_and_why(nightly):
    lake = nightly.lake
    area = step("label", column="area", expression="mask_area(mask)")
    nightly.write(OUTPUT, INGEST, LABEL, area, step("table", name="n.csv", sql="SELECT sum(area) FROM frames"))

    def foreseen():
        """The reasons for the labels, which are those that then run."""
        dry, real = nightly.dry_run(), nightly.run()
        assert reasons(dry, "labels").keys() == reasons(real, "labels").keys()
        assert reasons(dry).keys() == reasons(real).keys()
        return reasons(dry, "labels")

    assert foreseen()["mask"] == "the column is new"
    assert foreseen() == {}
    nightly.film("c", 4)
    assert foreseen() == dict.fromkeys(["mask", "area"], "there will be new videos")
    lake.run("ingest", discs.cine(lake.folder / "d.cine", 6))
    assert foreseen()["mask"] == "10 frames are not labelled yet"
    discs.add_model(lake, BAD)
    assert "label mask: 40 frames due, since the model 'plume' has changed" in nightly.attempt("--dry-run").stdout
    assert foreseen() == {"mask": "the model 'plume' has changed", "area": "its input 'mask' will change"}
    lake.run("correct", "mask", discs.pngs(lake.folder / "fixed", "a", {0: discs.masks()[0]}))
    assert foreseen() == {"area": "10 frames have inputs that changed"}
    nightly.write(nightly.job.read_text().replace("mask_area(mask)", "2 * mask_area(mask)"))
    assert foreseen() == {"area": "its expression has changed"}


def test_labels_in_any_order_leave_nothing_outdated(nightly):
    area = step("label", column="area", expression="mask_area(mask)")
    nightly.write(INGEST, LABEL, area)
    nightly.run()
    nightly.write(INGEST, area, LABEL)
    discs.add_model(nightly.lake, BAD)
    nightly.run()
    assert nightly.lake.value("SELECT bool_and(area = mask_area(mask)) FROM frames")


def test_a_column_that_the_job_leaves_outdated_is_named(nightly):
    nightly.write(INGEST, LABEL)
    assert not nightly.run()["outdated"]
    nightly.lake.run("label", "area", "mask_area(mask)")
    discs.add_model(nightly.lake, BAD)
    assert list(nightly.run()["outdated"]) == ["area"]


def test_failed_frames_fail_the_job_and_are_tried_again(site):
    table = step("table", name="x.csv", sql="SELECT count(x) AS n FROM frames")
    site.write(OUTPUT, INGEST, step("label", column="x", expression="100 / (frame - 3)"), table)
    site.film("a")
    result = site.attempt(status=FAILED)
    assert "FAILED: 1 frames. The first: video 'a', frame 3" in result.stdout
    assert "1 frame(s) of 'x'" in result.stderr
    assert site.table("x.csv") == [{"n": "9"}]
    assert reasons(site.dry_run(), "labels") == {"x": "1 frames failed last time"}
    (label,) = site.run(status=FAILED)["labels"]
    assert (label["frames_due"], label["frames_failed"]) == (1, 1)


def test_a_label_whose_videos_have_not_come_yet_stops_nothing(site):
    later = step("label", column="x", expression="frame", where="campaign = 'autumn'")
    site.write(OUTPUT, INGEST, later, step("table", name="videos.csv", sql="SELECT video FROM videos"))
    site.film("a")
    site.run()
    assert site.table("videos.csv") == [{"video": "a"}]


def test_a_failed_check_shows_its_rows_and_fails_every_night(site):
    site.write(
        OUTPUT,
        INGEST,
        step("check", name="no frames", sql="SELECT video, frame FROM frames ORDER BY video, frame"),
        step("check", name="misspelt", sql="SELECT vidoe FROM videos"),
        step("check", name="fine", sql="SELECT 1 WHERE false"),
        step("table", name="videos.json", sql="SELECT video FROM videos ORDER BY 1"),
    )
    site.film("a", 5)
    site.film("b", 7)
    for _ in range(2):
        result = site.attempt(status=FAILED)
        assert "check no frames: FAILED, with 20 row(s)" in result.stdout
        rows = [json.loads(line) for line in result.stdout.splitlines() if line.startswith("  {")]
        assert rows == [dict(video="a", frame=frame) for frame in range(10)]
        assert re.search("check misspelt: FAILED: .*vidoe", result.stdout) and "check fine: passed" in result.stdout
        assert "these failed: check 'no frames', check 'misspelt'\n" in result.stderr
    assert json.loads((site.results / "videos.json").read_text()) == [{"video": "a"}, {"video": "b"}]


def test_a_result_is_made_again_when_it_may_have_changed(site):
    lake, query = site.lake, site.folder / "scales.sql"
    site.write(OUTPUT, INGEST, step("table", name="scales.csv", file="scales.sql"))
    site.film("a")
    query.write_text("-- One row for each video.\nSELECT mm_per_px AS scale FROM videos;\n")

    def rerun():
        dry, real = reasons(site.dry_run()), reasons(site.run())
        assert dry == real
        (row,) = site.table("scales.csv")
        return real.get("scales.csv"), row["scale"]

    site.run()
    assert rerun() == (None, "")
    lake.run("set", "--video", "a", "mm_per_px=0.5")
    assert rerun() == ("the lake has changed", "0.5")
    query.write_text("SELECT mm_per_px * 3 AS scale FROM videos")
    assert rerun() == ("the step, or framelake, has changed", "1.5")
    (site.results / "scales.csv").write_text("scale\n9.5\n")
    assert rerun() == ("its file is gone or changed", "1.5")
    (site.results / "scales.csv").unlink()
    assert rerun() == ("its file is gone or changed", "1.5")
    (site.results / "summary.json").write_text("{")
    assert rerun() == ("it is new", "1.5")
    assert rerun() == (None, "1.5")


def test_a_query_that_reads_more_than_the_lake_always_runs(site):
    queries = {
        "now.csv": "SELECT now() AS time",
        "today.csv": "SELECT video FROM videos WHERE EXISTS (SELECT 1 WHERE current_date() > DATE '2000-01-01')",
        "random.csv": "SELECT random()",
        "file.csv": f"SELECT count(*) AS n FROM '{site.sheet}'",
    }
    lake_only = step("table", name="lake.csv", sql="SELECT count(*) FROM frames JOIN videos USING (video)")
    site.write(OUTPUT, INGEST, lake_only, *(step("table", name=name, sql=sql) for name, sql in queries.items()))
    site.film("a")
    site.run()
    site.sheet.write_text("video\na\n")
    assert reasons(site.run()) == dict.fromkeys(queries, "it reads more than the lake")
    assert site.table("file.csv") == [{"n": "1"}]


def test_a_report_of_recent_shots_is_always_made(nightly):
    nightly.write(OUTPUT, INGEST, LABEL, "[report]\nwhere = \"now() > TIMESTAMP '2000-01-01'\"")
    nightly.run()
    assert reasons(nightly.run()) == {"report.html": "it reads more than the lake"}


def test_results_follow_a_lake_that_came_back_from_a_backup(site):
    lake, backup = site.lake, site.lake.folder / "backup"
    site.write(OUTPUT, INGEST, step("table", name="scales.csv", sql="SELECT mm_per_px FROM videos"))
    site.film("a")
    site.run()
    shutil.copytree(lake.path, backup)
    # The first lake is replaced by one with as many versions, and that by one with fewer.
    for scales in [["0.1", "0.2"], ["0.3", "0.4"], ["0.5"]]:
        shutil.rmtree(lake.path)
        shutil.copytree(backup, lake.path)
        for scale in scales:
            lake.run("set", "--video", "a", f"mm_per_px={scale}")
        site.run()
        assert site.table("scales.csv") == [{"mm_per_px": scales[-1]}]


def test_results_from_between_two_commits_of_one_ingest_do_not_stand(site):
    site.write(OUTPUT, step("table", name="videos.csv", sql="SELECT video FROM videos"))
    site.lake.run("ingest", site.film("a", 5))
    site.lake.run("ingest", site.film("b", 7))
    summary = site.run()
    # A long ingest makes several versions under one run id.
    (site.results / "summary.json").write_text(json.dumps(summary | {"lake_version": 1}))
    assert reasons(site.run()) == {"videos.csv": "the lake has changed"}


def test_overlapping_runs(nightly):
    lake = nightly.lake
    runs = [lake.start("run", nightly.job, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) for _ in range(3)]
    outputs = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0, 0], outputs
    assert nightly.videos() == {"a": 10, "b": 10}
    assert np.array_equal(lake.masks("mask", "b"), discs.masks(7))
    version = lake.version()
    assert reasons(nightly.run(), "labels") == {} and lake.version() == version
    assert_results_are_the_lakes(nightly)
    lake.run("verify")


@pytest.fixture
def paused(site, trap):
    """A run that is stopped after the first of four segments."""
    lake = site.lake
    counts = step("table", name="counts.csv", sql="SELECT video, count(mask) AS n FROM frames GROUP BY 1 ORDER BY 1")
    site.write(OUTPUT, INGEST, LABEL, counts)
    tifffile.imwrite(site.incoming / "long.tif", long_video(4), photometric="minisblack")
    lake.run("model", "add", "plume", graphs.save(lake.folder, graphs.convolution()))
    with trap.pause(lake, "run", site.job, after=1, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        assert lake.version() == 2
        yield process


def test_a_killed_run_is_resumed(site, paused):
    paused.kill()
    paused.wait()
    assert not site.results.exists()
    assert intake(site.run())["new"] == []
    assert site.lake.last_run() == (3072, 1024, 0)
    assert site.table("counts.csv") == [{"video": "long", "n": "4096"}]


def test_a_run_that_is_overtaken_leaves_the_newer_results(site, paused):
    site.film("short")
    site.run()
    paused.send_signal(signal.SIGCONT)
    assert paused.wait() == 0, paused.stdout.read()
    assert site.table("counts.csv") == [{"video": "long", "n": "4096"}, {"video": "short", "n": "10"}]
    assert site.lake.value("SELECT count(mask_area(mask)) FROM frames") == 4106
    assert reasons(site.run()) == {}


def test_a_job_that_stops_says_so_in_its_summary_and_its_log(site):
    site.write(OUTPUT, INGEST, 'sheet = "shots.csv"', LABEL)
    site.film("a")
    result = site.attempt("--log-format", "json", "--format", "json", status=STOPPED)
    summary, logs = json.loads(result.stdout), [json.loads(line) for line in result.stderr.splitlines()]
    assert summary == json.loads((site.results / "summary.json").read_text())
    assert summary["status"] == "stopped" and re.match("label mask: .*no model 'plume'", summary["error"])
    assert intake(summary)["new"] == ["a"]
    assert all({"timestamp", "level", "message"} <= line.keys() for line in logs)
    assert any(line["level"] == "WARN" and "'b' matches no video" in line["message"] for line in logs)
    assert (logs[-1]["level"], logs[-1]["message"]) == ("ERROR", summary["error"])


def test_a_source_that_is_not_there_fails_the_job_but_not_the_other_sources(site, bucket):
    site.write(INGEST.replace("incoming", "incomming"), INGEST.replace("incoming", "s3://buckett/in"), INGEST)
    site.film("a")
    folder, remote, good = site.run(status=FAILED)["ingest"]
    assert "incomming is not a folder" in folder["failed"][0]
    assert "cannot list s3://buckett/in" in remote["failed"][0]
    assert good["new"] == ["a"]


TABLE = step("table", name="t.csv", sql="SELECT 1")
MISTAKES = [
    ("", "it has no [[ingest]]"),
    ("[[ingest]\n", "line 1"),
    ('[[injest]]\nfrom = "x"', "unknown field `injest`"),
    ('[[ingest]]\nform = "x"', "unknown field `form`, expected one of `from`"),
    ("[[ingest]]\nfps = 100", "missing field `from`"),
    ('[ingest]\nfrom = "x"', "[[ingest]]"),
    (INGEST + OUTPUT, "unknown field `output`"),
    (INGEST + "fps = 0", "fps must be above 0"),
    (INGEST + "mm_per_px = nan", "mm_per_px must be above 0"),
    (INGEST.replace("0s", "60"), "unit"),
    (INGEST.replace("incoming", "gs://bucket/in"), "nor s3://bucket/prefix"),
    (LABEL + step("label", column="mask", expression="1"), "the column 'mask' has two expressions"),
    (TABLE, "'t.csv' has nowhere to go"),
    (OUTPUT + TABLE + TABLE, "two steps are called 't.csv'"),
    (OUTPUT + TABLE.replace("t.csv", "t.xls"), "must end in .csv, .json, .parquet or .arrow"),
    (OUTPUT + TABLE.replace("t.csv", "../t.csv"), "plain file name"),
    (OUTPUT + TABLE.replace("t.csv", "summary.json"), "the job's own summary"),
    (OUTPUT + "[report]\nframes = 60000", "at most"),
    (step("check", name="c"), "'c': it needs either sql or file"),
    (step("check", name="c", file="absent.sql"), "absent.sql"),
    (step("check", name="c", sql="SELEC 1"), "SELEC"),
    (step("check", name="c", sql="SELECT 1; SELECT 2"), "one SELECT query"),
    (step("check", name="c", sql="COPY (SELECT 1) TO 'x.csv'"), "one SELECT query"),
]


@pytest.mark.parametrize(("text", "cause"), MISTAKES, ids=[cause for _, cause in MISTAKES])
def test_a_mistake_in_the_file_is_refused_before_any_work(site, text, cause):
    site.write(text)
    message = site.attempt(status=STOPPED).stderr
    assert message.startswith(f"error: {site.job}: ") and cause in message
    assert not site.lake.path.exists() and not site.results.exists()


def test_a_job_file_from_windows(site):
    site.job.write_text(OUTPUT + INGEST + step("table", name="t.csv", file="t.sql"), "utf-8-sig", newline="\r\n")
    (site.folder / "t.sql").write_text("SELECT video\nFROM videos\n", "utf-8-sig", newline="\r\n")
    site.film("a")
    site.run()
    assert site.table("t.csv") == [{"video": "a"}]


def test_a_label_may_stand_before_its_input(site):
    site.film("a")
    area, mask = "mask_area(mask)", "threshold(image, 'below', 2000)"
    site.write(INGEST, step("label", column="area", expression=area), step("label", column="mask", expression=mask))
    site.run()
    assert site.lake.value("SELECT count(area) FROM frames") == discs.FRAMES
    site.write(step("label", column="a", expression="absent"), step("label", column="b", expression="frame"))
    assert "absent" in site.run(status=STOPPED)["error"]
