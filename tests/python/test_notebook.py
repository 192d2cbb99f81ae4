"""The wheel's Python module, and what else a newcomer meets first."""

import ast
import graphlib
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import bundle_onnxruntime
import framelake
import layers
import nbformat
import numpy as np
import onnxruntime
import polars
import pytest
from harness import BINARY, BUILTIN_CARD, PROJECT, noise
from PIL import Image

WAYS = {"arrow": lambda table: table, "pandas": lambda table: table.to_pandas(), "polars": polars.from_arrow}

pytestmark = pytest.mark.usefixtures("on_the_path")


@pytest.mark.parametrize("way", WAYS)
def test_images_and_masks_become_arrays(lake, way):
    films = dict(a=noise((2, 5, 7), 16), b=noise((2, 5, 7, 3), 8), c=noise((2, 5, 7, 3), 16))
    for name, film in films.items():
        lake.ingest_array(name, film)
    numbers = noise((5, 7), 2)
    (lake.folder / "truth/a").mkdir(parents=True)
    Image.fromarray(numbers).save(lake.folder / "truth/a/000001.png")
    lake.run("import", "truth", "truth", "--classes")
    rows = WAYS[way](framelake.sql("SELECT image, truth FROM frames ORDER BY video, frame", lake.path))
    for row, frame in enumerate(frame for film in films.values() for frame in film):
        pixels = framelake.array(rows["image"][row])
        assert pixels.dtype == frame.dtype and np.array_equal(pixels, frame)
    assert np.array_equal(framelake.array(rows["truth"][1]), numbers > 0)
    assert np.array_equal(framelake.array(rows["truth"][1], "class"), numbers)
    with pytest.raises(ValueError, match="no instance"):
        framelake.array(rows["truth"][1], "instance")
    with pytest.raises(TypeError, match="no image or mask"):
        framelake.array(rows["truth"][0])


def test_errors_warnings_and_versions_reach_the_notebook(lake, monkeypatch):
    monkeypatch.setenv("FRAMELAKE_LOG_FORMAT", "json")
    lake.ingest_array("a", noise((2, 5, 7)))
    lake.run("label", "mask", "threshold(image, 'above', 4000)")
    lake.ingest_array("b", noise((2, 5, 7), seed=1))
    assert framelake.sql("-- é\nSELECT video FROM videos", lake.path, at=1).to_pydict() == {"video": ["a"]}
    with pytest.raises(framelake.Error, match="vidoe"):
        framelake.sql("SELECT vidoe FROM videos", lake.path)
    with pytest.warns(UserWarning, match="mask"):
        framelake.sql("SELECT count(*) FROM tracks", lake.path)


def test_the_notebook_goes_from_hdf5_to_a_figure(lake):
    notebook = nbformat.read(PROJECT / "python/examples/campaign.ipynb", 4)
    # `make test-wheel` names the Python of an environment that has the wheel.
    python = os.environ.get("FRAMELAKE_WHEEL_PYTHON")
    environment = {"PATH": "/usr/bin" if python else os.environ["PATH"], "HOME": lake.env["HOME"]}
    nbformat.write(notebook, lake.folder / "campaign.ipynb")
    code = "import sys; from nbclient.cli import main; main(sys.argv[1:])"
    command = [python or sys.executable, "-c", code, "--inplace", "campaign.ipynb"]
    subprocess.run(command, cwd=lake.folder, env=environment, check=True)
    outputs = [
        output for cell in nbformat.read(lake.folder / "campaign.ipynb", 4).cells for output in cell.get("outputs", [])
    ]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 2
    assert (lake.folder / "by_shatter_angle.png").exists()
    query = "SELECT count(*), median(diameter_mm) FROM fragments JOIN videos USING (video) WHERE shatter_angle_deg ="
    for angle, median in [(15, 1.6), (25, 1.0)]:
        assert lake.rows(f"{query} {angle}") == [(22, pytest.approx(median, rel=0.03))]


