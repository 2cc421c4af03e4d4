"""The layers are those of the table in docs/design.md."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "libero_mjx"


def layers():
    table = (ROOT / "docs/design.md").read_text("utf-8").split("| In `libero_mjx/`")[1]
    rows = table.split("\n\n")[0].splitlines()[2:]
    cells = [re.findall(r"`(\w+)/?`", row.split("|")[1]) for row in rows]
    return {name: level for level, names in enumerate(cells) for name in names}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = ((prefix + alias.name).split(".") for alias in node.names)
            yield from (parts[1] for parts in names if parts[0] == "libero_mjx" and parts[1:])


def test_imports_point_one_way():
    level, wrong, seen = layers(), [], set()
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        seen.add(own := path.relative_to(PACKAGE).parts[0].removesuffix(".py"))
        others = set(imported_by(path)) - {"__version__"}
        wrong += [f"{path.name} in {own}: {name}" for name in others if level[name] > level[own]]
    assert seen == set(level)
    assert not wrong
