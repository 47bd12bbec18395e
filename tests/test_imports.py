"""The package's imports, read from its source: no cycle, and none put off without a reason."""

import ast
import sys
from graphlib import TopologicalSorter
from pathlib import Path
from typing import NamedTuple

import pytest

PACKAGE = Path(__file__).parents[1] / "parl_apps"


class Import(NamedTuple):
    module: str
    when: str  # "at once", "in a function" or "for types"
    line: int


def imports_in(node, modules, when="at once"):
    if isinstance(node, ast.Import):
        yield from (Import(alias.name, when, node.lineno) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert not node.level, "write imports in full"
        for alias in node.names:
            submodule = f"{node.module}.{alias.name}"
            yield Import(submodule if submodule in modules else node.module, when, node.lineno)
    elif isinstance(node, ast.Call) and ast.unparse(node.func) == "importlib.import_module":
        if isinstance(name := node.args[0], ast.Constant):
            # Paddle and PARL are loaded so, by a function that runs as soon as its module does.
            yield Import(name.value, when if name.value in modules else "at once", node.lineno)
    elif isinstance(node, ast.FunctionDef | ast.Lambda):
        when = "in a function"
    elif isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
        when = "for types"
    for child in ast.iter_child_nodes(node):
        yield from imports_in(child, modules, when)


def graph_of(sources):
    return {name: list(imports_in(ast.parse(source), sources)) for name, source in sources.items()}


def check_for_cycles(graph):
    TopologicalSorter({name: {each.module for each in graph[name]} for name in graph}).prepare()


def libraries_loaded_by(module, graph):
    seen, waiting = set(), [module]
    while waiting:
        if (name := waiting.pop()) not in seen:
            seen.add(name)
            waiting += [each.module for each in graph.get(name, ()) if each.when == "at once"]
    outside = [name.split(".") for name in seen - graph.keys()]
    # Each part of SciPy loads by itself.
    libraries = {".".join(parts[:2]) if parts[0] == "scipy" else parts[0] for parts in outside}
    return libraries - sys.stdlib_module_names


def needlessly_put_off(graph):
    """The imports inside functions that load no library beyond those that their module loads anyway."""
    return [
        f"{name}:{each.line} imports {each.module}"
        for name in graph
        for each in sorted(set(graph[name]))
        if each.when == "in a function"
        and libraries_loaded_by(each.module, graph) <= libraries_loaded_by(name, graph)
    ]


@pytest.fixture(scope="module")
def graph():
    sources = {}
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
        if "_bundled" not in parts:
            sources[".".join(parts).removesuffix(".__init__")] = path.read_bytes()
    return graph_of(sources)


def test_no_modules_import_each_other_in_a_cycle(graph):
    check_for_cycles(graph)


def test_an_import_inside_a_function_keeps_a_library_out_of_start_up(graph):
    needless = needlessly_put_off(graph)
    assert not needless, "move these to the top of their files:\n" + "\n".join(needless)


def test_tasks_has_no_loose_files():
    assert [path.name for path in (PACKAGE / "tasks").glob("*.py")] == ["__init__.py"]


@pytest.mark.parametrize("place", ["if True:", "def f():", "if TYPE_CHECKING:"])
def test_a_cycle_is_found_wherever_its_import_stands(place):
    with pytest.raises(ValueError, match="cycle"):
        check_for_cycles(graph_of({"p.a": "import p.b", "p.b": f"{place}\n    from p import a"}))


def test_only_an_import_that_spares_a_library_may_be_put_off():
    sources = {
        "kernels": "import numba",
        "words": "import json",
        "light": "def f():\n    import kernels\n    import words",
        "heavy": "import numba\ndef f():\n    import kernels",
    }
    assert needlessly_put_off(graph_of(sources)) == ["light:3 imports words", "heavy:3 imports kernels"]
