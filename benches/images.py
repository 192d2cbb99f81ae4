"""Builds the Dockerfile's two images from a ready binary, with no registry.

mmdebstrap makes stand-ins for the base images. Debian's packages and the wheels are fetched beforehand, so the
Dockerfile's own steps run with no network.

Usage: images.py FRAMELAKE
"""

import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from podman import LIMITS, podman

PROJECT = Path(__file__).parents[1]
DOCKERFILE = (PROJECT / "Dockerfile").read_text()
(ONNXRUNTIME,) = re.findall(r"^ARG ONNXRUNTIME=(\S+)", DOCKERFILE, re.MULTILINE)
DEBIAN = "localhost/framelake-stand-in:debian"
PYTHON = "localhost/framelake-stand-in:python"


def local(image: str) -> str:
    """Returns the name under which an image of the manifests, such as framelake-cpu:0.1.0, is built here."""
    return f"localhost/{image.partition(':')[0]}:local"


def bootstrap(image: str, work: Path, *options: str) -> None:
    """Makes an image of a minimal Debian 12. `options` are for mmdebstrap."""
    archive = work / "root.tar"
    subprocess.run(["mmdebstrap", "--quiet", "--variant=minbase", *options, "bookworm", archive], check=True)
    podman("import", archive, image)
    archive.unlink()


def make_debian(work: Path) -> None:
    """Makes the stand-in for Debian's image. Its apt installs from /packages/debs, which this fills."""
    (packages,) = re.findall(r"apt-get install (.*) \\", DOCKERFILE)
    debs = work / "packages/debs"
    debs.mkdir(parents=True)
    download = f"apt-get install --download-only -qq --option Dir::Cache::archives={shlex.quote(str(debs))} {packages}"
    bootstrap(
        DEBIAN,
        work,
        f'--customize-hook=APT_CONFIG="$MMDEBSTRAP_APT_CONFIG" {download}',
        '--customize-hook=echo "deb [trusted=yes] file:/packages/debs ./" > "$1/etc/apt/sources.list"',
    )
    index = subprocess.run(["dpkg-scanpackages", "."], cwd=debs, check=True, capture_output=True).stdout
    (debs / "Packages").write_bytes(index)


def make_python(work: Path) -> None:
    """Makes the stand-in for Python's image. Its pip installs from /packages/wheels, which this fills."""
    wheels = [f"{name}=={ONNXRUNTIME}" for name in re.findall(r'"(\S+)==\$ONNXRUNTIME"', DOCKERFILE)]
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--python-version=3.11", "--only-binary=:all:"]
    subprocess.run([*download, "--dest", work / "packages/wheels", *wheels], check=True)
    settings = r"[global]\nno-index = yes\nfind-links = /packages/wheels\n"
    # MinIO's container uses this image too, and needs curl.
    bootstrap(PYTHON, work, "--include=python3-pip,curl", f'--customize-hook=printf "{settings}" > "$1/etc/pip.conf"')


def build(target: str, work: Path) -> None:
    """Builds one target of the Dockerfile, and prints its name and size."""
    image = local(f"framelake-{target}")
    podman(
        "build",
        *LIMITS,
        "--pull-never",
        "--network=none",
        # Cached layers would hold a second copy of CUDA.
        "--layers=false",
        f"--volume={work}/packages:/packages:ro",
        f"--build-arg=DEBIAN_IMAGE={DEBIAN}",
        f"--build-arg=PYTHON_IMAGE={PYTHON}",
        f"--build-context=binary={work}/binary",
        f"--target={target}",
        f"--tag={image}",
        PROJECT,
    )
    size = int(podman("image", "inspect", "--format={{.Size}}", image))
    print(f"{image}: {size / 1e9:.2f} GB", flush=True)


def build_all(binary: Path, work: Path) -> None:
    (work / "binary").mkdir()
    shutil.copy(binary, work / "binary/framelake")
    make_debian(work)
    make_python(work)
    build("cpu", work)
    build("gpu", work)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        build_all(Path(sys.argv[1]), Path(folder))
