"""A scheduler and executors as separate processes give what one process gives."""

import os

import graphs
import numpy as np
import pytest
import queries
from harness import BUILTIN, BUILTIN_CARD, PROJECT, Lake, noise
from pytest import approx
from servers import SECRET, Cluster, minio

SEGMENT = "segment('m', image)"

QUERIES = [
    "SELECT count(*) FROM frames",
    "SELECT count(*) FROM videos",
    "SELECT count(*) FROM errors",
    "SELECT count(mask) FROM frames WHERE video = 'nothing'",
    "SELECT video, frame, time_s, mask_to_rle(mask, 'rows') FROM frames ORDER BY 1, 2",
    "SELECT frame, image, mask FROM frames ORDER BY video, frame LIMIT 3",
    "SELECT video, count(*), sum(area), avg(x), max(major_axis) FROM regions GROUP BY video ORDER BY video",
    "SELECT fps, sum(mask_area(mask)) FROM frames JOIN videos USING (video) GROUP BY fps ORDER BY fps",
    "SELECT count(*) FROM frames WHERE video IN (SELECT video FROM videos WHERE fps > 30002)",
    "SELECT frame % 2, avg(image_stats(image)['mean']) FROM frames GROUP BY 1 ORDER BY 1",
    "SELECT count(*) FROM frames WHERE mask_area(mask) > (SELECT avg(mask_area(mask)) FROM frames)",
    f"SELECT video, sum(mask_area({SEGMENT})) FROM frames WHERE frame < 9 GROUP BY 1 ORDER BY 1",
    "SELECT video, track, diameter_mm, speed_m_s, angle_deg FROM fragments('mask') ORDER BY 1, 2",
    "SELECT status, count(*) FROM tracks GROUP BY 1 ORDER BY 1",
    "SELECT * FROM shots JOIN videos USING (video) ORDER BY 1",
    "SELECT video, count(track), sum(hidden_area) FROM sightings WHERE video > '3' GROUP BY 1 ORDER BY 1",
    "SELECT count(DISTINCT (video, n)) FROM"
    " (SELECT video, track(tick, x, y, area) OVER (PARTITION BY video) AS n FROM regions)",
    "SELECT weighted_quantile(diameter_mm, volume_mm3, 0.5), parks_fit(diameter_mm, 0.3)['beta'],"
    " weighted_histogram(speed_m_s, 1, 5)[2]['weight'] FROM fragments",
    "SELECT sum(mask_area(mask_fill_holes(threshold(image, 'below', 0.6, background)))) FROM frames WHERE frame = 9",
    "SELECT name, version FROM models",
    "SELECT count(*) FROM trainings JOIN training_epochs USING (model, version)",
    f"SELECT min(mask_iou(mask, {BUILTIN})) FROM frames WHERE frame = 9",
    "SELECT video, pixel_scores(mask, mask_from_circles(image, circles), 2)['f_beta'],"
    " object_scores(mask, mask_from_circles(image, circles, 'published'))['recall']"
    " FROM frames WHERE video < '2' GROUP BY 1 ORDER BY 1",
]


@pytest.fixture(scope="module")
def s3(minio_program, tmp_path_factory):
    with minio(minio_program, tmp_path_factory.mktemp("minio")) as variables:
        yield variables


def test_a_cluster_on_s3_equals_one_process_on_disk(tmp_path, s3):
    embedded, remote = Lake(tmp_path), Lake(tmp_path, **s3, FRAMELAKE_LAKE="s3://bucket/a lake/spi")
    for i in range(12):
        shot = ["--width=320", "--height=200", "--frames=30", "--fragments=5", "--speed-m-s=60"]
        embedded.run("simulate", f"shots/{i}.cine", *shot, f"--seed={i}", f"--fps={30000 + i % 3 * 1000}")
    with Cluster(remote) as cluster:
        for lake, options in [(embedded, []), (remote, [cluster.option])]:
            lake.run("ingest", "shots", "--mm-per-px", 0.1)
            lake.run("model", "add", "m", BUILTIN_CARD)
            lake.run("import", "circles", "shots/1.circles.csv", "--format", "circles")
            lake.run("label", "mask", SEGMENT, *options)
        assert remote.rows("SELECT frames_computed, executors, device FROM runs") == [(360, 2, "cpu")]
        assert np.array_equal(remote.masks("mask", "7"), embedded.masks("mask", "7"))
        assert embedded.value("SELECT count(*) FROM fragments") > 30
        for query in QUERIES:
            assert remote.rows(query, cluster.option) == [approx(row) for row in embedded.rows(query)], query

        remote.run("label", "mask", SEGMENT, cluster.option)
        assert remote.last_run() == (0, 360, 0)
        assert "Divide by zero" in remote.refuse("label", "x", "mask_area(mask) / frame", cluster.option)
        assert remote.last_run() == (348, 0, 12)

        # Executors that stay up must notice new weights under an old name.
        remote.run("model", "add", "m", graphs.save(tmp_path, graphs.brighter_than(-1), external=True))
        remote.run("label", "mask", SEGMENT, cluster.option)
        assert remote.values("SELECT DISTINCT mask_area(mask) FROM frames") == [320 * 200]
        logs = [log.read_text() for log in cluster.logs]
    assert [log.count("loaded the model 'm', version 1") for log in logs] == [0, 1, 1]
    assert SECRET not in "".join(logs)


