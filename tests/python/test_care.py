"""Damage is found, a published figure can be had again, and nothing that is needed is ever deleted."""

import json
import os
import re
import shutil
import signal
import subprocess
from datetime import UTC, datetime, timedelta

import boto3
import discs
import graphs
import numpy as np
import pyarrow.parquet as pq
import pytest
import servers
from discs import BAD, FRAMES, GOOD, SEGMENT
from harness import PROJECT, Lake, noise
from trap import long_video

RADII = {"a": 5, "b": 7}
BLANK = np.zeros((discs.HEIGHT, discs.WIDTH), bool)
SHOTS = "SELECT * FROM shots ORDER BY video"
# It reads every file of a version but the models.
FRAME_BY_FRAME = """SELECT * EXCLUDE (image, background, mask, truth), image_stats(image) AS stats,
    mask_area(mask) AS found, mask_area(truth) AS true_area FROM frames ORDER BY video, frame"""


def fill(lake):
    """Makes a file of each kind."""
    films = [discs.cine(lake.folder / f"{name}.cine", radius) for name, radius in RADII.items()]
    lake.run("ingest", *films, "--mm-per-px", 0.1)
    discs.add_model(lake, GOOD)
    lake.run("label", "mask", SEGMENT)
    lake.run("import", "truth", discs.pngs(lake.folder / "truth", "a", dict(enumerate(discs.masks()))))
    correct(lake, "a", 3)
    lake.run("label", "area", "mask_area(mask)")


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("template"))
    fill(lake)
    return lake.path


@pytest.fixture
def filled(lake, template):
    shutil.copytree(template, lake.path)
    return lake


def correct(lake, video, frame):
    lake.run("correct", "mask", discs.pngs(lake.folder / f"blank-{video}-{frame}", video, {frame: BLANK}))


def relabel_badly(lake):
    discs.add_model(lake, BAD)
    lake.run("label", "mask", SEGMENT)


def areas(lake, video, column="mask"):
    return lake.values(f"SELECT mask_area({column}) FROM frames WHERE video = '{video}' ORDER BY frame")


def expected_areas(video, level=GOOD, blank=()):
    return [0 if frame in blank else mask.sum() for frame, mask in enumerate(discs.masks(RADII[video], level))]


def history(lake, *arguments):
    return json.loads(lake.run("history", "--format", "json", *arguments).stdout)


def manifest_path(version):
    return f"manifests/{version:012}.json"


def listed(root, *versions):
    """The paths that these versions need, found without framelake: whatever has a path and a hash."""
    found = set()

    def walk(value):
        if isinstance(value, dict) and {"path", "hash"} <= value.keys():
            if value["path"] not in found and "/index/" in value["path"]:
                walk(pq.read_table(root / value["path"]).to_pylist())
            found.add(value["path"])
        elif isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                walk(item)

    for version in versions:
        walk(json.loads((root / manifest_path(version)).read_text()))
    return found


def stored(root, folder=""):
    return {str(path.relative_to(root)) for path in (root / folder).rglob("*") if path.is_file()}


def contents(root):
    return {path: (root / path).read_bytes() for path in stored(root)}


def file_of(lake, pattern):
    return min(lake.path.glob(pattern))


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def problems(lake, *arguments):
    result = lake.attempt("verify", *arguments)
    *lines, total = result.stdout.splitlines()
    assert total.endswith(f": {len(lines)} problem(s)") and result.returncode == bool(lines), result
    return lines


def collect(lake, *arguments):
    """The files that gc names."""
    return set(lake.run("gc", "--list", *arguments).stdout.splitlines()[:-1])


def test_verify_checks_all_that_the_versions_list(filled):
    relabel_badly(filled)
    newest, before = filled.version(), contents(filled.path)
    for option, oldest in [([], 1), (["--current"], newest)]:
        files = len(listed(filled.path, *range(oldest, newest + 1)))
        total = rf"checked {files} file\(s\), .*, of versions {oldest} to {newest}: 0 problem\(s\)\n"
        assert re.fullmatch(total, filled.run("verify", *option).stdout)
    filled.run("verify", "--repair")
    assert contents(filled.path) == before


