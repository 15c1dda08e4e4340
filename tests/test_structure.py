"""docs/architecture.md lists the whole package, in the order in which its imports point."""

import ast
import re
from pathlib import Path

import dhgeep

PACKAGE = Path(dhgeep.__file__).parent
PAGE = (Path(__file__).parents[1] / "docs/architecture.md").read_text()
ROWS = re.findall(r"(?m)^\| `(\w+)(?:/|\.py|\.pyi)` \|(.*)\|$", PAGE.partition("\n## ")[0])
LAYERS = [name for name, _ in ROWS]
MODULES = [file for file in PACKAGE.rglob("*.py") if file.name != "__init__.py"]


def test_the_page_names_every_module_and_no_other():
    listed = {(name, module) for name, text in ROWS for module in re.findall(r"`(\w+)\.py`", text)}
    assert listed == {(file.parent.name, file.stem) for file in MODULES if file.parent != PACKAGE}
    assert set(LAYERS) == {"_C", *(file.relative_to(PACKAGE).parts[0].removesuffix(".py") for file in MODULES)}
    assert len(list(PACKAGE.glob("*.py"))) <= 5


def test_imports_point_down_the_page():
    for file in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        own = LAYERS.index(file.relative_to(PACKAGE).parts[0].removesuffix(".py"))
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "dhgeep":
                for name in node.module.split(".")[1:2] or [alias.name for alias in node.names]:
                    assert LAYERS.index(name) >= own, f"{file} imports {name}"


def test_no_two_classes_share_a_name():
    names = [name for file in MODULES for name in re.findall(r"(?m)^class (\w+)", file.read_text())]
    assert [name for name in set(names) if names.count(name) > 1] == []


def test_every_public_name_resolves():
    assert all(getattr(dhgeep, name) for name in dhgeep.__all__)
