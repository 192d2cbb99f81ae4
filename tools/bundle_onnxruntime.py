"""Copies this environment's ONNX Runtime library and its notices into the Python package, for the wheel."""

import shutil
from importlib.metadata import distribution
from pathlib import Path


def copy_to(target: Path) -> None:
    """Replaces the folder `target` with one that holds the library, its licence and its third-party notices."""
    source = Path(str(distribution("onnxruntime").locate_file("onnxruntime")))
    (library,) = source.glob("capi/libonnxruntime.so.*")
    shutil.rmtree(target, ignore_errors=True)
    target.mkdir(parents=True)
    for file in [library, source / "LICENSE", source / "ThirdPartyNotices.txt"]:
        shutil.copy(file, target)


if __name__ == "__main__":
    copy_to(Path(__file__).parents[1] / "python/framelake/onnxruntime")