def test_verify_names_any_one_file_that_is_damaged_or_missing(filled):
    holds = {
        "segments/.*": "pixels of '[ab]' from frame 0",
        "stamps/.*": "stamps of '[ab]' from frame 0",
        r"models/.*\.onnx": "the model 'plume', version 1",
        r"models/.*\.data": "the model 'plume', version 1",
        "sidecars/.*": "(values|corrections) of the column '(mask|truth|area)'",
        "index/.*": "a part of the index",
    }
    met = set()
    for name in listed(filled.path, filled.version()):
        (kind,) = (kind for kind in holds if re.search(f"/{kind}$", name))
        met.add(kind)
        path = filled.path / name
        whole = path.read_bytes()
        for harm, word in [(flip, "damaged"), (type(path).unlink, "missing")]:
            harm(path)
            (line,) = problems(filled)
            assert re.match(f"{holds[kind]}: {name} is {word}", line)
        path.write_bytes(whole)
    assert met == set(holds)


def test_verify_current_passes_over_what_only_old_versions_use(filled):
    old, version = file_of(filled, "data/*-label-*/sidecars/*"), filled.version()
    relabel_badly(filled)
    flip(old)
    (line,) = problems(filled)
    assert old.name in line and f"last used in version {version + 1}" in line
    assert "only in old versions" in filled.refuse("verify")
    assert problems(filled, "--current") == []
    assert "does not match its hash" in filled.refuse("sql", "--at", version, SHOTS)


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_verify_finds_a_manifest_that_is_cut_short_or_missing(filled, version):
    path = filled.path / manifest_path(version)
    path.write_bytes(path.read_bytes()[:100])
    assert any(path.name in line for line in problems(filled))
    path.unlink()
    result = filled.attempt("verify")
    assert result.returncode == 1 and f"{path.name} is missing" in result.stdout + result.stderr


def test_verify_finds_a_manifest_that_is_still_json_but_has_changed(filled):
    path = filled.path / manifest_path(filled.version())
    # One bit, after which the lake would seem to have no corrections.
    path.write_text(path.read_text().replace('"corrections": [\n', '"correctionr": [\n'))
    result = filled.attempt("verify")
    assert result.returncode == 1 and path.name in result.stdout + result.stderr


@pytest.mark.parametrize("version", [1, 3])
def test_a_lost_manifest_does_not_turn_the_lake_back(filled, version):
    (filled.path / manifest_path(version)).unlink()
    filled.run("set", "--video", "a", "tilt=5")
    assert not (filled.path / manifest_path(version)).exists()
    assert filled.value("SELECT max(tilt) FROM videos") == 5
    assert areas(filled, "a") == expected_areas("a", blank=[3])


def test_repair_drops_what_label_can_compute_again(filled):
    before = filled.rows(FRAME_BY_FRAME)
    flip(file_of(filled, "data/*-label-*/sidecars/*"))
    assert "does not match its hash" in filled.refuse("sql", SHOTS)
    assert "dropped 20 frames of 'mask': label it again" in filled.attempt("verify", "--repair").stdout
    assert problems(filled, "--current") == []
    assert areas(filled, "a") == [None] * 3 + [0] + [None] * 6
    filled.run("label", "mask", SEGMENT)
    assert filled.last_run() == (20, 0, 0)
    assert filled.rows(FRAME_BY_FRAME) == before
    filled.run("gc", "--keep", "0s", "--delete")
    assert problems(filled) == []


def test_repair_never_drops_what_cannot_be_computed(filled):
    # The imported masks, the correction and some pixels.
    for path in [*filled.path.glob("data/*-import-*/sidecars/*"), file_of(filled, "data/*/segments/*")]:
        flip(path)
    before = contents(filled.path)
    assert len(problems(filled, "--repair")) == 3
    assert contents(filled.path) == before


def test_history_says_what_each_version_did(filled):
    filled.run("set", "--video", "a", "tilt=5")
    filled.run("remove", "column", "area")
    rows = history(filled)
    assert [row["version"] for row in rows] == list(range(filled.version(), 0, -1))
    assert [row["time"] for row in rows] == sorted((row["time"] for row in rows), reverse=True)
    assert all(row["kept"] for row in rows)
    changes = ["remove .* area", "set .* a", "label area = mask_area", "correct.* mask", "import.* truth"]
    changes += ["label mask = segment", "add the model plume, version 1", "ingest .*b"]
    for row, change in zip(rows, changes, strict=False):
        assert re.match(change, row["change"])
    assert history(filled, "--limit", 2) == rows[:2]
    assert f"--limit {len(rows)} lists them all" in filled.run("history", "--limit", 2).stderr


