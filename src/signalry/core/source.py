"""A hash of the source of a user's code, by which stale runs are recognised."""

import ast
import dis
import hashlib
import inspect
import re
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path, PurePath
from types import CodeType
from typing import Any

from signalry.core import code
from signalry.core.files import reading

_PLAIN = (bool, int, float, str, bytes, PurePath, type(None))


def source_hash(name: str, *, state: bool = False) -> str | None:
    """Covers the module that defines it and the user's other modules that it imports.

    Comments and layout do not count. Code from a notebook has no file, so its bytecode is used,
    with the globals that it reads. With `state`, the attributes of a given instance count too.
    The hash is None if the code cannot be found here.
    """
    module, attribute, *_ = re.split(r"[:(#]", name)
    found = code.definition(code.given[name]) if name in code.given else None
    if module == "__main__":
        found = found or getattr(sys.modules[module], attribute, None)
    if found and not code.importable(found):
        parts = list(_of_object(found, {}))
    else:
        parts = list(_of_module(module, {}, named=True))
    if state and name in code.given and code.given[name] is not found:
        parts += _of_object(code.given[name], {})
    digest = hashlib.sha256("\n".join(parts).encode(errors="replace")).hexdigest()[:16]
    return digest if parts else None


def source_file(name: str) -> Path | None:
    return _file(name.partition(":")[0])


def _of_module(module: str, visited: dict[Any, Any], *, named: bool = False) -> Iterator[str]:
    """Read from disk without importing, since that is what a sweep's workers will load."""
    if module in visited or module.partition(".")[0] in (*sys.stdlib_module_names, "signalry"):
        return
    visited[module] = None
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


def _of_object(value: Any, visited: dict[Any, Any]) -> Iterator[str]:
    """Not `inspect.getsource`, which fails on a notebook's class and misses the values it reads."""
    if isinstance(value, _PLAIN):
        yield repr(value)
        return
    if id(value) in visited:
        return
    visited[id(value)] = value  # kept alive, so that its id is not used again
    parts: list[Any] = []
    if inspect.ismodule(value):
        yield from _of_module(value.__name__, visited)
    elif (inspect.isclass(value) or inspect.isfunction(value)) and code.importable(value):
        yield from _of_module(value.__module__, visited)
    elif inspect.isclass(value):
        own = vars(value).items()
        parts = [*value.__bases__, *(v for k, v in own if not k.startswith("__") or callable(v))]
    elif inspect.isfunction(value):
        names = _globals_read(value.__code__)
        parts = [value.__code__, value.__defaults__, *(value.__kwdefaults__ or {}).values()]
        parts += [cell.cell_contents for cell in value.__closure__ or ()]
        parts += [value.__globals__[name] for name in names if name in value.__globals__]
    elif isinstance(value, CodeType):
        parts = [value.co_code.hex(), value.co_names, *value.co_consts]
    elif isinstance(value, list | tuple | dict | set | frozenset):
        ordered = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
        parts = (
            [x for pair in value.items() for x in pair] if isinstance(value, dict) else [*ordered]
        )
    elif dump := getattr(value, "tolist", None) or getattr(value, "to_csv", None):
        parts = [str(dump())]  # an array, a tensor or a data frame
    else:  # an instance, or a wrapper such as a partial, a property or a method
        keys = ("func", "args", "keywords", "fget", "__func__", "__self__", "__wrapped__")
        parts = [type(value), *(getattr(value, key, None) for key in keys)]
        library = type(value).__module__.partition(".")[0]
        if library in ("argparse", "types", "builtins") or library not in sys.stdlib_module_names:
            parts.append(getattr(value, "__dict__", None))
    for part in parts:
        yield from _of_object(part, visited)


def _globals_read(compiled: CodeType) -> list[str]:
    inner = (one for one in compiled.co_consts if isinstance(one, CodeType))
    own = [op.argval for op in dis.get_instructions(compiled) if op.opname == "LOAD_GLOBAL"]
    return own + [name for one in inner for name in _globals_read(one)]