def test_racing_writers_on_s3_all_land(tmp_path, s3):
    lake = Lake(tmp_path, **s3, FRAMELAKE_LAKE="s3://bucket/race")
    lake.ingest_array("a", noise((5, 4, 4)))
    processes = [lake.start("label", f"c{i}", f"frame + {i}") for i in range(5)]
    assert [process.wait() for process in processes] == [0] * 5
    assert lake.rows("SELECT c0, c1, c2, c3, c4 FROM frames WHERE frame = 1") == [(1, 2, 3, 4, 5)]
    assert lake.values("SELECT version FROM runs ORDER BY 1") == [2, 3, 4, 5, 6]
    assert "cannot list commits" in lake.refuse("status", env={"AWS_SECRET_ACCESS_KEY": "wrong"})


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("cluster"))
    lake.ingest_array("a", noise((5, 8, 8)))
    lake.run("model", "add", "m", graphs.save(lake.folder, graphs.convolution()))
    with Cluster(lake, executors=1) as running:
        yield running


@pytest.fixture(scope="module")
def labelled_cluster(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("shapes"))
    for i, frames in enumerate([2100, 3, 40, 7]):
        lake.ingest_array(f"v{i}", noise((frames, 4, 4), seed=i), *(["--fps", 10 * i] if i else []))
    lake.run("label", "n", "nullif(image_stats(image)['max'] % 10, 3)")
    with Cluster(lake) as running:
        yield running


def query_shapes():
    text = (PROJECT / "tests/sql/shapes.sql").read_text()
    return [line for line in text.splitlines() if line and not line.startswith("--")]


@pytest.mark.parametrize("query", query_shapes())
def test_every_shape_of_query_equals_embedded(labelled_cluster, query):
    def lines(*options):
        printed = labelled_cluster.lake.run("sql", "--format=csv", query, *options).stdout.splitlines()
        return printed if " ORDER BY" in query.split(")")[-1] else sorted(printed)

    assert lines(labelled_cluster.option) == lines()


GENERATED = int(os.environ.get("FRAMELAKE_QUERIES", 300))


@pytest.mark.parametrize("first", range(0, GENERATED, 50))
def test_generated_queries_equal_embedded(labelled_cluster, first):
    assert queries.disagreements(labelled_cluster, range(first, first + 50)) == []


def test_the_seeds_that_have_shown_faults_agree(labelled_cluster):
    """A merge lost its limit, a sort-merge join panicked, an empty subquery failed, and an offset lost rows."""
    seeds = [799, 923, 1005, 1036, 1106, 1851, 1926, 3170, 3552, 3889, 4526, 4614, 4824]
    assert queries.disagreements(labelled_cluster, seeds) == []


@pytest.mark.parametrize("limit", ["LIMIT 3", ""])
def test_a_limit_above_an_offset_keeps_its_rows(labelled_cluster, limit):
    inner = f"SELECT frames k FROM videos ORDER BY k {limit} OFFSET 1"
    for columns in ["k", "k + 0 * row_number() OVER (ORDER BY k)"]:
        for options in [[], [labelled_cluster.option]]:
            assert labelled_cluster.lake.values(f"SELECT {columns} FROM ({inner}) ORDER BY k LIMIT 2", *options) == [
                7,
                40,
            ]


def test_a_window_keeps_its_direction_where_rows_are_sorted_the_other_way(labelled_cluster):
    last = "SELECT frame FROM frames WHERE video = 'v3' ORDER BY frame DESC LIMIT 3"
    for call, expected in {
        "lag(frame)": [None, 4, 5],
        "lead(frame)": [5, 6, None],
        "nth_value(frame, 2)": [None, 5, 5],
        "array_agg(frame)": [[4], [4, 5], [4, 5, 6]],
        "string_agg(CAST(frame AS VARCHAR), '-')": ["4", "4-5", "4-5-6"],
    }.items():
        query = f"SELECT {call} OVER (ORDER BY frame) FROM ({last}) ORDER BY frame"
        assert labelled_cluster.lake.values(query) == expected
        assert labelled_cluster.lake.values(query, labelled_cluster.option) == expected


def test_a_scalar_subquery_with_several_rows_is_an_error(labelled_cluster):
    several = "(SELECT fps FROM videos)"
    for query in [f"SELECT count(*) FROM frames WHERE frame > {several}", f"SELECT video, {several} FROM videos"]:
        for options in [[], [labelled_cluster.option]]:
            assert "more than one row" in labelled_cluster.lake.refuse("sql", query, *options)


def test_what_a_cluster_cannot_run_is_explained(cluster):
    recursive = "WITH RECURSIVE r AS (SELECT 1 n UNION ALL SELECT n + 1 FROM r WHERE n < 3) SELECT * FROM r"
    windows = ["lag(frame) IGNORE NULLS OVER (ORDER BY frame)", "sum(frame) FILTER (WHERE frame > 1) OVER ()"]
    for query in [
        recursive,
        "SELECT * FROM generate_series(1, 3)",
        *(f"SELECT {call} FROM frames" for call in windows),
    ]:
        assert "run this without --cluster" in cluster.lake.refuse("sql", query, cluster.option)


def test_another_lake_or_device_is_refused(cluster):
    lake = cluster.lake
    lake.run("ingest", "a.tif", "--lake", "other")
    for command in [("sql", "SELECT count(*) FROM frames"), ("label", "x", "frame")]:
        assert "is not the client's" in lake.refuse(*command, "--lake", "other", cluster.option)
    assert "this executor runs on cpu" in lake.refuse("label", "x", SEGMENT, "--device", "cuda", cluster.option)
