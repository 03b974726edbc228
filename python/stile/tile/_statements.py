"""Statements. What is known at compile time is settled here, and the rest becomes branches and loops."""

import ast
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from stile._messages import in_kernel
from stile.tile import _directives
from stile.tile._expressions import Expressions, is_known, unrolled
from stile.tile._frame import RESULT, RETURNED
from stile.tile._merging import Unusable, decayed
from stile.tile._tensor import Tile, tensor
from stile.tile._types import constexpr, native, refuse

_HINTS = (_directives.multiple_of, _directives.max_contiguous, _directives.max_constancy)


def _assigned_in(statements: Iterable[ast.AST]) -> Iterator[str]:
    for statement in statements:
        if isinstance(statement, ast.Name):
            yield statement.id
        if isinstance(statement, ast.Subscript):
            yield from _assigned_in([statement.value])
        for field in ("targets", "elts", "body", "orelse"):
            yield from _assigned_in(getattr(statement, field, ()))
        if hasattr(statement, "target"):
            yield from _assigned_in([statement.target])


class Statements(Expressions):
    """`run_X` runs a node of type X."""

    def run(self, statements: Iterable[ast.stmt]) -> None:
        statements = iter(statements)
        for statement in statements:
            returned = self.scope[RETURNED]
            if returned is True:
                return
            self.at(statement.lineno)
            if returned is not False:
                return self._run_unless(returned, itertools.chain([statement], statements))
            handler = getattr(self, "run_" + type(statement).__name__, None)
            if handler is None:
                refuse(f"a kernel cannot hold this kind of statement ({type(statement).__name__})")
            handler(statement)

    def _run_unless(self, returned: Tile, statements: Iterable[ast.stmt]) -> None:
        def go_on() -> None:
            self.scope[RETURNED] = False
            self.run(statements)

        self.choose(returned, lambda: self.scope.update({RETURNED: True}), go_on)

    def run_Pass(self, node: ast.Pass) -> None:
        pass

    def run_Expr(self, node: ast.Expr) -> None:
        call = node.value
        if not isinstance(call, ast.Call):
            self.value(call)
            return
        function = self.value(call.func)
        if hasattr(function, "_dropped_result"):
            refuse(f"the result of {ast.unparse(call.func)} must be assigned. {function._dropped_result}".strip())
        result = self.call(function, call)
        # In Triton a hint marks its argument itself.
        if function in _HINTS and isinstance(result, tensor) and call.args and isinstance(call.args[0], ast.Name):
            self.assign(call.args[0], result)

    def run_Assign(self, node: ast.Assign) -> None:
        value = decayed(self.value(node.value))
        for target in node.targets:
            self.assign(target, value)

    def run_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            value = self.value(node.value)
            self.assign(node.target, value if self.value(node.annotation) is constexpr else decayed(value))

    def run_AugAssign(self, node: ast.AugAssign) -> None:
        value = self.operate(node, node.op, self.value(node.target), self.value(node.value))
        self.assign(node.target, decayed(value))

    def run_Assert(self, node: ast.Assert) -> None:
        if self.options.debug:
            _directives.device_assert(
                self.value(node.test), self.value(node.msg) if node.msg else ast.unparse(node.test)
            )

    def run_Return(self, node: ast.Return) -> None:
        value = decayed(self.value(node.value)) if node.value else None
        if self.caller is None:
            if value is not None:
                refuse(f"a kernel that is launched returns nothing, not {in_kernel(value)}; store it")
            if self.open_branches or self.open_loops:
                native.exit_program()
        elif self.open_loops:
            refuse("a function that another calls cannot return from inside a loop; end the loop with `while`")
        self.scope |= {RETURNED: True, RESULT: value}

    def run_If(self, node: ast.If) -> None:
        condition = self.value(node.test)
        if is_known(condition):
            self.run(node.body if condition else node.orelse)
        else:
            self.at(node.lineno)
            self.choose(condition, lambda: self.run(node.body), lambda: self.run(node.orelse))

    def run_For(self, node: ast.For) -> None:
        self._check_plain_loop(node)
        items = self.value(node.iter)
        if not isinstance(items, _directives.range):
            return self.run(self._unrolled_body(node, unrolled(items)))

        def build(initial: list[Tile], enter: Callable[..., None], leave: Callable[[], list[Tile]]) -> Any:
            def body(index: Tile, carried: list[Tile]) -> list[Tile]:
                enter(carried)
                self.assign(node.target, index)
                self.run(node.body)
                return leave()

            return native.for_loop(items.start, items.end, items.step, initial, body, *items.options)

        self.at(node.lineno)
        for bound in (items.start, items.end, items.step):
            if not isinstance(bound, (int, tensor)):
                refuse(f"a range takes integers, not {in_kernel(bound)}")
        counters = set(_assigned_in([node.target]))
        self.repeat(set(_assigned_in(node.body)) - counters, build)
        for name in counters:
            self.scope[name] = Unusable(f"{name} has no value after the loop at line {self.line_in_file()}")

    def _unrolled_body(self, node: ast.For, items: list[Any]) -> Iterator[ast.stmt]:
        for item in items:
            self.assign(node.target, item)
            yield from node.body

    def run_While(self, node: ast.While) -> None:
        self._check_plain_loop(node)

        def build(initial: list[Tile], enter: Callable[..., None], leave: Callable[[], list[Tile]]) -> Any:
            def test(carried: list[Tile]) -> Tile:
                enter(carried)
                condition = self.value(node.test)
                return bool(condition) if is_known(condition) else condition

            def body(carried: list[Tile]) -> list[Tile]:
                enter(carried)
                self.run(node.body)
                return leave()

            return native.while_loop(initial, test, body)

        self.repeat(set(_assigned_in(node.body)), build)

    def _check_plain_loop(self, node: ast.For | ast.While) -> None:
        if node.orelse:
            refuse("a loop in a kernel cannot have an `else`")

    def run_Break(self, node: ast.Break | ast.Continue) -> None:
        refuse("a kernel cannot hold `break` or `continue`; put the rest of the body under an `if`, or use `while`")

    run_Continue = run_Break
