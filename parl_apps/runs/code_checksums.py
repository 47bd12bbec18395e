"""Checksums of a user's code, by which a run tells that it was edited. Nothing is imported to make one.

They are of the syntax, so comments, docstrings, layout and line ends do not count.
"""

import ast
import hashlib
import importlib.util
import inspect
import linecache
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from parl_apps import user_code

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_ENTRY_POINT = re.compile(r"([\w.]+):[\w.]+")


def _plain(node: Any) -> Any:
    """Without the empty fields, in which versions of Python differ."""
    if isinstance(node, list):
        return [_plain(item) for item in node if not _is_docstring(item)]
    if not isinstance(node, ast.AST):
        return node
    fields = {name: _plain(value) for name, value in ast.iter_fields(node)}
    return type(node).__name__, {name: value for name, value in fields.items() if value not in (None, [])}


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _imported_by(tree: ast.AST, package: str) -> Iterator[str]:
    """All that may name a module: also a Gymnasium entry point, or the argument of `import_module`."""
    for node in ast.walk(tree):
        match node:
            case ast.Import():
                yield from (alias.name for alias in node.names)
            case ast.ImportFrom():
                with suppress(ImportError):
                    module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                    yield from (f"{module}.{alias.name}" for alias in node.names)
            case ast.Constant(value=str(text)) if entry_point := _ENTRY_POINT.fullmatch(text):
                yield entry_point[1]
            case ast.Call(args=[ast.Constant(value=str(text)), *_]) if "import" in ast.unparse(node.func):
                yield text


def _files_of(module: str, own_package: str) -> dict[str, Path]:
    """Its source and that of the packages round it.

    An installed library has none, unless it is `own_package` and pip took it from a folder or a repository.
    """
    top, *parts = module.split(".")
    if top in ("parl_apps", "__main__", *sys.stdlib_module_names) or not top.isidentifier():
        return {}
    try:
        spec = importlib.util.find_spec(top)
    except ValueError:  # it was made in memory
        return {}
    found = [(top, Path(spec.origin))] if spec and spec.origin else []
    for folder in (spec and spec.submodule_search_locations) or ():
        for depth in range(1, len(parts) + 1):
            name, path = ".".join([top, *parts[:depth]]), Path(folder, *parts[:depth])
            found += [(name, Path(f"{path}.py")), (name, path / "__init__.py")]
    sources = {name: path for name, path in found if path.suffix == ".py" and path.is_file()}
    for site in (folder for path in sources.values() for folder in path.parents):
        if site.name in _LIBRARY_FOLDERS:
            is_own = top == own_package and any(site.glob(f"{top}-*.dist-info/direct_url.json"))
            return sources if is_own else {}
    return sources


def _names_bound_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.ClassDef | ast.FunctionDef):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
    targets = [*getattr(statement, "targets", ()), *filter(None, [getattr(statement, "target", None)])]
    return {node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)}


def _statements(node: ast.AST) -> Iterator[ast.stmt]:
    """Those that run in the script's own scope, such as under `if __name__ == "__main__":`."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.If | ast.Try | ast.With | ast.ExceptHandler):
            yield from _statements(child)
        elif isinstance(child, ast.stmt):
            yield child


def _part_of_script(code: Any) -> ast.Module:
    """What defines `code` and the names that it uses. The rest starts the training, and may change."""
    functions = filter(inspect.isfunction, (code, *getattr(code, "__dict__", {}).values()))
    files = [function.__code__.co_filename for function in functions if function.__module__ == "__main__"]
    file = files[0] if files else getattr(sys.modules["__main__"], "__file__", "")
    statements = list(_statements(ast.parse("".join(linecache.getlines(file)))))  # it holds notebooks' cells
    wanted, kept = {"*", getattr(code, "__qualname__", "").partition(".")[0]}, list[ast.stmt]()
    while kept != (needed := [each for each in statements if wanted & _names_bound_by(each)]):
        kept = needed
        wanted |= {node.id for each in kept for node in ast.walk(each) if isinstance(node, ast.Name)}
    return ast.Module(kept, [])


def checksum(name: str) -> str | None:
    """Of `MODULE` or `MODULE:CLASS`, and the user's modules that it imports. None if none is at hand."""
    module, trees = name.partition(":")[0], dict[str, ast.AST]()
    waiting = [module]
    if module == "__main__" and (code := user_code.defined_here(name)):
        trees[module] = _part_of_script(getattr(code, "func", code))
        waiting = list(_imported_by(trees[module], ""))
    while waiting:
        for found, path in _files_of(waiting.pop(), module.partition(".")[0]).items():
            if found not in trees:
                with suppress(SyntaxError):  # then it is never imported
                    trees[found] = ast.parse(path.read_bytes())
                    package = found if path.name == "__init__.py" else found.rpartition(".")[0]
                    waiting += _imported_by(trees[found], package)
    plain = [_plain(trees[found]) for found in sorted(trees)]
    return hashlib.sha256(ascii(plain).encode()).hexdigest()[:12] if trees else None
