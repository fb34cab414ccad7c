#!/usr/bin/env python3
"""Fails if the top-level modules of a crate use each other in a large circle.

A module uses another if it imports from it, or calls on `self` a method that the other defines.
With --show, prints each crate's modules from the bottom up, and what closes every circle.
"""

import argparse
import re
import sys
from collections.abc import Iterator
from graphlib import TopologicalSorter
from pathlib import Path

LARGEST_CIRCLE = 4
ROOT = Path(__file__).resolve().parent.parent

COMMENT_OR_LITERAL = re.compile(
    r"""//[^\n]*|\b[bc]?r(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL
)
TOKEN = re.compile(r"\w+|::|\S")
INHERENT_IMPL = re.compile(r"^impl(?:<.*?>)? (\w+)(?:<[^\n]*>)? \{\n((?s:.*?))^\}", re.MULTILINE)
METHOD = re.compile(r"^    (?:pub\S* )?(?:const )?fn (\w+)", re.MULTILINE)
CALL_ON_SELF = re.compile(r"\bself\s*\.(\w+)\(")

# For each module, the modules that it uses, and a file that does so.
Graph = dict[str, dict[str, Path]]


def tokens(file: Path) -> list[str]:
    return TOKEN.findall(COMMENT_OR_LITERAL.sub(" ", file.read_text()))


def first_names(words: list[str], at: int) -> Iterator[str]:
    """Yields `a` for the path `a::b`, and `a` and `c` for `{a::b, c}`."""
    if words[at] != "{":
        yield words[at]
        return
    depth = 0
    for index in range(at, len(words)):
        depth += {"{": 1, "}": -1}.get(words[index], 0)
        if depth == 0:
            return
        if depth == 1 and words[index] in "{,":
            yield words[index + 1]


def names_from_root(file: Path, depth: int) -> Iterator[str]:
    """Yields what a file names in the crate's root, which is `depth` modules above it."""
    words = tokens(file)
    in_tests = False
    for index, word in enumerate(words):
        in_tests |= words[index : index + 3] == ["mod", "tests", "{"]
        up = ["super", "::"] * (depth + in_tests)
        if word == "crate" and words[index + 1] == "::":
            yield from first_names(words, index + 2)
        elif word == "super" and words[index : index + len(up)] == up:
            yield from first_names(words, index + len(up))


def reexports(root: Path) -> dict[str, str]:
    """Maps each name that the root file imports to the module that it comes from."""
    text = " ".join(tokens(root))
    uses = re.findall(r"\buse (?:(?:crate|self) :: )?(\w+) :: ([^;]*);", text)
    return {
        name: module for module, rest in uses for name in re.findall(r"(\w+) ?(?:[,}]|$)", rest)
    }


def method_calls(file: Path) -> Iterator[tuple[str, str]]:
    """Yields the type and the method of each call on `self`."""
    text = COMMENT_OR_LITERAL.sub(" ", file.read_text())
    for owner, body in INHERENT_IMPL.findall(text):
        yield from ((owner, name) for name in CALL_ON_SELF.findall(body))


def method_homes(modules: dict[Path, str]) -> dict[tuple[str, str], set[str]]:
    """Maps each type and method to the modules that define such a one."""
    homes: dict[tuple[str, str], set[str]] = {}
    for file, module in modules.items():
        for owner, body in INHERENT_IMPL.findall(COMMENT_OR_LITERAL.sub(" ", file.read_text())):
            for name in METHOD.findall(body):
                homes.setdefault((owner, name), set()).add(module)
    return homes


def imports(root: Path) -> Graph:
    source = root.parent
    files = [file for file in sorted(source.rglob("*.rs")) if file != root]
    paths = {file: file.relative_to(source).with_suffix("").parts for file in files}
    graph: Graph = {path[0]: {} for path in paths.values() if path[0] not in ("bin", "main")}
    homes = reexports(root) | {module: module for module in graph}
    for file, path in paths.items():
        if path[0] not in graph:
            continue
        for name in names_from_root(file, len(path) - (path[-1] == "mod")):
            home = homes.get(name)
            if home in graph and home != path[0]:
                graph[path[0]].setdefault(home, file)
    modules = {file: path[0] for file, path in paths.items() if path[0] in graph}
    methods = method_homes(modules)
    for file, module in modules.items():
        for call in method_calls(file):
            # Two types may share a name.
            match list(methods.get(call, ())):
                case [home] if home != module:
                    graph[module].setdefault(home, file)
    return graph


def reachable(graph: Graph, start: str) -> set[str]:
    found = {start}
    queue = [start]
    while queue:
        new = graph[queue.pop()].keys() - found
        found |= new
        queue.extend(new)
    return found


def circles(graph: Graph) -> list[tuple[str, ...]]:
    """Returns the strongly connected components, each after those that it imports."""
    reach = {module: reachable(graph, module) for module in graph}
    circle = {a: tuple(sorted(b for b in reach[a] if a in reach[b])) for a in graph}
    below = {circle[a]: sorted({circle[b] for b in reach[a]} - {circle[a]}) for a in graph}
    return list(TopologicalSorter(below).static_order())


def describe(graph: Graph, circle: tuple[str, ...]) -> None:
    for module in circle:
        for other, file in sorted(graph[module].items()):
            if other in circle:
                print(f"    {module} uses {other}, as in {file.relative_to(ROOT)}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--show", action="store_true")
    show = parser.parse_args().show
    roots = [
        *ROOT.glob("crates/*/src/lib.rs"),
        ROOT / "src/lib.rs",
        *ROOT.glob("src/bin/*/main.rs"),
    ]
    failed = False
    for root in sorted(roots):
        graph = imports(root)
        place = root.parent.relative_to(ROOT)
        found = circles(graph)
        if show:
            print(f"{place}:", " ".join("+".join(circle) for circle in found))
        for circle in found:
            if len(circle) > LARGEST_CIRCLE:
                print(f"{place}: {len(circle)} modules are in one circle, over {LARGEST_CIRCLE}")
                failed = True
            if show or len(circle) > LARGEST_CIRCLE:
                describe(graph, circle)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
