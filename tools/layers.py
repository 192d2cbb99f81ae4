"""Checks the imports of each Rust crate: none may go up a layer, and none may close a circle.

A crate has layers if its lib.rs lists its modules in groups, from the top. A file imports another if it names an item
that the other defines, even through a re-export. Declaring a module or re-exporting its items is no import.
"""

import graphlib
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ModulePath = tuple[str, ...]

LAYERED = ["src", "crates/analysis/src"]
COMMENT_OR_LITERAL = re.compile(r"//[^\n]*|r#\".*?\"#|\"(?:[^\"\\]|\\.)*\"|'(?:[^'\\]|\\.)'", re.DOTALL)
UNIT_TESTS = re.compile(r"#\[cfg\(test\)\]\s*mod \w+ \{.*", re.DOTALL)
USE = re.compile(r"(?:pub(?:\(\w+\))? )?\buse ([\w\s:{},*]+);")


@dataclass
class Module:
    file: Path
    # The path that each name from a `use` stands for.
    aliases: dict[str, ModulePath]
    # The paths and names in its code, without the `use` declarations and the unit tests.
    mentions: set[ModulePath]


def use_tree(text: str) -> Iterator[tuple[str, ModulePath]]:
    """Gives each name that a `use` declaration brings in, with its path."""
    prefixes: list[ModulePath] = [()]
    for segments, alias, end in re.findall(r"\s*([\w:*]*)(?: as (\w+))?\s*([{},]|$)", text):
        path = prefixes[-1] + tuple(segment for segment in segments.split("::") if segment not in ("", "self"))
        if end == "{":
            prefixes.append(path)
        elif segments:
            yield alias or path[-1], path
        if end == "}":
            prefixes.pop()


def read_crate(source: Path) -> dict[ModulePath, Module]:
    modules = {}
    for file in sorted(source.rglob("*.rs")):
        path = tuple(part for part in file.relative_to(source).with_suffix("").parts if part not in ("mod", "lib"))
        code = UNIT_TESTS.sub("", COMMENT_OR_LITERAL.sub("", file.read_text()))
        aliases = dict(pair for tree in USE.findall(code) for pair in use_tree(tree))
        names = re.findall(r"(?<![\w.])(?<!mod )(?<!::)\w+(?:::\w+)*", USE.sub("", code))
        modules[path] = Module(file, aliases, {tuple(name.split("::")) for name in names})
    return modules


def defining_module(modules: dict[ModulePath, Module], scope: ModulePath, path: ModulePath) -> ModulePath | None:
    """The module that defines the item at `path`. A path that names only a module has none."""
    if not path:
        return None
    first, rest = path[0], path[1:]
    if first == "crate":
        return defining_module(modules, (), rest)
    if first == "super":
        return defining_module(modules, scope[:-1], rest)
    if rest and (*scope, first) in modules:
        return defining_module(modules, (*scope, first), rest)
    target = modules[scope].aliases.get(first)
    if target is None:
        return None if (*scope, first) in modules else scope
    is_own = target[0] in ("crate", "super") or (*scope, target[0]) in modules
    return defining_module(modules, scope, target + rest) if is_own else None


def import_graph(modules: dict[ModulePath, Module]) -> dict[ModulePath, set[ModulePath]]:
    graph = {}
    for path, module in modules.items():
        imported = (defining_module(modules, path, mention) for mention in module.mentions)
        graph[path] = {other for other in imported if other is not None and other != path}
    return graph


def circles(modules: dict[ModulePath, Module]) -> Iterator[str]:
    graph = import_graph(modules)
    while True:
        try:
            graphlib.TopologicalSorter({path: sorted(imported) for path, imported in graph.items()}).prepare()
            return
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
        yield "an import circle: " + " -> ".join(str(modules[path].file) for path in circle)
        graph[circle[0]].remove(circle[1])


def upward_imports(modules: dict[ModulePath, Module]) -> Iterator[str]:
    groups = modules[()].file.read_text().split("\n\n")
    depths = {name: depth for depth, group in enumerate(groups) for name in re.findall(r"(?m)^pub mod (\w+);", group)}
    for path, imported in import_graph(modules).items():
        own = path[0] if path else None
        for other in sorted({other[0] for other in imported if other} & depths.keys() - {own}):
            if own in depths and depths[other] <= depths[own]:
                yield f"{modules[path].file}: `{own}` imports `{other}`, which is not below it in lib.rs"


def faults(project: Path) -> Iterator[str]:
    for source in [project / "src", *sorted(project.glob("crates/*/src"))]:
        modules = read_crate(source)
        yield from circles(modules)
        if source.relative_to(project).as_posix() in LAYERED:
            yield from upward_imports(modules)


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1])) or 0)
