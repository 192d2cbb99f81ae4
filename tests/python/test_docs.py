"""The demo runs, and so do the queries and commands in the docs."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BINARY, PROJECT, Lake
from PIL import Image, ImageColor

PAGES = [PROJECT / "README.md", PROJECT / "CONTRIBUTING.md", PROJECT / "CHANGELOG.md", *PROJECT.glob("docs/*.md")]
OF_BOXES = re.compile(
    r"\bboxes\b|boxes_(of|above)|detect|FROM (events|hot_spots|shift|to_annotate)(?!\('mask)|from_boxes"
)
OF_CLASSES = re.compile(r"classify\(|dust\[")


def documented_queries():
    return [query for page in PAGES for query in blocks("sql", page)]


def blocks(language, page):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def run(lake, *command):
    path = os.pathsep.join([str(BINARY.parent), str(Path(sys.executable).parent), lake.env["PATH"]])
    env = lake.env | {"PATH": path, "PYTHONPATH": str(PROJECT / "python")}
    done = subprocess.run(command, cwd=lake.folder, env=env, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    outside = Lake(tmp_path_factory.mktemp("docs"), FRAMELAKE_LAKE="mine")
    said = outside.run("demo").stdout
    assert "learned from simulated shots" in said and "mean_speed_m_s" in said
    assert "| 15.0 " in said and "| 25.0 " in said and "view --lake framelake-demo/lake" in said
    assert "is not empty" in outside.refuse("demo") and not (outside.folder / "mine").exists()
    return Lake(outside.folder / "framelake-demo")


def test_the_notebook_examples(demo):
    said = run(demo, sys.executable, PROJECT / "python/examples/sizes.py", "lake", "sizes.png")
    assert said == f"sizes.png: {demo.value('SELECT count(*) FROM fragments')} fragments\n"
    assert (0, 255, 0) in {colour[:3] for _, colour in Image.open(demo.folder / "sizes.png").getcolors(2**20)}
    for code in blocks("python", PROJECT / "docs/notebooks.md"):
        assert run(demo, sys.executable, "-c", f"{code}\nprint(pixels.shape)") == "(608, 1280)\n"


@pytest.mark.parametrize("job", ["nightly", "relabel"])
def test_the_stock_jobs_run_on_the_demos_lake(demo, lake, job):
    shutil.copytree(demo.path, lake.path)
    shutil.copytree(PROJECT / "jobs", lake.folder / "jobs")
    lake.run("run", f"jobs/{job}.toml")
    (shots,) = lake.folder.glob("jobs/re*/shots.csv")
    assert lake.value(f"SELECT sum(fragments) FROM '{shots}'") == demo.value("SELECT count(*) FROM fragments")


def test_the_readmes_way_from_camera_files_to_a_report(lake):
    for shot in ["0441", "0442"]:
        size = "--width=320", "--height=200", "--frames=16"
        lake.run("simulate", f"shots/{shot}.cine", *size, "--speed-m-s=60", f"--seed={int(shot) - 440}")
    (sheet,) = blocks("csv", PROJECT / "README.md")
    (lake.folder / "shots.csv").write_text(sheet)
    (script,) = (block for block in blocks("sh", PROJECT / "README.md") if "shots/*.cine" in block)
    assert "| 0442" in run(lake, "sh", "-ec", script) and (lake.folder / "report.html").exists()
    assert lake.value("SELECT avg(speed_m_s) FROM fragments") == pytest.approx(60, rel=0.1)


def table_numbers(text):
    """The numbers in the cells of the tables that framelake has printed in `text`."""
    return [float(cell) for cell in re.findall(r"\| ([\d.]+) ", text)]


def test_the_tutorial_prints_what_it_shows_and_draws_its_figure(lake):
    page = (PROJECT / "docs/tutorial.md").read_text()
    printed = ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "sh":
            printed = run(lake, "sh", "-ec", block)
        elif language == "python":
            (lake.folder / "figure.py").write_text(block)
        else:
            # Another processor may round a few pixels of the masks differently.
            assert table_numbers(printed) == pytest.approx(table_numbers(block), rel=0.02, abs=0.02), printed

    assert lake.values("SELECT version FROM runs") == [3]
    assert (lake.folder / "figure.pdf").read_bytes().startswith(b"%PDF")
    colours = {colour for _, colour in Image.open(lake.folder / "figure.png").convert("RGB").getcolors(2**20)}
    assert {ImageColor.getrgb(shot) for shot in ["#1f77b4", "#ff7f0e"]} <= colours
    exported = lake.value("SELECT count(*) FROM 'fragments.csv'")
    assert exported == lake.value("SELECT count(*) FROM fragments")


def test_every_documented_command_and_option_exists(lake):
    commands = re.findall(r"^  (\w+) ", lake.run("--help").stdout.partition("Commands:")[2].partition("\n\n")[0], re.M)
    helps = {name: lake.run("help", name).stdout for name in commands}
    text = "".join([*helps.values(), *(block for page in PAGES for block in blocks("sh", page))])
    lines = re.findall(r"^ *framelake (\w+)(.*)", text, re.MULTILINE)
    assert len(lines) > 80
    for name, rest in lines:
        inner = rest.split()[:1] if name in ("model", "remove") else []
        known = lake.run("help", name, *inner).stdout if inner else helps[name]
        assert all(re.search(rf"{option}\b", known) for option in re.findall(r"--\w[\w-]*", rest)), (name, rest)


def test_links_between_pages_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        former_headings = re.findall(r'<a id="(.*?)">', page.read_text())
        return {
            "",
            *former_headings,
            *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings),
        }

    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, file, anchor)


def test_the_index_and_the_readme_list_every_page():
    index = PROJECT / "docs/README.md"
    manual = (PROJECT / "README.md").read_text().partition("## Manual")[2]
    for page in set(PROJECT.glob("docs/*.md")) - {index}:
        assert f"]({page.name})" in index.read_text(), page.name
        assert f"](docs/{page.name})" in manual, page.name


def test_the_documented_queries(demo):
    # The demo trains nothing, so test_train.py, test_adapt.py and test_classify.py run the others.
    elsewhere = re.compile(f"FROM training|{OF_BOXES.pattern}|{OF_CLASSES.pattern}")
    queries = [query for query in documented_queries() if not elsewhere.search(query)]
    assert len(queries) > 10
    for query in queries + [file.read_text() for file in PROJECT.glob("sql/examples/*.sql")]:
        assert demo.sql(query), query
