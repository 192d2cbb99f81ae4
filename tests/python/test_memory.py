"""A query holds what its job needs, and says so when that is too much. `make bench-memory` has the figures."""

import json

import numpy as np
import pytest
from harness import Lake, noise
from pytest import approx
from servers import Cluster

FILMS = {"a": noise((7, 6, 6), seed=1), "b": noise((5, 6, 6), seed=2)}
MEANS = {name: film.mean((1, 2)) for name, film in FILMS.items()}
ALL = np.concatenate(list(MEANS.values()))
MEAN = "image_stats(image)['mean']"
HOLDERS = ("SortExec", "JoinExec", "WindowAggExec")
QUERIES = {
    f"SELECT avg({MEAN}) FROM frames JOIN shots USING (video) GROUP BY video ORDER BY video": [
        means.mean() for means in MEANS.values()
    ],
    f"SELECT {MEAN} - lag({MEAN}) OVER (ORDER BY video, frame) FROM frames ORDER BY video, frame": [
        None,
        *np.diff(ALL),
    ],
    f"SELECT frame FROM frames WHERE video = 'a' ORDER BY {MEAN}": np.argsort(MEANS["a"]).tolist(),
    f"SELECT {MEAN} FROM (SELECT image, row_number() OVER (ORDER BY video DESC, frame) n FROM frames) t WHERE n = 2": [
        MEANS["b"][1]
    ],
    """SELECT image_stats(y.image)['mean'] - image_stats(x.image)['mean'] FROM frames x
        LEFT JOIN frames y ON x.video = y.video AND y.frame = x.frame + 1 WHERE x.video = 'b' ORDER BY x.frame""": [
        *np.diff(MEANS["b"]),
        None,
    ],
    """SELECT count(*) FROM frames x JOIN frames y
        ON image_stats(x.image)['mean'] < image_stats(y.image)['mean']""": [12 * 11 // 2],
    """SELECT count(*) FROM videos v LEFT JOIN frames f ON v.video = f.video AND v.video = 'a'
        WHERE coalesce(mask_area(threshold(image, 'above', 0)), -1) < 0""": [1],
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("memory"))
    for name, film in FILMS.items():
        lake.ingest_array(name, film)
    lake.run("label", "mask", "threshold(image, 'below', 500)")
    with Cluster(lake, 1) as running:
        yield running


def physical_plan(lake, query):
    return lake.rows(f"EXPLAIN {query}")[-1][1].splitlines()


@pytest.mark.parametrize("query", QUERIES)
def test_images_are_reduced_below_what_would_hold_them(cluster, query):
    for options in [[], [cluster.option]]:
        assert cluster.lake.values(query, *options) == approx(QUERIES[query])
    above = []
    for line in physical_plan(cluster.lake, query):
        depth = len(line) - len(line.lstrip())
        above = [*above[: depth // 2], line]
        if "image@" in line:
            below_holder = any(holder in node for node in above[:-1] for holder in HOLDERS)
            assert below_holder and not any(holder in line for holder in HOLDERS), line


def test_a_join_streams_the_images_that_it_gives(cluster):
    query = "SELECT image FROM frames f JOIN shots s ON f.video = s.video AND f.frame + 1 = s.used_frames"
    scans = [line.split(":")[0].strip() for line in physical_plan(cluster.lake, query)]
    assert scans.index("MeasureExec") < scans.index("FramesExec")
    assert len(cluster.lake.values(query)) == 2


def test_past_the_pool_a_sort_spills_and_a_join_fails_cleanly(cluster):
    numbers = "generate_series(1, 3000000)"
    order = f"SELECT sum(value * (n % 2)) FROM (SELECT value, row_number() OVER (ORDER BY -value) n FROM {numbers})"
    assert cluster.lake.value(order, "--memory-mib=16") == 1_500_000 * 1_500_001
    join = f"SELECT count(*) FROM {numbers} a JOIN {numbers} b ON a.value = b.value + 1"
    assert "needs more than 16.00 MiB" in cluster.lake.refuse("sql", join, "--memory-mib=16")


def chain(length, ending):
    steps = (
        f", c{i + 1} AS (SELECT CASE WHEN x > {i} THEN x - 1 ELSE x + 2 END AS x FROM c{i})" for i in range(length)
    )
    return f"WITH c0 AS (SELECT frame * 9 AS x FROM frames){''.join(steps)} SELECT sum(x) FROM c{length} {ending}"


@pytest.mark.parametrize(("ending", "copies"), [("WHERE x > 0", 1), ("JOIN videos ON x > 0", 2)])
def test_a_long_chain_of_ctes_is_not_written_out(cluster, ending, copies):
    x = np.concatenate([np.arange(7), np.arange(5)]) * 9
    for i in range(100):
        x = np.where(x > i, x - 1, x + 2)
        if i == 11:
            assert cluster.lake.value(chain(12, ending), cluster.option) == copies * x.sum()
    assert cluster.lake.value(chain(100, ending)) == copies * x.sum()
    assert "run this without --cluster" in cluster.lake.refuse("sql", chain(100, ending), cluster.option)


def test_nor_is_one_that_groups_by_each_step(cluster):
    step = "CASE WHEN x > 2 THEN x - 1 ELSE x END"
    steps = "".join(f", c{i + 1} AS (SELECT {step} AS x FROM c{i} GROUP BY {step})" for i in range(40))
    query = f"WITH c0 AS (SELECT frame * 9 AS x FROM frames){steps} SELECT x FROM c40 WHERE x > 3 ORDER BY x"
    assert cluster.lake.values(query) == [5, 14]


def test_a_video_past_the_limit_of_regions_fails_alone(lake):
    specks = np.zeros((21, 1000, 1000), np.uint8)
    specks[:, ::2, ::2] = 200
    lake.ingest_array("specks", specks)
    lake.ingest_array("calm", np.zeros((5, 8, 8), np.uint8))
    lake.run("label", "mask", "threshold(image, 'above', 100)")
    table = 'name = "shots.csv"\nsql = "SELECT video, fragments FROM shots ORDER BY video"'
    (lake.folder / "job.toml").write_text(f'output = "out"\n[[track]]\ncolumn = "mask"\n[[table]]\n{table}')
    result = lake.attempt("run", "job.toml", "--format=json")
    assert result.returncode == 3
    assert "'specks': its masks have more than 4000000 regions" in json.loads(result.stdout)["steps"][0]["error"]
    assert (lake.folder / "out/shots.csv").read_text().split() == ["video,fragments", "calm,0", "specks,"]
    assert "the video 'specks' has no tracks" in lake.run("sql", "SELECT count(*) FROM fragments").stderr
    assert lake.values("SELECT area FROM regions LIMIT 3") == [1] * 3
