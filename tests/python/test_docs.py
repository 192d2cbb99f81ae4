"""The demo runs, and every query in the docs runs on its lake."""

import os
import re
import subprocess

from harness import BINARY, PROJECT, Lake

OF_BOXES = re.compile(r"\bboxes\b|boxes_(of|above)|detect|FROM (events|hot_spots|shift|to_annotate)|from_boxes")
OF_CLASSES = re.compile(r"classify\(|dust\[")


def documented_queries():
    return re.findall(r"```sql\n(.*?)```", "".join(page.read_text() for page in PROJECT.glob("docs/*.md")), re.DOTALL)


def test_the_demo_and_the_documented_queries(tmp_path):
    lake = Lake(tmp_path)
    path = os.pathsep.join([str(BINARY.parent), lake.env["PATH"]])
    demo = subprocess.check_output(["sh", PROJECT / "demo/run.sh", tmp_path], env=lake.env | {"PATH": path}, text=True)
    assert "learned from simulated shots" in demo and "mean_speed_m_s" in demo

    # The demo trains nothing, so test_train.py, test_adapt.py and test_classify.py run the others.
    elsewhere = re.compile(f"FROM training|{OF_BOXES.pattern}|{OF_CLASSES.pattern}")
    queries = [query for query in documented_queries() if not elsewhere.search(query)]
    assert len(queries) > 10
    for query in queries + [file.read_text() for file in PROJECT.glob("sql/examples/*.sql")]:
        assert lake.sql(query), query
