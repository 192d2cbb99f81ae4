"""What ingest promises, whatever the kind of film."""

import json

import cameras
import pytest
import servers
from harness import noise
from PIL import Image


def picture(path, seed=0, shape=(4, 6)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(noise(shape, 8, seed)).save(path)


def test_a_tree_is_named_by_its_paths(lake):
    tree = lake.folder / "archive"
    for i in (1, 2):
        picture(tree / f"side/7/img{i}.png", i)
        picture(tree / f"both/cam1_{i}.png", 10 + i)
        picture(tree / f"both/cam2_{i}.png", 20 + i)
    picture(tree / "side/7/dark.png")
    (tree / "top").mkdir()
    cameras.cine(tree / "top/1314.CINE", noise((3, 4, 4)))
    cameras.photron(tree / "top/é 1.mraw", noise((2, 4, 4)), 16, 12)
    (tree / "notes.txt").write_text("stray")
    (tree / "top/._1314.cine").write_text("left by a Mac")
    assert "notes.txt" in lake.run("ingest", tree, "--campaign", "2026").stderr
    videos = {"side/7": 2, "side/7/dark": 1, "both/cam1": 2, "both/cam2": 2, "top/1314": 3, "top/é 1": 2}
    assert dict(lake.rows("SELECT video, frames FROM videos WHERE campaign = '2026'")) == videos
    assert not [path for path in lake.path.rglob("*") if "1314." in path.name or "side" in path.name]


def test_a_tree_in_a_bucket_gives_what_it_gives_on_disk(lake, minio_program):
    tree = lake.folder / "archive"
    for number in (1, 2, 5):
        picture(tree / f"side view/0441/Img {number}.PNG", number)
    (tree / "top é").mkdir()
    cameras.cine(tree / "top é/0441.CINE", noise((3, 4, 4)))
    (tree / "Thumbs.db").write_text("stray")
    (lake.folder / "shots.csv").write_text("video;fps;mm_per_px\nside view/0441;100;0,2\ntop é/0441;;0,3\n")
    with servers.Minio(minio_program, lake.folder) as store:
        for file in filter(lambda path: path.is_file(), tree.rglob("*")):
            store.client("s3").upload_file(file, "bucket", str(file.relative_to(lake.folder)))
        done = lake.run("ingest", "s3://bucket/archive", "--sheet=shots.csv", env=store.variables)
        assert "s3://bucket/archive/Thumbs.db" in done.stdout
        (lake.folder / "job.toml").write_text('[[ingest]]\nfrom = "s3://bucket/archive"\nsettle = "0s"')
        assert "ingesting" not in lake.run("run", "job.toml", env=store.variables).stderr
        store.client("s3").put_object(Bucket="bucket", Key="archive/bad.cine", Body=b"CI")
        failed = lake.attempt("ingest", "s3://bucket/archive", env=store.variables)
        assert failed.returncode == 1 and "s3://bucket/archive/bad.cine" in failed.stdout
        assert "no film or image there" in lake.attempt("ingest", "s3://bucket/typo", env=store.variables).stdout
        for scale in [0.1, 0.4]:
            paths = ["s3://bucket/archive/top é/0441.CINE", tree / "side view/0441/Img 1.PNG"]
            lake.run("ingest", *paths, "--mm-per-px", scale, "--lake=single", env=store.variables)
    single = lake.rows("SELECT video, frames, mm_per_px FROM videos ORDER BY 1", "--lake=single")
    assert single == [("0441", 3, 0.4), ("Img 1", 1, 0.4)]
    lake.run("ingest", tree, "--sheet=shots.csv", "--lake=local")
    query = "SELECT video, time_s, mm_per_px, image_stats(image) FROM frames JOIN videos USING (video) ORDER BY 1, 2"
    assert lake.rows(query) == lake.rows(query, "--lake=local")
    assert [row[1:3] for row in lake.rows(query)[:3]] == [(0, 0.2), (0.01, 0.2), (0.04, 0.2)]


def test_a_preview_or_a_stray_image_never_takes_a_films_place(lake):
    tree = lake.folder / "archive"
    for number, suffix in enumerate(["tif", "tif", "tiff"], 1):
        picture(tree / f"7/img_{number}.{suffix}", number)
    picture(tree / "8/ruler1.png")
    cameras.cine(tree / "8/top.cine", noise((2, 4, 4)))
    (tree / "8/top.avi").write_bytes(b"never opened")
    assert "top.avi" in lake.run("ingest", tree).stderr
    assert dict(lake.rows("SELECT video, frames FROM videos")) == {"7": 3, "8/top": 2, "8/ruler1": 1}
    assert (lake.pictures("image", "7")[2] == noise((4, 6), 8, 3)).all()


def test_of_two_films_that_would_share_a_name_neither_is_taken(lake):
    for number in (1, 2):
        picture(lake.folder / f"7/img_{number}.png", number)
        picture(lake.folder / f"7/img_{number}.jpg", number + 2)
    message = lake.refuse("ingest", "7")
    assert "img_1.png" in message and "img_1.jpg" in message and not lake.version()


def test_no_command_writes_over_a_cameras_file(lake):
    for number in (1, 2):
        picture(lake.folder / f"archive/7/00000{number}.png", number)
    cameras.cine(lake.folder / "archive/8.cine", noise((2, 4, 4)))
    originals = {path: path.read_bytes() for path in lake.folder.glob("archive/**/*.*")}
    lake.run("ingest", "archive")
    assert "would replace a file" in lake.refuse("export", "image", "archive", "--format=png")
    assert "is not simulated" in lake.refuse("simulate", "archive/8.cine")
    assert {path: path.read_bytes() for path in originals} == originals
    for form in ["png", "overlay"]:
        lake.run("export", "image", "out", "--format", form)


def test_a_rate_that_replaces_a_headers_is_pointed_out(lake):
    cameras.photron(lake.folder / "a.mraw", noise((2, 4, 4)), 16, 12)
    assert "--fps 7 replaces" in lake.run("ingest", "a.mraw", "--fps", 7).stderr


def test_stills_are_videos_of_one_frame(lake):
    picture(lake.folder / "set/1.png")
    picture(lake.folder / "set/2.png", shape=(5, 5))
    assert "2.png) is 5x5 8-bit, but the first is 6x4 8-bit" in lake.refuse("ingest", "set")
    lake.run("ingest", "set", "--stills")
    assert lake.rows("SELECT video, frames, width FROM videos ORDER BY 1") == [("1", 1, 6), ("2", 1, 5)]


def test_the_same_file_again_writes_nothing(lake):
    lake.ingest_array("a", noise((3, 4, 4)), "--fps", 10)
    files = sorted(lake.path.rglob("*"))
    assert lake.run("ingest", "a.tif", "--fps", 10).stdout.startswith("unchanged a")
    assert lake.run("ingest", "a.tif").stdout.startswith("unchanged a")
    assert sorted(lake.path.rglob("*")) == files


def test_the_same_file_with_a_scale_updates_only_that(lake):
    lake.ingest_array("a", noise((3, 4, 4)), "--fps", 10)
    assert lake.run("ingest", "a.tif", "--mm-per-px", 0.2).stdout.startswith("updated a")
    assert lake.rows("SELECT fps, mm_per_px, frames FROM videos") == [(10, 0.2, 3)]
    assert len(list(lake.path.glob("data/*/segments/*"))) == 1


def test_other_content_under_a_taken_name_is_refused(lake):
    frames = noise((3, 4, 4))
    cameras.cine(lake.folder / "a.cine", frames)
    lake.run("ingest", "a.cine")
    for other in [dict(frames=frames ^ 1), dict(frames=frames, rate=2000)]:
        cameras.cine(lake.folder / "a.cine", **other)
        assert "a.cine: the lake already has a video 'a' with other content" in lake.refuse("ingest", "a.cine")
    assert (lake.pictures("image", "a") == frames).all()


def test_the_same_frames_under_another_name_are_pointed_out(lake):
    picture(lake.folder / "archive/top/a.png")
    lake.run("ingest", "archive")
    assert "the same frames as the video 'top/a'" in lake.run("ingest", "archive/top/a.png").stderr


def test_two_files_of_one_name_in_one_command(lake):
    picture(lake.folder / "x/a.png", 1)
    picture(lake.folder / "y/a.png", 2)
    assert "y/a.png: the lake already has" in lake.refuse("ingest", "x/a.png", "y/a.png")
    assert (lake.pictures("image", "a")[0] == noise((4, 6), 8, 1)).all()


def test_a_bad_file_leaves_nothing_and_stops_nothing(lake):
    cameras.cine(lake.folder / "good.cine", noise((2, 4, 4)))
    # Long enough that whole segments are stored before the damage is met.
    cameras.cine(lake.folder / "cut.cine", noise((2500, 4, 4)))
    (lake.folder / "cut.cine").write_bytes((lake.folder / "cut.cine").read_bytes()[:-10])
    (lake.folder / "empty.cine").write_bytes(b"")
    message = lake.refuse("ingest", "cut.cine", "absent.cine", "empty.cine", "good.cine")
    for line in ["cut.cine: frame 2499", "absent.cine: No such file", "empty.cine: the file ends", "3 of 4"]:
        assert line in message
    assert lake.rows("SELECT video, count(*) FROM frames GROUP BY video") == [("good", 2)]


@pytest.mark.parametrize("value", ["0", "-1", "nan", "inf", "0,2"])
def test_an_impossible_scale_is_refused(lake, value):
    assert "a number above 0" in lake.refuse("ingest", "a.cine", f"--mm-per-px={value}")


def test_racing_ingests_all_land(lake):
    for i in range(6):
        picture(lake.folder / f"{i}.png", i)
    processes = [lake.start("ingest", f"{i}.png") for i in range(6)]
    assert [process.wait() for process in processes] == [0] * 6
    assert lake.values("SELECT video FROM frames ORDER BY 1") == list("012345")
    manifests = [json.loads(path.read_text()) for path in sorted(lake.path.glob("manifests/*"))]
    assert [manifest["version"] for manifest in manifests] == [1, 2, 3, 4, 5, 6]
    assert len({manifest["lake_id"] for manifest in manifests}) == 1
