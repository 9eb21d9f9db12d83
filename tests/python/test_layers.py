"""The package's imports point one way, between its files and between its folders."""

import ast
from graphlib import CycleError, TopologicalSorter

import pytest

from rig import ROOT


def imports(package):
    """Yields each import within the package, as the importing file and the imported one."""
    root = package.parent
    for file in package.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                paths = [root.joinpath(*alias.name.split(".")) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                start = file.parents[node.level - 1] if node.level else root
                module = start.joinpath(*(node.module or "").split("."))
                # Each name is either a module of its own, or something that `module` defines.
                names = [module / alias.name for alias in node.names]
                paths = [name if source_of(name) else module for name in names]
            else:
                continue
            for imported in filter(None, map(source_of, paths)):
                yield file.relative_to(root).parts, imported.relative_to(root).parts


def source_of(module):
    candidates = [module.with_suffix(".py"), module / "__init__.py"]
    return next((file for file in candidates if file.exists()), None)


def circle(package):
    """Returns a circle of imports, if there is one. Seen from outside, a folder is one unit."""
    order = TopologicalSorter()
    for one, other in imports(package):
        for depth in range(1, len(one) + 1):
            if one[:depth] != other[:depth]:
                order.add("/".join(one[:depth]), "/".join(other[:depth]))
                break
    try:
        order.prepare()
    except CycleError as error:
        return set(error.args[1])
    return None


def test_the_package_has_no_circle_of_imports():
    package = ROOT / "client/python/src/memhold"
    assert (("memhold", "_wire.py"), ("memhold", "_generated", "v1.py")) in set(imports(package))
    assert circle(package) is None


@pytest.mark.parametrize("back", ["from top import a", "import top.a", "from ..a import name"])
def test_a_circle_through_two_files_of_a_folder_is_found(back, tmp_path):
    (tmp_path / "top/inner").mkdir(parents=True)
    for name, text in {"a": "from top.inner import b", "inner/b": "", "inner/c": back}.items():
        (tmp_path / f"top/{name}.py").write_text(text)
    assert circle(tmp_path / "top") == {"top/a.py", "top/inner"}
