"""A hash of the code behind a method, so that editing the code retires the method's earlier records."""

import ast
import hashlib
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from evfi_bench.files import sha256_of

_OWN_PACKAGE = __name__.partition(".")[0]


def source_digest(module_names: Iterable[str], extra_files: Iterable[Path] = ()) -> str:
    """Covers the modules, whatever they import from their own project, directly or not, and `extra_files`."""
    files = {file for name in module_names for file in _project_files(name)}
    for extra in map(Path, extra_files):
        files |= set(extra.rglob("*.py")) if extra.is_dir() else {extra}
    # Contents only: moving a checkout changes nothing.
    return hashlib.sha256("".join(sorted(map(sha256_of, files))).encode()).hexdigest()


def _project_files(name: str) -> set[Path]:
    location = getattr(sys.modules.get(name), "__file__", None)
    package = name.partition(".")[0]
    if location is None or package in sys.stdlib_module_names:
        return set()
    start = Path(location)
    root = start.parents[name.count(".") + (start.stem == "__init__")]
    # The neighbours of an installed package are other people's libraries; those of a script are its own code.
    installed = package == _OWN_PACKAGE or root.is_relative_to(sysconfig.get_path("purelib"))
    found, pending = {start}, [start]
    while pending:
        file = pending.pop()
        for parts in _imports(file.read_bytes() if file.suffix == ".py" else b"", file.relative_to(root)):
            if not installed or parts[0] == package:
                new = set(_files_of(root, parts)) - found
                found |= new
                pending += new
    return found


@lru_cache(maxsize=1024)
def _imports(source: bytes, file: Path) -> list[list[str]]:
    names = []
    for node in _statements(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = list(file.parts[: -node.level]) if node.level else []
            base += node.module.split(".") if node.module else []
            names += [[*base, alias.name] for alias in node.names]
    return names


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Expressions are most of the tree and hold no import."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield child
            yield from _statements(child)


def _files_of(root: Path, parts: list[str]) -> Iterator[Path]:
    """Importing a.b.c runs a, a.b and a.b.c."""
    for depth in range(1, len(parts) + 1):
        path = root.joinpath(*parts[:depth])
        yield from filter(Path.is_file, (path.with_name(f"{path.name}.py"), path / "__init__.py"))
