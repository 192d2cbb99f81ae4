import contextlib
import os
import shutil
import sys
from pathlib import Path

import framelake
import pytest
from browser import Page, chromium
from framelake.train.lake import Lake as Source
from harness import BINARY, Lake
from servers import Viewer
from trap import Trap

# Test processes run side by side, and PyTorch's threads spin while they wait for a core. It reads this at import.
os.environ["OMP_NUM_THREADS"] = "1"

# The files that take longest, in descending order. They start first, so that all workers finish at about one time.
SLOW_FILES = ["faults", "cluster", "train", "train_kinds", "mock_gpu", "plans", "adapt", "report", "optimiser"]
SLOW_FILES += ["finetune", "viewer_editing", "viewer_shots", "viewer_frames", "viewer_decisions"]
SLOW_FILES += ["physics", "docs", "tracking", "kubernetes", "jobs", "train_parts", "video"]


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    ranks = {f"test_{name}": rank for rank, name in enumerate(SLOW_FILES)}
    items.sort(key=lambda item: ranks.get(item.path.stem, len(ranks)))


def missing(what):
    if os.environ.get("CI"):
        pytest.fail(f"{what} is missing, and CI skips nothing")
    pytest.skip(f"{what} is missing")


def program(name):
    return shutil.which(name) or missing(f"the program {name}")


@pytest.fixture(autouse=True)
def seeded_torch():
    """Keeps PyTorch's random numbers from depending on which tests have run in the same process."""
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


@pytest.fixture
def lake(tmp_path):
    return Lake(tmp_path)


@pytest.fixture
def trap(lake):
    return Trap(lake, program("cc"))


@pytest.fixture(params=["cpu path", "gpu path"])
def either_path(request, lake):
    """On the GPU's path, the CPU stands in for one, and runs the graphs that it would be given."""
    if request.param == "gpu path":
        lake.env["FRAMELAKE_CPU_AS_GPUS"] = "1"


on_both_paths = pytest.mark.usefixtures("either_path")


@pytest.fixture
def on_the_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{BINARY.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("FRAMELAKE_CLUSTER", raising=False)


@pytest.fixture
def api(lake, on_the_path, monkeypatch):
    """The same lake, as a notebook reaches it."""
    for name in ["HOME", "CUDA_VISIBLE_DEVICES"]:
        monkeypatch.setenv(name, lake.env[name])
    return framelake.Lake(lake.path)


@pytest.fixture
def source(lake, on_the_path):
    """The same lake, as the training package reaches it."""
    return Source(str(lake.path))


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("FRAMELAKE_TEST_DATA")
    return Path(folder).resolve() if folder else missing("FRAMELAKE_TEST_DATA")


@pytest.fixture(scope="session")
def ffmpeg():
    return program("ffmpeg")


@pytest.fixture(scope="session")
def minio_program():
    return program("minio")


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium"), program("chromium"), program("chromedriver")) as driver:
        yield driver


@pytest.fixture
def report(driver):
    """Writes a lake's report and opens it. Whatever a test does there must cause no error and no request."""
    pages = []

    def open_report(lake, *arguments):
        path = lake.folder / "report.html"
        assert len(lake.run("report", "--output", path, *arguments).stdout.splitlines()) == 1
        pages.append(Page(driver, path.as_uri()))
        return pages[-1]

    yield open_report
    for page in pages:
        assert page.complaints() == []
        assert page.requests() == []


@pytest.fixture
def view(driver):
    """Starts a lake's viewer, and opens it with these choices in the address. The page must have no fault of its own,
    and must ask no other server."""
    pages = []
    with contextlib.ExitStack() as servers:

        def open_viewer(lake, *arguments, **choices):
            viewer = servers.enter_context(Viewer(lake, *arguments))
            pages.append(Page(driver, viewer.address(**choices)))
            pages[-1].viewer = viewer
            return pages[-1]

        yield open_viewer
        for page in pages:
            assert [text for text in page.complaints() if "Failed to load resource" not in text] == []
            assert page.requests() == []
        driver.get("about:blank")
