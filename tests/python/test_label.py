"""Only new work is done, a column never mixes two definitions, and a failure is never silent."""

import signal
import subprocess

import graphs
import numpy as np
import onnxruntime
import pytest
from harness import noise
from trap import long_video

SEGMENT = "segment('m', image)"
AREAS = "SELECT video, frame, mask_area(mask) FROM frames ORDER BY video, frame"


@pytest.fixture
def ready(lake):
    # Three segments, and one.
    lake.ingest_array("a", noise((2100, 8, 8)), "--fps", 100)
    lake.ingest_array("b", noise((10, 12, 8), seed=1))
    add(lake, graphs.convolution())
    return lake


def add(lake, model, **card):
    lake.run("model", "add", "m", graphs.save(lake.folder, model, **card))


def label(lake, column="mask", expression=SEGMENT, *arguments):
    lake.run("label", column, expression, *arguments)
    return lake.last_run()


def test_only_new_work_is_done(ready):
    assert label(ready) == (2110, 0, 0)
    assert label(ready) == (0, 2110, 0)
    assert label(ready, "mask", "SEGMENT( 'm',image ) -- the same") == (0, 2110, 0)
    ready.ingest_array("c", noise((7, 8, 8), seed=2))
    assert "2110 of 2117 (99%)" in ready.run("status").stdout
    assert label(ready) == (7, 2110, 0)
    add(ready, graphs.convolution())
    assert label(ready) == (0, 2117, 0)
    assert "up to date" in ready.run("status").stdout


@pytest.mark.parametrize("external", [False, True])
def test_new_weights_recompute_all(ready, external):
    add(ready, graphs.convolution(seed=1), external=external)
    label(ready)
    graph, before = (ready.folder / "model.onnx").read_bytes(), ready.rows(AREAS)
    add(ready, graphs.convolution(seed=2), external=external)
    assert ((ready.folder / "model.onnx").read_bytes() == graph) == external
    assert "outdated: the model 'm' has changed" in ready.run("status").stdout
    assert label(ready) == (2110, 0, 0)
    assert ready.rows(AREAS) != before


def test_a_new_card_recomputes_all(ready):
    label(ready)
    add(ready, graphs.convolution(), card='output = "logit"\nthreshold = 0.6')
    assert label(ready) == (2110, 0, 0)


def test_a_run_is_recorded(ready):
    label(ready, "mask", SEGMENT, "--where", "frames < 100")
    (run,) = ready.sql("SELECT * FROM runs")
    assert run["model_hash"] == ready.value("SELECT hash FROM models")
    expected = dict(column_name="mask", expression=SEGMENT, predicate="frames < 100", device="cpu", executors=0)
    expected |= dict(frames_computed=10, onnxruntime_version=onnxruntime.__version__, version=ready.version())
    assert expected.items() <= run.items()


def test_after_a_kill_the_old_state_stands_and_finished_segments_are_reused(lake, trap):
    frames = long_video(8)
    lake.ingest_array("a", frames)
    add(lake, graphs.convolution())
    label(lake)
    before, known = lake.rows(AREAS), set(lake.path.glob("data/*/sidecars/*.parquet"))
    add(lake, graphs.convolution(seed=1))
    with trap.pause(lake, "label", "mask", SEGMENT, after=2) as process:
        process.kill()
        assert process.wait() == -signal.SIGKILL
    damaged, _ = set(lake.path.glob("data/*/sidecars/*.parquet")) - known
    # It is still Parquet, but one that was changed must not be taken over.
    damaged.write_bytes(damaged.read_bytes().replace(b"parquet-rs", b"parquet-xx"))
    assert lake.rows(AREAS) == before
    assert label(lake) == (len(frames) - 1024, 1024, 0)
    label(lake, "fresh")
    assert lake.value("SELECT min(mask_iou(mask, fresh)) FROM frames") == 1
    assert lake.rows(AREAS) != before


def test_a_rival_definition_is_a_conflict(lake, trap):
    lake.ingest_array("a", long_video(4))
    add(lake, graphs.convolution())
    with trap.pause(lake, "label", "mask", SEGMENT, after=1, stderr=subprocess.PIPE) as process:
        label(lake, "mask", "frame")
        process.send_signal(signal.SIGCONT)
        assert "another run changed the definition of 'mask'" in process.communicate()[1]
    assert lake.value("SELECT max(mask) FROM frames") == 4095
    assert label(lake) == (0, 4096, 0)


def test_where_extends_a_column_but_never_mixes_definitions(ready):
    assert label(ready, "mask", SEGMENT, "--where", "video = 'b'") == (10, 0, 0)
    assert ready.rows("SELECT video, count(mask) FROM frames GROUP BY 1 ORDER BY 1") == [("a", 0), ("b", 10)]
    assert label(ready, "mask", SEGMENT, "--where", "fps = 100") == (2100, 0, 0)
    assert ready.value("SELECT count(mask) FROM frames") == 2110
    add(ready, graphs.convolution(seed=1))
    assert "name a new column" in ready.refuse("label", "mask", SEGMENT, "--where", "video = 'b'")
    assert "no video matches" in ready.refuse("label", "other", SEGMENT, "--where", "video = 'z'")


def test_a_derived_column_follows_its_inputs(ready):
    label(ready)
    label(ready, "area", "mask_area(mask)")
    label(ready, "Twice it", "area * 2")
    label(ready, "ms", "time_s * 1000")
    add(ready, graphs.convolution(seed=1))
    assert "'Twice it' is outdated" in ready.run("label", "mask", SEGMENT).stderr
    assert label(ready, "area", "mask_area(mask)") == (2110, 0, 0)
    assert ready.value("SELECT bool_and(area = mask_area(mask)) FROM frames")
    ready.run("ingest", "a.tif", "--fps", 200)
    assert label(ready, "ms", "time_s * 1000") == (2100, 10, 0)
    assert label(ready) == (0, 2110, 0)
    assert "computed from itself" in ready.refuse("label", "area", '"Twice it" / 2')


