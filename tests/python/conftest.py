import os
import shutil
from pathlib import Path

import pytest
from harness import Lake


def missing(what):
    if os.environ.get("CI"):
        pytest.fail(f"{what} is missing, and CI skips nothing")
    pytest.skip(f"{what} is missing")


def program(name):
    return shutil.which(name) or missing(f"the program {name}")


@pytest.fixture
def lake(tmp_path):
    return Lake(tmp_path)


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
