import ast
from pathlib import Path

import dhgeep

# Each may import those after it.
LAYERS = """
__main__ cli report protocols model prediction storage updating fitting dynamics fitted forecasting workflows training
ranking evaluation inspection sources datasets nn ops versions graph io settings files memory native errors _C
""".split()  # noqa: SIM905


def test_imports_point_one_way():
    package = Path(dhgeep.__file__).parent
    for file in set(package.rglob("*.py")) - {package / "__init__.py"}:
        own = LAYERS.index(file.relative_to(package).parts[0].removesuffix(".py"))
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "dhgeep":
                for name in node.module.split(".")[1:2] or [alias.name for alias in node.names]:
                    assert LAYERS.index(name) >= own, f"{file} imports {name}"


def test_every_public_name_resolves():
    assert all(getattr(dhgeep, name) for name in dhgeep.__all__)
