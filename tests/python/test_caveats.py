"""A figure from missing or outdated labels never passes for a whole one."""

import json

import discs
import pytest
from pytest import approx


@pytest.fixture
def half(lake):
    """Two films, of which one has masks."""
    lake.run("ingest", *(discs.cine(lake.folder / f"{name}.cine", radius) for name, radius in [("a", 5), ("b", 7)]))
    lake.run("label", "mask", "threshold(image, 'below', 2000)", "--where", "video = 'a'")
    return lake


def test_the_fields_of_a_null_struct_are_null(half):
    half.run("label", "first", "mask_regions(mask)[1]")
    half.run("sql", "SELECT first FROM frames", "--output=first.parquet")
    expected = [(discs.FRAMES, approx(half.value("SELECT avg(area) FROM regions WHERE region = 1")))]
    unnested = "SELECT unnest(s) FROM (SELECT first AS s FROM {})"
    for table in ["frames", "'first.parquet'"]:
        assert half.rows(f"SELECT count(first['area']), avg(first['area']) FROM {table}") == expected
        assert half.rows(f'SELECT count("s.area"), avg("s.area") FROM ({unnested.format(table)})') == expected
    assert half.value("SELECT count(nullif(image_stats(image), image_stats(image))['mean']) FROM frames") == 0


def test_a_column_made_from_an_incomplete_one_is_incomplete(half):
    half.run("label", "filled", "mask_fill_holes(mask)")
    assert f"{discs.FRAMES} of them NULL" in half.run("status").stdout
    for query in ["FROM fragments('filled')", "CREATE TABLE kept AS FROM fragments('filled')"]:
        assert "'filled' lacks frames of the video 'b'" in half.run("sql", query).stderr
    (half.folder / "job.toml").write_text('output = "out"\n[[table]]\nname = "a.csv"\nsql = "FROM fragments"')
    for _ in range(2):
        (step,) = json.loads(half.run("run", "job.toml", "--format=json").stdout)["steps"]
        assert "incomplete" in step["warnings"][0]


def test_a_new_calibration_outdates_temperatures_wherever_they_are_read(half):
    half.run("set", "--video=a", "celsius_per_count=0.1", "celsius_at_zero=0")
    half.run("label", "peak", "mask_stats(image, mask, calibration)['max_c']")
    assert "'peak' is outdated" in half.run("set", "--video=a", "celsius_per_count=0.2").stderr
    assert "'peak' is outdated" in half.run("sql", "SELECT max(peak) FROM frames").stderr
    assert not half.run("sql", "SELECT max(peak) FROM frames WHERE video = 'b'").stderr


def test_a_restored_video_gets_no_labels_from_a_columns_earlier_namesake(half):
    masks = {0: discs.masks()[0]}
    half.run("import", "truth", discs.pngs(half.folder / "old", "a", masks))
    version = half.version()
    half.run("remove", "video", "a")
    half.run("remove", "column", "truth")
    half.run("import", "truth", discs.pngs(half.folder / "new", "b", masks))
    half.run("restore", version, "--video=a")
    assert half.values("SELECT video FROM frames WHERE truth IS NOT NULL") == ["b"]


def test_what_would_be_ignored_or_confused_is_refused(half):
    assert "TABLESAMPLE" in half.refuse("sql", "SELECT count(*) FROM frames TABLESAMPLE (10 PERCENT)")
    assert "built-in table" in half.refuse("sql", "DROP TABLE frames")
    assert "would confuse" in half.refuse("label", "Mask", "frame")
