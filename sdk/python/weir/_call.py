"""What surrounds the user's code: finding it, its log, and its exceptions."""

# The standard library imports this late, and a plugin has only what was imported as it was built.
import _strptime  # type: ignore[import-not-found]  # noqa: F401
import importlib
import inspect
import logging
import re
import traceback
from collections.abc import Callable
from typing import Any, TypeVar

from componentize_py_types import Err
from wit_world.imports import logging as host
from wit_world.imports import types

from ._errors import Fatal, Reject, Retry
from ._roles import marked

_T = TypeVar("_T")
_SHOWN_FRAMES = 12
_METHODS = ("apply", "convert", "prepare", "load", "flush", "notify")
_DEFERRED = inspect.CO_COROUTINE | inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_MOUNT = re.compile(r"^/\d+/")
"""componentize-py gives each folder of modules to Python under a number."""


class _Log(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        host.log(host.Level(min(max(record.levelno // 10 - 1, 0), 3)), self.format(record))


def find(role: str) -> Any:
    """Runs as the plugin is built."""
    importlib.import_module("plugin")
    found = [plugin for its_role, plugin in marked if its_role == role]
    if len(found) != 1:
        raise ImportError(f"plugin.py must mark exactly one {role} with `@weir.{role}`")
    for function in (found[0], *(getattr(found[0], name, None) for name in _METHODS)):
        if getattr(getattr(function, "__code__", None), "co_flags", 0) & _DEFERRED:
            raise ImportError(
                "a plugin's functions cannot be async or yield, as they would not run"
            )
    logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[_Log()], force=True)
    return found[0]


def guard(
    work: Callable[[], _T],
    unexpected: type[Reject | Fatal] = Fatal,
    where: Callable[[], str] = str,
) -> _T:
    """Turns an exception into the interface's error."""
    try:
        return work()
    except Exception as error:  # noqa: BLE001
        is_own = isinstance(error, Retry | Reject | Fatal)
        kind = type(error) if is_own else unexpected
        message = where() + (str(error) if is_own else f"{type(error).__name__}: {error}")
        if isinstance(error, ModuleNotFoundError):
            kind = Fatal
            message += f": add `import {error.name}` at the top of plugin.py, to have it built in"
        if issubclass(kind, Retry):
            raise Err(types.Error_Retry(_encodable(message))) from None
        case = types.Error_Reject if issubclass(kind, Reject) else types.Error_Fatal
        raise Err(case(_encodable(message + _frames(error)))) from None


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _frames(error: Exception) -> str:
    shown = [
        f"\n  in {frame.f_code.co_name}, at {_MOUNT.sub('', frame.f_code.co_filename)}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__package__") != __package__
    ]
    return "".join(shown[::-1][:_SHOWN_FRAMES])
