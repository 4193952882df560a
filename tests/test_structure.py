"""Rules of the layout that import-linter cannot state."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCES = sorted((ROOT / "jaxelm").rglob("*.py"))
TUPLE_METHODS = {"_replace", "_make", "_asdict", "_fields"}


def private(name):
    return name.startswith("_") and not name.startswith("__") and name not in TUPLE_METHODS


def nodes(path):
    return list(ast.walk(ast.parse(path.read_text("utf-8"))))


def imported(path):
    for node in nodes(path):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def defined(folder):
    """The names that a package's own files bind."""
    names = set()
    for node in (node for path in folder.glob("*.py") for node in nodes(path)):
        if isinstance(node, ast.FunctionDef):
            names.add(node.name)
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            names.add(getattr(node, "attr", None) or getattr(node, "id", None))
    return names


@pytest.mark.parametrize("folder", sorted({path.parent for path in SOURCES}), ids=lambda p: p.name)
def test_no_package_uses_anothers_private_names(folder):
    """A private folder is a part of the package that holds it."""
    package, own = ".".join(folder.relative_to(ROOT).parts).partition("._")[0], defined(folder)
    for path in folder.glob("*.py"):
        for name in imported(path):
            assert name.startswith(f"{package}._") or not any(map(private, name.split("."))), path
        used = {node.attr for node in nodes(path) if isinstance(node, ast.Attribute)}
        assert not set(filter(private, used)) - own, path


def test_benchmarks_use_neither_the_tests_nor_private_names():
    for path in (ROOT / "benchmarks").glob("*.py"):
        assert not any(name.startswith("tests") for name in imported(path)), path
        attributes = [node.attr for node in nodes(path) if isinstance(node, ast.Attribute)]
        assert not any(map(private, attributes)), path