@pytest.mark.parametrize(
    "command", [["verify"], ["history"], ["gc", "--delete"], ["restore", 1, "mask"], ["remove", "video", "a"]]
)
def test_a_mistyped_lake_is_not_taken_for_an_empty_one(lake, command):
    assert "there is no lake at" in lake.refuse(*command)
    assert not lake.path.exists()


def test_at_reproduces_a_published_figure(filled):
    def everything(*at):
        filled.run("report", "--output", "report.html", *at)
        return (
            filled.rows(SHOTS, *at),
            filled.rows(FRAME_BY_FRAME, *at),
            filled.rows("SELECT max(mask_area(segment('plume', image))) FROM frames", *at),
            filled.run("status", *at).stdout,
            filled.pictures("mask", "a", *at).tobytes(),
            (filled.folder / "report.html").read_text(),
        )

    version, published = filled.version(), everything()
    relabel_badly(filled)
    filled.run("set", "--where", "true", "mm_per_px=0.3", "exclude_frames=5")
    filled.run("correct", "mask", "--undo")
    filled.run("remove", "video", "b")
    assert all(now != then for now, then in zip(everything(), published, strict=True))
    filled.run("remove", "column", "mask", "area")
    filled.run("remove", "model", "plume")
    shutil.rmtree(filled.path / "cache")
    assert everything("--at", version) == published


def test_at_only_reads_and_only_versions_that_exist(filled):
    before = contents(filled.path)
    for command in [
        ["label", "x", "frame"],
        ["set", "--video", "a", "tilt=5"],
        ["ingest", discs.cine(filled.folder / "c.cine")],
        ["correct", "mask", "--undo"],
        ["remove", "video", "a"],
        ["restore", 3, "mask"],
        ["gc", "--keep", "0s", "--delete"],
        ["run", PROJECT / "jobs/relabel.toml", "--dry-run"],
    ]:
        assert "--at goes with sql, status, export, report and view" in filled.refuse(*command, "--at", 4)
    for version in [0, filled.version() + 1]:
        assert f"there is no version {version}" in filled.refuse("sql", SHOTS, "--at", version)
    assert contents(filled.path) == before


def test_restore_undoes_a_bad_relabel(filled):
    version, before = filled.version(), filled.rows(SHOTS)
    relabel_badly(filled)
    bad = filled.version()
    assert "restore with --model plume" in filled.run("restore", version, "mask").stderr
    assert filled.rows(SHOTS) == before
    assert "outdated: the model 'plume' has changed" in filled.run("status").stdout

    assert filled.run("restore", version, "mask", "--model", "plume").stderr == ""
    assert "outdated" not in filled.run("status").stdout
    filled.run("label", "mask", SEGMENT)
    assert filled.last_run() == (0, 20, 0)
    assert filled.rows(SHOTS) == before
    assert "already as in version" in filled.run("restore", version, "--model", "plume").stdout

    filled.run("restore", bad, "mask")
    assert areas(filled, "b") == expected_areas("b", BAD)


def test_restore_keeps_the_work_that_was_done_since(filled):
    version = filled.version()
    relabel_badly(filled)
    filled.run("correct", "mask", "--undo")
    correct(filled, "b", 5)
    filled.run("set", "--video", "a", "mm_per_px=0.3")
    filled.run("ingest", discs.cine(filled.folder / "c.cine", 4))
    assert "'area' is outdated" in filled.run("restore", version, "mask", "--model", "plume").stderr
    assert areas(filled, "a") == expected_areas("a", blank=[3])
    assert areas(filled, "b") == expected_areas("b", blank=[5])
    assert filled.rows("SELECT video, mm_per_px FROM videos ORDER BY 1") == [("a", 0.3), ("b", 0.1), ("c", None)]


def test_restore_says_when_newer_videos_lose_their_values(filled):
    version = filled.version()
    filled.run("import", "truth", discs.pngs(filled.folder / "more", "b", dict(enumerate(discs.masks(7)))))
    notes = filled.run("restore", version, "truth").stderr
    assert areas(filled, "b", "truth") == [None] * FRAMES
    assert "'truth'" in notes and f"{FRAMES} frames" in notes


