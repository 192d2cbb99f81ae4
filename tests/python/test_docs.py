"""The demo runs, and every query in the docs runs on its lake."""

import os
import re
import subprocess

from harness import BINARY, PROJECT, Lake


def test_the_demo_and_the_documented_queries(tmp_path):
    lake = Lake(tmp_path)
    path = os.pathsep.join([str(BINARY.parent), lake.env["PATH"]])
    demo = subprocess.check_output(["sh", PROJECT / "demo/run.sh", tmp_path], env=lake.env | {"PATH": path}, text=True)
    assert "learned from simulated shots" in demo and "mean_speed_m_s" in demo

    pages = "".join(page.read_text() for page in PROJECT.glob("docs/*.md"))
    queries = re.findall(r"```sql\n(.*?)```", pages, re.DOTALL)
    assert len(queries) > 10
    # The demo trains nothing, so test_train.py runs the others.
    queries = [query for query in queries if "FROM training" not in query]
    for query in queries + [file.read_text() for file in PROJECT.glob("sql/examples/*.sql")]:
        assert lake.sql(query), query