def test_a_mistyped_name_gets_a_suggestion(lake):
    lake.ingest_array("shot_0441", noise((2, 5, 7)))
    lake.run("model", "add", "plume", BUILTIN_CARD)
    lake.run("label", "bright", "threshold(image, 'above', 4000)")
    for meant, *command in [
        ("plume", "label", "mask", "segment('Plum', image)"),
        ("plume", "remove", "model", "plmue"),
        ("bright", "export", "brihgt", "out", "--format=png"),
        ("bright", "sql", "SELECT * FROM regions('brigt')"),
        ("frames.bright", "sql", "SELECT brigt FROM frames"),
        ("shot_0441", "remove", "video", "shot_441"),
        ("shot_0441", "export", "image", "out", "--format=png", "--where", "video = 'shot0441'"),
    ]:
        assert f"Did you mean '{meant}'?" in lake.refuse(*command)
    assert "Did you mean" not in lake.refuse("remove", "video", "other")


def test_bash_completes_commands_and_options(lake):
    ask = 'COMP_WORDS=(framelake ingest --sh); COMP_CWORD=2; _framelake framelake --sh ingest; echo "${COMPREPLY[@]}"'
    script = f"{lake.run('completions', 'bash').stdout}\n{ask}"
    assert subprocess.check_output(["bash"], input=script, text=True) == "--sheet\n"


def test_an_installed_program_finds_the_onnx_runtime_beside_it(lake):
    packages = lake.folder / "environment/lib/python3.11/site-packages"
    packages.mkdir(parents=True)
    (lake.folder / "environment/bin").mkdir()
    program = shutil.copy(BINARY, lake.folder / "environment/bin")

    def found():
        return subprocess.check_output([program, "doctor"], cwd=lake.folder, env={}, text=True)

    bundle_onnxruntime.copy_to(packages / "framelake/onnxruntime")
    (packages / "onnxruntime/capi").mkdir(parents=True)
    (packages / "onnxruntime/capi/libonnxruntime.so.1.20.1").touch()
    assert f"{packages}/framelake/onnxruntime/" in found()
    shutil.rmtree(packages / "onnxruntime")
    (packages / "onnxruntime").symlink_to(Path(onnxruntime.__file__).parent)
    assert f"{packages}/onnxruntime/capi/" in found()
    os.remove(program)


def test_the_train_extra_has_what_the_training_package_needs():
    wheel, alone = (
        tomllib.loads((PROJECT / path / "pyproject.toml").read_text())["project"] for path in [".", "python"]
    )
    assert {*wheel["dependencies"], *wheel["optional-dependencies"]["train"], "onnxruntime>=1.23"} == set(
        alone["dependencies"]
    )


def test_the_module_and_the_training_command_start_without_pytorch():
    code = "import sys, framelake, framelake.train.cli; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=PROJECT / "python", text=True) == "False\n"


def test_the_modules_import_each_other_relatively_and_in_no_circle():
    """A run's folder has a copy of the package under another name."""
    root = PROJECT / "python"
    files = {".".join(file.relative_to(root).with_suffix("").parts): file for file in root.glob("framelake/**/*.py")}
    imports = {name: set() for name in files}
    for name, file in files.items():
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                package = name.rsplit(".", node.level)[0]
                targets = [node.module] if node.module else [alias.name for alias in node.names]
                imports[name] |= {f"{package}.{own if f'{package}.{own}' in files else '__init__'}" for own in targets}
            elif isinstance(node, ast.Import | ast.ImportFrom):
                assert not ast.unparse(node).startswith(("from framelake", "import framelake")), file
    assert "framelake.program" in imports["framelake.train.lake"]
    graphlib.TopologicalSorter(imports).prepare()


def test_the_check_of_layers_finds_circles_and_imports_that_point_up_or_sideways(tmp_path):
    files = {
        "lib.rs": "pub mod top;\n\npub mod left;\npub mod right;\n\npub mod low;\n",
        "top.rs": "use crate::{left::Left, low::Low};\nstruct Top(Left, Low);",
        "left/mod.rs": "use super::right::Right;\nstruct Left(Right);",
        "left/inner.rs": "use super::top;\nstruct Inner(top, crate::left::top);",
        "right.rs": "struct Right;",
        "low.rs": "use crate::{left::Left, top};\nstruct Low(Left, top::Top);",
    }
    (tmp_path / "src/left").mkdir(parents=True)
    for name, text in files.items():
        (tmp_path / "src" / name).write_text(text)
    circle, *upward = layers.faults(tmp_path)
    assert {Path(file).name for file in circle.split(" -> ")} == {"low.rs", "top.rs"}
    assert [tuple(fault.split("`")[1::2]) for fault in upward] == [("left", "right"), ("low", "left"), ("low", "top")]
