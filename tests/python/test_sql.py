"""The sql command: its outputs, its shell, and what it reads."""

import os
import pty
import select
import subprocess
import termios

import graphs
import numpy as np
import pyarrow.parquet as pq
import pytest
from harness import noise, wait_for


@pytest.fixture
def ready(lake):
    lake.ingest_array("=a", noise((2100, 4, 6)))
    lake.ingest_array("b", noise((5, 4, 6), seed=1))
    lake.run("model", "add", "m", graphs.save(lake.folder, graphs.brighter_than(-1)))
    lake.run("label", "mask", "segment('m', image)")
    return lake


@pytest.mark.parametrize("output", ["table", "csv", "json"])
def test_images_and_masks_print_as_summaries(ready, output):
    text = ready.run("sql", "--format", output, "SELECT *, [mask], struct(image) FROM frames LIMIT 1").stdout
    # The third image is the background.
    assert (text.count("image 6x4 16-bit"), text.count("mask 6x4 24 px")) == (3, 2)


def test_csv_keeps_text_as_text_and_numbers_as_numbers(ready):
    query = """SELECT video, -1 AS "+n", NULL AS nothing, 'x,"y"' AS text FROM videos ORDER BY 1 LIMIT 1"""
    assert ready.run("sql", "--format", "csv", query).stdout == '''video,'+n,nothing,text\n'=a,-1,,"x,""y"""\n'''


def test_an_empty_result_keeps_its_shape(ready):
    query = "SELECT video FROM frames WHERE frame < 0"
    assert ready.run("sql", "--format", "csv", query).stdout == "video\n"
    assert ready.sql(query) == []
    assert "video" in ready.run("sql", query).stdout


def test_views_of_another_column_need_no_column_called_mask(lake):
    lake.ingest_array("a", np.full((5, 4, 6), 9, np.uint8))
    lake.run("label", "truth", "threshold(image, 'above', 1)")
    assert lake.rows("SELECT (SELECT sum(area) FROM regions('truth')), used_frames FROM shots('truth')") == [(120, 5)]
    assert "no column 'mask'; it has: truth" in lake.refuse("sql", "SELECT * FROM shots")


def test_parquet_holds_whole_cells_that_sql_reads_again(ready):
    ready.run("sql", "SELECT * FROM frames WHERE video = 'b'", "--output", "out.parquet")
    assert pq.read_table(ready.folder / "out.parquet")["mask"][0]["parts"][0]["counts"].as_py() == [0, 24]
    totals = "SELECT sum(mask_area(mask)), sum(image_stats(image)['sum']) FROM {} WHERE video = 'b'"
    assert ready.rows(totals.format("'out.parquet'")) == [(120, noise((5, 4, 6), seed=1).sum())]


def test_no_column_is_lost_to_its_namesake(ready):
    query = "SELECT a.video, b.video FROM videos a, videos b"
    assert "rename one with AS" in ready.refuse("sql", "--format", "json", query)


def test_a_failed_query_spares_the_old_output(ready):
    ready.run("sql", "SELECT 1 AS x", "--output", "out.csv")
    ready.refuse("sql", "SELECT 1 / (frame - 2000) FROM frames", "--output", "out.csv")
    assert (ready.folder / "out.csv").read_text() == "x\n1\n"


def test_files_and_scripts_need_no_lake(lake):
    (lake.folder / "t.csv").write_text("x\n1\n2\n")
    (lake.folder / "q.sql").write_text("-- a view\nCREATE VIEW v AS SELECT * FROM 't.csv';\nSELECT sum(x) s FROM v;")
    assert lake.run("sql", "-f", "q.sql", "--format", "csv").stdout == "s\n3\n"
    assert lake.run("sql", "--format", "csv", stdin="SELECT 4 AS x").stdout == "x\n4\n"
    assert "there is no lake at ./lake" in lake.refuse("sql", "SELECT * FROM frames")
    assert not lake.path.exists()


def test_only_what_a_query_needs_is_read(ready):
    segments = sorted(ready.path.glob("data/*/segments/*"), key=lambda file: file.stat().st_size)
    for file in segments[2:]:
        file.unlink()
    pixels = "SELECT count(image_stats(image)) FROM frames WHERE "
    assert ready.value(pixels + "video LIKE 'b%'") == 5
    assert ready.value(pixels + "frame >= 2048 OR video = 'b'") == 57
    assert ready.value("SELECT count(*) FROM regions") == 2105
    assert "is missing from the lake" in ready.refuse("sql", pixels + "frame = 7")


def test_a_closed_pipe_ends_quietly(ready):
    query = "SELECT * FROM frames, generate_series(1, 1000000000)"
    process = ready.start("sql", "--format", "csv", query, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    process.stdout.readline()
    process.stdout.close()
    assert (process.wait(60), process.stderr.read()) == (0, "")


class Terminal:
    def __init__(self, lake, *arguments):
        self.ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (24, 120))
        self.process = lake.start(*arguments, env={"TERM": "xterm"}, stdin=theirs, stdout=theirs, stderr=theirs)
        self.screen = b""

    def expect(self, text):
        def shown():
            if select.select([self.ours], [], [], 0)[0]:
                self.screen += os.read(self.ours, 65536)
            return text in self.screen

        wait_for(shown)
        self.screen = self.screen.split(text, 1)[1]

    def type(self, keys, prompt=b"framelake> "):
        self.expect(prompt)
        os.write(self.ours, keys)


def test_the_shell_survives_errors_and_remembers(ready):
    first = Terminal(ready, "sql")
    first.type(b"SELECT nothing;\r")
    first.expect(b"No field named nothing")
    first.type(b"SELECT count(*)\r")
    first.type(b"FROM frames;\r", prompt=b"... ")
    first.expect(b"2105")
    first.type(b"\x04")
    assert first.process.wait(60) == 0

    second = Terminal(ready, "sql")
    second.type(b"\x1b[A\r")
    second.expect(b"2105")
    second.type(b"exit\r")
    assert second.process.wait(60) == 0


def test_a_label_shows_its_rate_and_time_left(lake):
    lake.ingest_array("a", noise((2048, 32, 32)))
    lake.run("model", "add", "m", graphs.save(lake.folder, graphs.slow()))
    terminal = Terminal(lake, "label", "mask", "segment('m', image)")
    for text in [b"/2048 frames, ", b" frames/s, ", b" left", b"2048 frames computed"]:
        terminal.expect(text)
    assert terminal.process.wait(60) == 0
