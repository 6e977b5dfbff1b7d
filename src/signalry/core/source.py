"""A hash of the source of a user's code, by which stale runs are recognised."""

import ast
import hashlib
import inspect
import re
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import CodeType
from typing import Any

from signalry.core import code
from signalry.core.files import reading

_PLAIN = (bool, int, float, str, tuple, type(None))


def source_hash(name: str) -> str | None:
    """Covers the module that defines it and the user's other modules that it imports.

    Comments and layout do not count. Code from a notebook has no file, so its bytecode is used.
    It is None if the code cannot be found here.
    """
    if name in code.given and not code.importable(code.definition(code.given[name])):
        parts = list(_of_object(code.given[name], set()))
    elif name.startswith("__main__:"):
        found = getattr(sys.modules["__main__"], re.split(r"[:(#]", name)[1], None)
        parts = list(_of_object(found, set())) if found else []
    else:
        parts = list(_of_module(name.partition(":")[0], set(), named=True))
    return (
        hashlib.sha256("\n".join(parts).encode(errors="replace")).hexdigest()[:16]
        if parts
        else None
    )


def _of_module(module: str, visited: set[Any], *, named: bool = False) -> Iterator[str]:
    """Read from disk without importing, since that is what a sweep's workers will load."""
    if module in visited or module.partition(".")[0] in (*sys.stdlib_module_names, "signalry"):
        return
    visited.add(module)
    path = _file(module)
    if path is None or (not named and {"site-packages", "dist-packages"} & set(path.parts)):
        return
    with reading(path, "Python source", SyntaxError):
        tree = ast.parse(path.read_bytes())
    yield ast.unparse(tree)
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            above = package.rsplit(".", node.level - 1)[0] if node.level else ""
            parent = ".".join(filter(None, (above, node.module)))
            imported = [parent, *(f"{parent}.{alias.name}" for alias in node.names)]
        else:
            continue
        for other in imported:
            yield from _of_module(other, visited)


def _file(module: str) -> Path | None:
    parts = module.split(".")
    try:
        spec = find_spec(parts[0])  # which imports nothing, given a name without dots
    except (ImportError, ValueError):
        return None
    for part in parts[1:]:
        inside = spec and spec.submodule_search_locations
        spec = PathFinder.find_spec(part, list(inside)) if inside else None
    return Path(spec.origin) if spec and spec.origin and spec.origin.endswith(".py") else None


def _of_object(value: Any, visited: set[Any]) -> Iterator[str]:
    if isinstance(value, _PLAIN):
        yield re.sub(r" at 0x\w+", "", repr(value))
        return
    if id(value) in visited:
        return
    visited.add(id(value))
    parts: list[Any] = []
    if inspect.ismodule(value):
        yield from _of_module(value.__name__, visited)
    elif (inspect.isclass(value) or inspect.isfunction(value)) and code.importable(value):
        yield from _of_module(value.__module__, visited)
    elif inspect.isclass(value):
        own = vars(value).items()
        parts = [*value.__bases__, *(v for k, v in own if not k.startswith("__") or callable(v))]
    elif inspect.isfunction(value):
        names = _names(value.__code__)
        parts = [value.__code__, value.__defaults__, *(value.__kwdefaults__ or {}).values()]
        parts += [cell.cell_contents for cell in value.__closure__ or ()]
        parts += [value.__globals__[name] for name in names if name in value.__globals__]
    elif isinstance(value, CodeType):
        parts = [value.co_code.hex(), value.co_names, *value.co_consts]
    elif isinstance(value, list | dict | set | frozenset):
        ordered = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
        parts = (
            [x for pair in value.items() for x in pair] if isinstance(value, dict) else [*ordered]
        )
    elif dump := getattr(value, "tolist", None) or getattr(value, "to_csv", None):
        parts = [str(dump())]  # an array, a tensor or a data frame
    else:  # an instance, or a wrapper such as a partial, a property or a method
        wrapped = (getattr(value, key, None) for key in ("func", "fget", "__func__", "__wrapped__"))
        parts = [type(value), *filter(callable, wrapped)]
    for part in parts:
        yield from _of_object(part, visited)


def _names(compiled: CodeType) -> list[str]:
    inner = (one for one in compiled.co_consts if isinstance(one, CodeType))
    return [*compiled.co_names, *(name for one in inner for name in _names(one))]