def test_all_that_was_removed_comes_back_and_outlasts_gc(filled):
    filled.run("set", "--video", "a", "tilt=5")
    queries = [FRAME_BY_FRAME, SHOTS, "SELECT * FROM videos ORDER BY video", "SELECT name, hash FROM models"]
    version, before = filled.version(), [filled.sql(query) for query in queries]

    hint = filled.run("remove", "video", "a").stderr
    assert f"`framelake restore {version} --video NAME`" in hint
    filled.run("restore", version, "--video", "a")
    assert [filled.sql(query) for query in queries] == before

    filled.run("remove", "column", "mask", "area", "truth")
    filled.run("remove", "model", "plume")
    filled.run("restore", version, "mask", "area", "truth", "--model", "plume")
    filled.run("gc", "--keep", "0s", "--delete")
    assert [filled.sql(query) for query in queries] == before
    assert "outdated" not in filled.run("status").stdout
    assert problems(filled) == []


def test_a_restored_video_gets_no_masks_of_an_old_model(filled):
    version = filled.version()
    filled.run("remove", "video", "a")
    relabel_badly(filled)
    filled.run("restore", version, "--video", "a")
    assert areas(filled, "a") == [None] * 3 + [0] + [None] * 6
    assert areas(filled, "a", "truth") == expected_areas("a")
    filled.run("label", "mask", SEGMENT)
    assert filled.last_run() == (10, 10, 0)
    assert areas(filled, "a") == expected_areas("a", BAD, blank=[3])


def test_another_film_of_the_same_name_never_gets_the_old_masks(filled):
    version = filled.version()
    filled.run("remove", "video", "a")
    filled.run("ingest", discs.cine(filled.folder / "a.cine", RADII["b"]), "--duplicates")
    values = "SELECT count(mask), count(truth), count(area) FROM frames WHERE video = 'a'"
    assert filled.rows(values) == [(0, 0, 0)]
    assert "remove it first" in filled.refuse("restore", version, "--video", "a")
    filled.run("remove", "column", "mask", "area")
    filled.run("restore", version, "mask", "truth", "area")
    assert filled.rows(values) == [(0, 0, 0)]
    filled.run("label", "mask", SEGMENT)
    assert areas(filled, "a") == areas(filled, "b") == expected_areas("b")


def test_what_cannot_be_restored_or_removed_changes_nothing(filled):
    before = contents(filled.path)
    for command, cause in [
        (["restore", 99, "mask"], "there is no version 99"),
        (["restore", 1, "mask"], "version 1 of the lake has no column 'mask'"),
        (["restore", filled.version(), "mask", "musk"], "no column 'musk'"),
        (["restore", 1, "--model", "plume"], "no model 'plume'"),
        (["restore", 1, "--video", "z"], "no video 'z'"),
        (["restore", 3], "required"),
        (["remove", "video", "a", "z"], "no video 'z'"),
        (["remove", "video"], "required"),
        (["remove", "video", "--where", "fps < 0"], "no video matches"),
        (["remove", "video", "--where", "video = 'a') OR (true"], "condition"),
        (["remove", "video", "--where", ""], "condition"),
        (["remove", "column", "truth", "musk"], "no column 'musk'"),
        (["remove", "column", "image"], "'image'"),
        (["remove", "column", "mask"], "the column 'area' is computed from 'mask'"),
        (["remove", "model", "plume"], "the column 'mask' is computed from 'plume'"),
        (["remove", "model", "plum"], "no model 'plum'"),
    ]:
        assert cause in filled.refuse(*command), command
    assert contents(filled.path) == before


@pytest.mark.parametrize("choice", [["a"], ["--where", "tilt > 1"]])
def test_a_removed_video_is_in_no_table(filled, choice):
    filled.run("set", "--video", "a", "tilt=5")
    filled.attempt("label", "share", "100 / (frame - 3)")
    _, other = filled.rows(SHOTS)
    filled.run("remove", "video", *choice)
    tables = ["videos", "frames", "regions", "sightings", "fragments", "errors"]
    assert filled.values(" UNION ".join(f"SELECT video FROM {table}" for table in tables)) == ["b"]
    assert filled.rows(SHOTS) == [other]
    assert "outdated" not in filled.run("status").stdout