def test_equal_pixels_do_not_share_a_value_that_names_its_frame(lake):
    for name in "ab":
        lake.ingest_array(name, np.zeros((2048, 2, 2), np.uint8), "--duplicates")
    label(lake, "place", "video || '/' || frame")
    assert lake.value("SELECT count(DISTINCT place) FROM frames") == 4096
    assert label(lake, "dark", "image_stats(image)") == (4096, 0, 0)


@pytest.mark.parametrize(
    ("column", "expression", "cause"),
    [
        ("x", "random()", "random() does not"),
        ("x", "now()", "now() does not"),
        ("x", "sum(frame)", "one frame at a time"),
        ("x", "lag(frame) OVER (ORDER BY frame)", "one frame at a time"),
        ("x", "(SELECT 1)", "one frame at a time"),
        ("x", "segment(video, image)", "a model's name in single quotes"),
        (
            "x",
            "segment('n', image)",
            "no model 'n': add it with `framelake model add`, or use one of: builtin/fragments, m",
        ),
        ("x", "mask_area(image)", "must be a mask, but is an image"),
        ("x", "1 2", "found: 2"),
        ("x", "NULL", "no type"),
        ("Image", "1", "built-in column"),
    ],
)
def test_what_cannot_be_a_label(ready, column, expression, cause):
    version = ready.version()
    assert cause in ready.refuse("label", column, expression)
    assert ready.version() == version


def test_a_failed_frame_is_null_listed_and_retried(ready):
    for expected in [(2108, 0, 2), (0, 2108, 2)]:
        assert "2 frames failed" in ready.refuse("label", "x", "100 / (frame - 3)")
        assert ready.last_run() == expected
    assert ready.rows("SELECT column_name, video, frame FROM errors ORDER BY 2") == [("x", "a", 3), ("x", "b", 3)]
    assert ready.values("SELECT x FROM frames WHERE video = 'b' AND frame < 5 ORDER BY frame") == [
        -33,
        -50,
        -100,
        None,
        100,
    ]


def test_another_bit_depth_fails_only_its_film(ready):
    ready.ingest_array("eight", noise((5, 8, 8), 8))
    add(ready, graphs.convolution(), card='output = "logit"\nbit_depth = 16')
    assert "asks for 16-bit frames, but this one has 8" in ready.refuse("label", "mask", SEGMENT)
    assert ready.last_run() == (2110, 0, 5)
    add(ready, graphs.convolution(), card='output = "logit"\nbit_depth = 12')
    assert "left as it was" in ready.refuse("label", "mask", SEGMENT)
    assert ready.value("SELECT count(mask) FROM frames") == 2110


def test_a_damaged_segment_fails_its_own_frames_until_it_is_mended(ready):
    file = min(ready.path.glob("data/*/segments/*"), key=lambda file: file.stat().st_size)
    whole = file.read_bytes()
    file.write_bytes(whole[:300] + bytes([whole[300] ^ 1]) + whole[301:])
    assert "does not match its hash" in ready.refuse("label", "mask", SEGMENT)
    assert ready.last_run() == (2100, 0, 10)
    assert "does not match its hash" in ready.refuse("sql", "SELECT image_stats(image) FROM frames")
    file.write_bytes(whole)
    assert label(ready) == (10, 2100, 0)
    assert ready.value("SELECT count(*) FROM errors") == 0


@pytest.mark.parametrize(
    "expression",
    [
        SEGMENT,
        f"mask_iou({SEGMENT}, {SEGMENT})",
        f"mask_area({SEGMENT}) BETWEEN 10 AND 30",
        f"coalesce(mask_area({SEGMENT}), 0)",
    ],
)
def test_a_label_loads_its_model_once_and_runs_it_once_a_frame(ready, expression):
    log = ready.run("label", "x", expression, env={"FRAMELAKE_LOG": "framelake=debug"}).stderr
    assert "models ran on 2110 frames" in log
    assert log.count("loaded the model") == 1


FOUND = f"WITH found AS (SELECT frame, {SEGMENT} AS m FROM frames {{}}) "


@pytest.mark.parametrize(
    ("query", "calls"),
    [
        (f"SELECT sum(mask_area({SEGMENT})) FROM frames", 2110),
        (f"SELECT mask_area({SEGMENT}), mask_to_rle({SEGMENT}, 'rows') FROM frames", 4220),
        (FOUND.format("") + "SELECT mask_area(m), m['width'], mask_regions(m) FROM found WHERE mask_area(m) > 0", 2110),
        (FOUND.format("") + "SELECT frame % 2, avg(mask_area(m)), max(m['width']) FROM found GROUP BY 1", 2110),
        (FOUND.format("WHERE frame < 5") + "SELECT mask_area(m) FROM found", 10),
        (f"SELECT {SEGMENT} FROM frames LIMIT 3", 3),
        (f"SELECT {SEGMENT} FROM frames ORDER BY video, frame LIMIT 3", 2110),
        (f"WITH few AS (SELECT image FROM frames ORDER BY video, frame LIMIT 3) SELECT {SEGMENT} FROM few", 3),
    ],
)
def test_calls_in_a_query(ready, query, calls):
    assert f"models ran on {calls} frames" in ready.run("sql", query).stderr


def test_a_query_gives_what_a_label_stores(ready):
    label(ready)
    assert ready.value(f"SELECT min(mask_iou(mask, {SEGMENT})) FROM frames") == 1
