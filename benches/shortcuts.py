"""Measures what int8 and skip_empty gain and change, for the trained U-Net and the built-in model, on two videos.

Usage: shortcuts.py FRAMELAKE UNET.toml
"""

import shutil
import sys
import tempfile
from pathlib import Path

from archive import BUILTIN, Lake

# Each video has this many fragments in 240 frames. In the dense one they cover about 0.4% of the pixels.
VIDEOS = {"sparse": 40, "dense": 400}
SKIP = "skip_empty = { contrast = 600 }\n"


def measure(lake: Lake, model: str, card: Path, frames: int) -> None:
    """Prints the result of `model compare` for each shortcut of one card, on each video."""
    shutil.copy(card.with_name("model.onnx"), lake.work)
    changed = Path(shutil.copy(card, lake.work))
    ranges = lake("model", "calibrate", changed, f"--frames={frames}").output
    for setting, text in {"int8": card.read_text() + ranges, "skip_empty": SKIP + card.read_text()}.items():
        changed.write_text(text)
        for video in VIDEOS:
            compared = lake("model", "compare", changed, f"--frames={frames}", f"--where=video = '{video}'")
            print(f"\n{model}, {setting}, {video}\n{compared.output}", end="", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        lake = Lake(sys.argv[1], Path(folder))
        for video, fragments in VIDEOS.items():
            lake("simulate", f"{folder}/{video}.cine", "--frames=240", f"--fragments={fragments}")
            lake("ingest", f"{folder}/{video}.cine")
        measure(lake, "U-Net-B0", Path(sys.argv[2]), 32)
        measure(lake, "built-in", BUILTIN, 128)
