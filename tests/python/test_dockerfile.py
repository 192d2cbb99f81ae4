"""The Dockerfile's Rust stage is given every file that the build reads. `make test-containers` skips that stage."""

import json
import re
import shutil
import subprocess

import pytest
from conftest import program
from harness import PROJECT


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The Rust stage's working folder, after its COPY lines."""
    folder = tmp_path_factory.mktemp("source")
    stage = (PROJECT / "Dockerfile").read_text().partition(" AS build\n")[2].partition("\nFROM ")[0]
    everything, *exceptions = (PROJECT / ".dockerignore").read_text().split()
    assert everything == "*"
    for line in re.findall(r"^COPY (.*)", stage, re.MULTILINE):
        *names, destination = line.split()
        (folder / destination).mkdir(parents=True, exist_ok=True)
        for name in names:
            assert f"!{name}" in exceptions
            if (PROJECT / name).is_dir():
                shutil.copytree(PROJECT / name, folder / destination, dirs_exist_ok=True)
            else:
                shutil.copy(PROJECT / name, folder / destination)
    return folder


def test_every_target_of_the_workspace_is_there(source):
    command = [program("cargo"), "metadata", "--format-version=1", "--no-deps", "--offline"]
    packages = json.loads(subprocess.run(command, cwd=source, check=True, stdout=subprocess.PIPE).stdout)["packages"]
    files = [source / target["src_path"] for package in packages for target in package["targets"]]
    assert source / "src/main.rs" in files and (source / "Cargo.lock").exists()
    assert [file for file in files if not file.exists()] == []


def test_every_included_file_is_there(source):
    included = [
        file.parent / name
        for file in source.rglob("*.rs")
        for name in re.findall(r'include_(?:str|bytes)!\(\s*"(.*?)"', file.read_text())
    ]
    assert source / "src/model/builtin/model.onnx" in included
    assert [file for file in included if not file.exists()] == []
