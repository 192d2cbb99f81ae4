"""Fails if a module imports from its own layer or a higher one. A crate's lib.rs lists the layers, from the top."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path


def faults(source: Path) -> Iterator[str]:
    groups = (
        re.findall(r"^pub mod (\w+);", group, re.MULTILINE) for group in (source / "lib.rs").read_text().split("\n\n")
    )
    depths = {module: depth for depth, group in enumerate(groups) for module in group}
    for file in sorted(source.rglob("*.rs")):
        path = file.relative_to(source).with_suffix("").parts
        if path[0] not in depths:
            continue
        # Enough `super`s reach the crate's root too. Unit tests lie one module deeper, and are left out.
        root = rf"(?:crate::|(?<!super::)(?:super::){{{len(path) - (path[-1] == 'mod')}}})"
        code = file.read_text().partition("#[cfg(test)]")[0]
        for imported in re.findall(root + r"(\w+|\{[^;]*)", code):
            for module in re.findall(r"(?<!::)\b\w+", imported):
                if module != path[0] and depths.get(module, len(depths) + depths[path[0]]) <= depths[path[0]]:
                    yield f"{file}: `{path[0]}` imports `{module}`, which is not below it in lib.rs"


if __name__ == "__main__":
    layered = [Path(__file__).parents[1] / folder for folder in ["src", "crates/analysis/src"]]
    sys.exit("\n".join(fault for source in layered for fault in faults(source)) or 0)
