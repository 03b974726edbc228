"""Takes a stile.Context to where its `with` block does not reach: autograd's threads, and traced graphs."""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Iterator
from typing import Any

from stile._context import Settings, current

# These belong to one block of calls. Autograd picks the backward pass's stream, and that pass needs other workspace.
LOCAL = ("stream", "workspace", "outer")
# These collect what calls do, so they follow an eager call into its backward pass but have no place in a graph.
RECORDS = ("plan", "kept")
DEFAULTS = {name: value for name, value in vars(Settings()).items() if name not in LOCAL}


def changes_in(settings: Settings | None) -> dict[str, Any]:
    if settings is None:
        return {}
    return {name: value for name, usual in DEFAULTS.items() if (value := getattr(settings, name)) != usual}


@functools.lru_cache(maxsize=64)
def from_text(text: str) -> dict[str, Any]:
    changes = json.loads(text or "{}")
    return {name: tuple(value) if isinstance(value, list) else value for name, value in changes.items()}


@contextlib.contextmanager
def applied(changes: dict[str, Any]) -> Iterator[None]:
    outer = current.get()
    token = current.set(dataclasses.replace(outer or Settings(), **changes) if changes else outer)
    try:
        yield
    finally:
        current.reset(token)


def __getattr__(name: str) -> str:
    """`as_text` is the current settings as an op's `context` argument.

    torch.compile cannot read a ContextVar, but it reads a module's attribute, and compiles again when that changes.
    """
    if name != "as_text":
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    changes = {name: value for name, value in changes_in(current.get()).items() if name not in RECORDS}
    return json.dumps(changes) if changes else ""