def test_a_lake_that_was_emptied_takes_films_again(filled):
    filled.run("remove", "video", "--where", "true")
    filled.run("gc", "--keep", "0s", "--delete")
    assert not list(filled.path.glob("data/*/s*/*"))
    assert filled.rows(SHOTS) == [] and "0 video(s)" in filled.run("status").stdout
    filled.run("ingest", discs.cine(filled.folder / "a.cine"))
    filled.run("label", "mask", SEGMENT)
    assert areas(filled, "a") == expected_areas("a")


def test_a_removed_column_or_model_leaves_nothing_to_its_namesake(filled):
    discs.add_model(filled, BAD)
    filled.run("remove", "column", "mask", "area")
    filled.run("remove", "model", "plume")
    assert filled.value("SELECT count(*) FROM models") == 0
    assert "mask" in filled.refuse("sql", "SELECT mask FROM frames")
    relabel_badly(filled)
    assert areas(filled, "a") == expected_areas("a", BAD)


def make_garbage(lake):
    lake.rows(SHOTS)
    relabel_badly(lake)
    lake.run("remove", "video", "b")


def test_gc_keeps_all_that_is_recent(filled):
    make_garbage(filled)
    before = contents(filled.path)
    assert filled.run("gc", "--delete").stdout == "deleted 0 file(s), 0 B. Every version from 1 on is kept\n"
    assert contents(filled.path) == before


def test_gc_frees_what_only_old_versions_need_and_just_what_it_said(filled):
    make_garbage(filled)
    version, values = filled.version(), (filled.rows(FRAME_BY_FRAME), filled.rows(SHOTS))
    (filled.path / "notes.txt").write_text("not framelake's")
    before = contents(filled.path)
    doomed = collect(filled, "--keep", "0s")
    assert "nothing was changed" in filled.run("gc", "--keep", "0s").stderr
    assert contents(filled.path) == before

    assert collect(filled, "--keep", "0s", "--delete") == doomed == before.keys() - stored(filled.path)
    assert stored(filled.path, "data") == listed(filled.path, version)
    assert len(list(filled.path.glob("data/*/segments/*"))) == len(list(filled.path.glob("cache/*"))) == 1
    assert not [path for path in doomed if not path.startswith(("data/", "cache/"))]
    assert [row["version"] for row in history(filled) if row["kept"]] == [version + 1, version]
    assert problems(filled) == []
    for at in [[], ["--at", version]]:
        assert (filled.rows(FRAME_BY_FRAME, *at), filled.rows(SHOTS, *at)) == values
        filled.run("report", "--output", "report.html", *at)
    for command in [["sql", SHOTS, "--at", version - 1], ["restore", version - 1, "--video", "b"]]:
        assert f"collected by `framelake gc`: the oldest kept is {version}" in filled.refuse(*command)
    assert not [path for path in collect(filled, "--keep", "0s", "--delete") if path.startswith("data/")]
    assert filled.version() == version + 1


def backdate(lake, version, age):
    """Sets the time of a commit to `age` ago. The manifest loses its own hash, which the format allows."""
    path = lake.path / manifest_path(version)
    manifest = json.loads(path.read_text())
    del manifest["hash"]
    path.write_text(json.dumps(manifest | {"time": (datetime.now(UTC) - age).isoformat()}))


def test_gc_keeps_every_version_that_was_the_newest_within_the_time(filled):
    relabel_badly(filled)
    old, values = filled.version(), filled.rows(FRAME_BY_FRAME)
    filled.run("remove", "video", "b")
    # `old` was made three days ago, and was the newest version until one day ago.
    for version in range(1, old + 1):
        backdate(filled, version, timedelta(days=3, minutes=old - version))
    backdate(filled, old + 1, timedelta(days=1))
    filled.run("gc", "--delete", "--keep", "2d")
    assert min(row["version"] for row in history(filled) if row["kept"]) == old
    assert stored(filled.path, "data") == listed(filled.path, old, old + 1)
    filled.run("restore", old, "--video", "b")
    assert filled.rows(FRAME_BY_FRAME) == values


@pytest.mark.parametrize("pattern", ["data/*-import-*/index/*", "data/*-model-*/index/*", "manifests/*3.json"])
@pytest.mark.parametrize("harm", ["cut short", "missing"])
def test_gc_deletes_nothing_while_it_cannot_tell_what_is_needed(filled, pattern, harm):
    make_garbage(filled)
    path = file_of(filled, pattern)
    path.unlink() if harm == "missing" else path.write_bytes(path.read_bytes()[:100])
    before = contents(filled.path)
    assert path.name in filled.refuse("gc", "--keep", "0s", "--delete")
    assert contents(filled.path) == before


