"""Runs the README's training commands as they stand, on the real nuclei in FRAMELAKE_TEST_DATA.

Usage: nuclei.py FOLDER
"""

import os
import re
import subprocess
import sys
from pathlib import Path

from timing import at_least

PROJECT = Path(__file__).resolve().parents[1]


def measure(work: Path) -> bool:
    """Runs the commands in the folder `work`, and tells whether both Dice scores meet their target."""
    (block,) = [
        block
        for block in re.findall(r"```sh\n(.*?)```", (PROJECT / "README.md").read_text(), re.DOTALL)
        if "framelake-train" in block
    ]
    # The pip command is left out, since `make` has installed the package.
    commands = "".join(line for line in block.splitlines(keepends=True) if not line.startswith("pip "))
    work.mkdir(parents=True, exist_ok=True)
    for target in [PROJECT / "jobs", Path(os.environ["FRAMELAKE_TEST_DATA"], "nuclei-dsb2018").resolve()]:
        (work / target.name).unlink(missing_ok=True)
        (work / target.name).symlink_to(target)
    output = subprocess.check_output(["sh", "-ec", commands], cwd=work, text=True)
    scores = re.findall(r"\| ([\d.]+) +\| ([\d.]+) +\|", output)[-1]
    named = zip(["Dice of all pixels together", "mean Dice of the images"], map(float, scores), strict=True)
    return all([at_least(name, dice, 0.9, f"{dice:.4f}") for name, dice in named])


if __name__ == "__main__":
    sys.exit(0 if measure(Path(sys.argv[1])) else 1)
