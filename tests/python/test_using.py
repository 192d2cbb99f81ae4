"""The columns of `JOIN ... USING` mean what they do in DuckDB."""

import duckdb
import pytest
from harness import noise

TABLES = """WITH m(k, x) AS (VALUES (1, 10), (2, 20), (3, 30)), a(k, y) AS (VALUES (2, 5), (4, 6), (5, 7)),
    z(k, w) AS (VALUES (1, 8), (2, 9), (4, 1))"""
SHAPES = [
    "SELECT * FROM {} ORDER BY k",
    "SELECT k, x FROM {} WHERE k > 1 ORDER BY k DESC",
    "SELECT x, k + 1 AS next FROM {} ORDER BY k",
    "SELECT K, count(*) AS n FROM {} GROUP BY k HAVING k <> 3 ORDER BY 1",
    "SELECT -k AS k FROM {} ORDER BY k",
    "SELECT DISTINCT k FROM {} ORDER BY k",
    "SELECT m.k AS own, row_number() OVER (ORDER BY k) AS n FROM {} ORDER BY n",
    "SELECT sum(k) AS n FROM (SELECT * FROM {}) AS joined WHERE k IN (SELECT k FROM z)",
]
JOINS = [f"m {kind} JOIN {other} USING (k)" for kind in ["", "LEFT", "RIGHT", "FULL"] for other in ["a", "(FROM z)"]]
JOINS += ["m LEFT JOIN a USING (k) LEFT JOIN z USING (k)", "m JOIN z USING (k) RIGHT JOIN a USING (k)"]


@pytest.mark.parametrize("join", JOINS)
def test_a_key_has_a_value_in_every_row(lake, join):
    lake.ingest_array("a", noise((1, 5, 7)))
    for shape in SHAPES:
        query = f"{TABLES} {shape.format(join.replace('(FROM', '(SELECT * FROM'))}"
        result = duckdb.sql(query)
        wanted = [dict(zip(map(str.lower, result.columns), row, strict=True)) for row in result.fetchall()]
        assert lake.sql(query) == wanted, query


def test_on_the_lakes_tables(lake):
    for seed, name in enumerate("ab"):
        lake.ingest_array(name, noise((2 + seed, 5, 7), seed=seed))
    assert lake.value("SELECT count(*) FROM frames JOIN videos USING (video) WHERE video = 'b'") == 3
    query = "SELECT * FROM videos LEFT JOIN (SELECT 'a' AS video, 1 AS n) AS s USING (video) ORDER BY videos.video"
    assert [(row["video"], row["n"]) for row in lake.sql(query)] == [("a", 1), ("b", None)]


@pytest.mark.parametrize(
    ("join", "cure"),
    [
        ("m FULL JOIN a USING (k) JOIN z USING (k)", "needs ON"),
        ("m NATURAL LEFT JOIN a", "with USING"),
        ("(m LEFT JOIN a USING (k)) JOIN z ON w = 9", "needs ON"),
        ("(SELECT 1) AS one, m LEFT JOIN a USING (k)", "needs ON"),
    ],
)
def test_a_join_whose_key_could_be_lost_is_refused(lake, join, cure):
    lake.ingest_array("a", noise((1, 5, 7)))
    assert cure in lake.refuse("sql", f"{TABLES} SELECT * FROM {join}")