@pytest.fixture
def paused(lake, trap):
    """A label that is stopped after its first segment, in a lake that has since lost the film `gone`."""
    lake.ingest_array("long", long_video(4))
    lake.ingest_array("gone", noise((4, 32, 32), seed=1))
    lake.run("model", "add", "plume", graphs.save(lake.folder, graphs.convolution()))
    with trap.pause(lake, "label", "mask", SEGMENT, after=1, stderr=subprocess.PIPE) as process:
        assert lake.version() == 3 and list(lake.path.glob("data/*/sidecars/*.parquet"))
        lake.run("remove", "video", "gone")
        yield process


def test_gc_spares_a_running_label_which_then_commits(lake, paused):
    before = stored(lake.path)
    assert "more can go when the run label-" in lake.run("gc", "--keep", "0s", "--delete").stderr
    assert before <= stored(lake.path)
    paused.send_signal(signal.SIGCONT)
    assert paused.wait() == 0, paused.stderr.read()
    lake.run("gc", "--keep", "0s", "--delete")
    assert stored(lake.path, "data") == listed(lake.path, lake.version())
    assert lake.rows("SELECT video, count(mask_area(mask)) FROM frames GROUP BY 1") == [("long", 4096)]
    assert problems(lake) == []


def test_a_label_that_was_silent_for_too_long_cannot_commit_what_gc_took(lake, paused):
    os.utime(file_of(lake, "leases/*"), (0, 0))
    lake.run("gc", "--keep", "0s", "--delete")
    assert stored(lake.path, "data") == listed(lake.path, lake.version())
    assert not stored(lake.path, "leases")
    version = lake.version()
    paused.send_signal(signal.SIGCONT)
    assert paused.wait() == 1
    assert "again" in paused.stderr.read()
    assert lake.version() == version
    assert problems(lake) == []


def test_a_lake_in_a_bucket(tmp_path, template, minio_program):
    with servers.minio(minio_program, tmp_path) as aws:
        keys = dict(aws_access_key_id=servers.KEY, aws_secret_access_key=servers.SECRET)
        bucket = boto3.resource("s3", "us-east-1", endpoint_url=aws["AWS_ENDPOINT_URL"], **keys).Bucket("bucket")
        # The neighbour's name begins with this lake's.
        for prefix in ["lake", "lake2"]:
            for path, data in contents(template).items():
                bucket.put_object(Key=f"{prefix}/{path}", Body=data)
        lake = Lake(tmp_path / "user", FRAMELAKE_LAKE="s3://bucket/lake", **aws)

        def objects():
            return {item.key for item in bucket.objects.all()}

        make_garbage(lake)
        values, before, doomed = lake.rows(FRAME_BY_FRAME), objects(), collect(lake, "--keep", "0s")
        assert objects() == before
        assert collect(lake, "--keep", "0s", "--delete") == doomed
        assert before - objects() == {f"lake/{path}" for path in doomed}
        assert lake.rows(FRAME_BY_FRAME) == values
        assert problems(lake) == []

        for item in bucket.objects.filter(Prefix="lake/"):
            (tmp_path / item.key).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / item.key).write_bytes(item.get()["Body"].read())
        copy = Lake(tmp_path)
        assert stored(copy.path, "data") == listed(copy.path, copy.version())

        (pixels,) = (key for key in objects() if key.startswith("lake/") and "/segments/" in key)
        bucket.put_object(Key=pixels, Body=b"other")
        (line,) = problems(lake)
        assert line.startswith("pixels of 'a' from frame 0")


def test_a_lake_of_format_1_can_be_cared_for(lake):
    shutil.copytree(PROJECT / "tests/lakes/format-1", lake.path)
    before = lake.rows(FRAME_BY_FRAME)
    assert problems(lake) == []
    kinds = [row["change"].split("-")[0] for row in history(lake)]
    assert kinds == ["import", "label", "label", "model", "ingest", "ingest"]
    lake.run("remove", "column", "mask", "share")
    lake.run("restore", 6, "mask", "share")
    lake.run("gc", "--keep", "0s", "--delete")
    assert stored(lake.path, "data") == listed(lake.path, lake.version())
    assert lake.rows(FRAME_BY_FRAME) == before
    assert problems(lake) == []
