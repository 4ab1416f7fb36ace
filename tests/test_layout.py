"""Imports point one way."""

import ast
from pathlib import Path

import dynaware

PACKAGE = Path(dynaware.__file__).parent
LAYERS = [
    {"errors"},
    {"store", "results", "importing", "checks", "ids", "compiling", "native"},
    *({name} for name in ("jobs", "tables", "tabular", "envs", "exact", "deep", "formats")),
    *({name} for name in ("report", "api", "studies", "cli", "__main__", "__init__")),
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        yield from (name.split(".")[1] for name in names if name.startswith("dynaware."))


def test_each_part_imports_only_from_those_before_it():
    edges = {
        (path.relative_to(PACKAGE).parts[0].removesuffix(".py"), part)
        for path in PACKAGE.rglob("*.py")
        for part in imported_parts(path)
    }
    assert ("cli", "api") in edges
    own = {(a, b) for a, b in edges if a != b and b != "__version__"}
    assert [(a, b) for a, b in own if LEVEL[a] <= LEVEL[b]] == []


def test_every_public_name_loads():
    assert all(getattr(dynaware, name) is not None for name in dynaware.__all__)
