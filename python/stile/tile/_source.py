"""The text of a kernel's function, and its lines in error messages."""

import ast
import functools
import hashlib
import inspect
import linecache
import re
import weakref
from typing import Any

from stile._core import CompileError


class Source:
    """Holds the file as it was when the function was defined. It is parsed when first needed."""

    def __init__(self, fn: Any) -> None:
        self.name = fn.__code__.co_name
        self.file = fn.__code__.co_filename
        self.first_line = fn.__code__.co_firstlineno
        self.signature = inspect.signature(fn)
        linecache.checkcache(self.file)
        self._lines = linecache.getlines(self.file, fn.__globals__)

    @functools.cached_property
    def lines(self) -> list[str]:
        """From `first_line`, which may be a decorator's, to the function's end."""
        lines = self._lines[self.first_line - 1 :]
        return inspect.getblock(lines) if lines else []

    @functools.cached_property
    def definition(self) -> ast.FunctionDef:
        """Its lines count from 2, which is `first_line`."""
        lines = self.lines
        where = f"{self.file}:{self.first_line}"
        if not lines:
            raise CompileError(f"{where}: the source of {self.name} cannot be read; define the kernel in a file")
        # Indenting by a header leaves comments and strings that start further left as they are.
        header = "if True:\n" if lines[0][0].isspace() else "\n"
        try:
            node = ast.parse(header + "".join(lines)).body[0]
        except SyntaxError:
            node = ast.Pass()
        node = node.body[0] if isinstance(node, ast.If) else node
        if not isinstance(node, ast.FunctionDef) or node.name != self.name:
            raise CompileError(
                f"{where}: no `def {self.name}` is here; a kernel is a plain function, in a file as loaded"
            )
        return node


_sources: weakref.WeakKeyDictionary[Any, Source] = weakref.WeakKeyDictionary()


def remember_source(fn: Any) -> Source:
    if fn not in _sources:
        _sources[fn] = Source(fn)
    return _sources[fn]


def function_from_text(text: str, space: dict[str, Any]) -> Any:
    """The function that the text defines, with these globals. Its lines can be read as if they were in a file."""
    file = f"<text {hashlib.sha256(text.encode()).hexdigest()[:12]}>"
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    defined: dict[str, Any] = {}
    exec(compile(text, file, "exec"), space, defined)
    return defined.popitem()[1]


def with_source(error: Exception) -> CompileError:
    """The error, with the text of each line that it names."""
    lines = []
    for line in str(error).splitlines():
        lines.append(line)
        named = re.match(r"(?:  called from )?(.+?):(\d+)(?::|$)", line)
        if named and (text := linecache.getline(named[1], int(named[2])).strip()):
            lines.append(f"    {text}")
    return CompileError("\n".join(lines))
