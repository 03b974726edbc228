"""Expressions. Python evaluates them: on compile-time values that gives a value, and on tiles it makes ops."""

import ast
import builtins
import functools
import inspect
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any

from stile._messages import in_kernel
from stile.tile import _directives
from stile.tile._arithmetic import maximum, minimum
from stile.tile._frame import Frame
from stile.tile._merging import decayed
from stile.tile._tensor import tensor, to_tensor
from stile.tile._types import constexpr, int1, like, refuse, unwrap

MAX_UNROLLED = 1 << 16

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Not: lambda x: ~x.to(int1) if isinstance(x, tensor) else not x,
}


def _extremum(of_numbers: Callable[..., Any], of_tiles: Callable[..., Any]) -> Callable[..., Any]:
    def extremum(*values: Any, **options: Any) -> Any:
        if not any(isinstance(value, tensor) for value in values):
            return of_numbers(*values, **options)
        if len(values) < 2:
            refuse(f"{of_numbers.__name__} compares several values; tl.{of_numbers.__name__} reduces a tile")
        return functools.reduce(functools.partial(of_tiles, **options), values)

    return extremum


def _as_builtin(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that a library marks as one of Triton's own expects compile-time values in their wrapper."""

    def wrapped(value: Any) -> Any:
        return value if isinstance(value, tensor | tuple) else constexpr(value)

    unused = dict.fromkeys(inspect.signature(function).parameters.keys() & {"_semantic", "_generator"})
    return lambda *args, **kwargs: function(*map(wrapped, args), **{k: wrapped(v) for k, v in kwargs.items()}, **unused)


_BUILTINS = {
    **vars(builtins),
    "range": _directives.range,
    "print": _directives.device_print,
    "min": _extremum(min, minimum),
    "max": _extremum(max, maximum),
}


def is_known(value: Any) -> bool:
    """Whether a condition can be settled at compile time."""
    return not isinstance(value, tensor) or value._literal is not None


def _logical(is_and: bool, operands: Iterator[Any]) -> Any:
    """As in Triton, only a compile-time operand cuts the evaluation short."""
    tiles, value = [], None
    for value in operands:
        if not is_known(value):
            tiles.append(value)
        elif bool(value) != is_and:
            return value
    return functools.reduce(tensor.logical_and if is_and else tensor.logical_or, tiles) if tiles else value


def unrolled(items: Any) -> list[Any]:
    values = list(itertools.islice(items, MAX_UNROLLED + 1))
    if len(values) > MAX_UNROLLED:
        refuse(f"this would be unrolled more than {MAX_UNROLLED} times; loop over range instead")
    return [unwrap(value) for value in values]


class Expressions(Frame):
    """`value_X` evaluates a node of type X."""

    def value(self, node: ast.expr) -> Any:
        handler = getattr(self, "value_" + type(node).__name__, None)
        if handler is None:
            self.at(node.lineno)
            refuse(f"a kernel cannot hold this kind of expression ({type(node).__name__})")
        return handler(node)

    def values(self, nodes: list[ast.expr]) -> tuple[Any, ...]:
        values: list[Any] = []
        for node in nodes:
            values += unrolled(self.value(node.value)) if isinstance(node, ast.Starred) else (self.value(node),)
        return tuple(values)

    def assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.scope[target.id] = value
        elif isinstance(target, ast.Tuple | ast.List):
            items = unrolled(value)
            if len(items) != len(target.elts):
                refuse(f"{len(items)} values cannot be unpacked into {len(target.elts)}")
            for inner, item in zip(target.elts, items, strict=True):
                self.assign(inner, item)
        elif isinstance(target, ast.Subscript) and isinstance(old := self.value(target.value), tuple):
            items = list(old)
            items[self.value(target.slice)] = value
            self.assign(target.value, like(old, iter(items)))
        else:
            refuse(f"a kernel assigns only to names and to items of tuples, not to {ast.unparse(target)}")

    def value_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def value_Name(self, node: ast.Name) -> Any:
        name = node.id
        if name in self.scope:
            self.at(node.lineno)
            return self.read(name)
        enclosed = self.fn.__code__.co_freevars
        if name in enclosed:
            return unwrap(self.fn.__closure__[enclosed.index(name)].cell_contents)
        for space in (self.fn.__globals__, _BUILTINS):
            if name in space:
                return unwrap(space[name])
        self.at(node.lineno)
        refuse(f"{name} is not defined")

    def value_Tuple(self, node: ast.Tuple | ast.List) -> Any:
        return self.values(node.elts)

    value_List = value_Tuple

    def value_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> Any:
        def results(loops: list[ast.comprehension]) -> Iterator[Any]:
            if not loops:
                yield self.value(node.elt)
                return
            for item in unrolled(self.value(loops[0].iter)):
                self.assign(loops[0].target, item)
                if all(self.value(test) for test in loops[0].ifs):
                    yield from results(loops[1:])

        outer, self.scope = self.scope, dict(self.scope)
        made = tuple(unrolled(results(node.generators)))
        self.scope = outer
        return made

    value_GeneratorExp = value_ListComp

    def value_JoinedStr(self, node: ast.JoinedStr) -> Any:
        return "".join(self.values(node.values))

    def value_FormattedValue(self, node: ast.FormattedValue) -> Any:
        value = self.value(node.value)
        if node.conversion >= 0:
            value = f"{{!{chr(node.conversion)}}}".format(value)
        return format(value, self.value(node.format_spec) if node.format_spec else "")

    def value_Attribute(self, node: ast.Attribute) -> Any:
        owner = self.value(node.value)
        self.at(node.lineno)
        try:
            found = unwrap(getattr(owner, node.attr))
        except AttributeError:
            # A compile-time value answers as Triton's wrapper around it does, and a number as a scalar does.
            if node.attr == "value":
                return owner
            if isinstance(owner, int | float) and hasattr(tensor, node.attr):
                return getattr(to_tensor(owner), node.attr)
            raise
        # On the host a kernel in a class is not a method, so Python has not bound it.
        is_method = hasattr(found, "fn") and inspect.getattr_static(type(owner), node.attr, None) is found
        return functools.partial(found, owner) if is_method else found

    def value_Slice(self, node: ast.Slice) -> Any:
        return slice(*(part and self.value(part) for part in (node.lower, node.upper, node.step)))

    def value_Subscript(self, node: ast.Subscript) -> Any:
        owner, key = self.value(node.value), self.value(node.slice)
        self.at(node.lineno)
        return unwrap(owner[key])

    def operate(self, node: Any, operation: ast.AST, *operands: Any) -> Any:
        self.at(node.lineno)
        try:
            return OPERATORS[type(operation)](*operands)
        except TypeError:
            refuse(f"`{ast.unparse(node)}` cannot be computed from {' and '.join(map(in_kernel, operands))}")

    def value_UnaryOp(self, node: ast.UnaryOp) -> Any:
        return self.operate(node, node.op, self.value(node.operand))

    def value_BinOp(self, node: ast.BinOp) -> Any:
        return self.operate(node, node.op, self.value(node.left), self.value(node.right))

    def value_Compare(self, node: ast.Compare) -> Any:
        pairs = itertools.pairwise(map(self.value, (node.left, *node.comparators)))
        return _logical(True, (self.operate(node, op, *pair) for op, pair in zip(node.ops, pairs, strict=True)))

    def value_BoolOp(self, node: ast.BoolOp) -> Any:
        return _logical(isinstance(node.op, ast.And), map(self.value, node.values))

    def value_IfExp(self, node: ast.IfExp) -> Any:
        condition = self.value(node.test)
        if is_known(condition):
            return self.value(node.body if condition else node.orelse)
        name = "the conditional expression"

        def arm(expression: ast.expr) -> Callable[[], None]:
            def evaluate() -> None:
                value = decayed(self.value(expression))
                self.scope[name] = value

            return evaluate

        self.choose(condition, arm(node.body), arm(node.orelse))
        chosen = self.read(name)
        del self.scope[name]
        return chosen

    def value_Call(self, node: ast.Call) -> Any:
        return self.call(self.value(node.func), node)

    def call(self, function: Any, node: ast.Call) -> Any:
        args = self.values(node.args)
        kwargs: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.value(keyword.value)
            kwargs.update({keyword.arg: value} if keyword.arg else value)
        self.at(node.lineno)
        if hasattr(function, "__triton_builtin__"):
            function = _as_builtin(function)
        try:
            return unwrap(function(*args, **kwargs))
        except TypeError as error:
            # The extension's own message would list its internal signatures.
            if "incompatible function arguments" not in str(error):
                raise
            given = [*map(in_kernel, args), *(f"{name}={in_kernel(value)}" for name, value in kwargs.items())]
            refuse(f"{ast.unparse(node.func)} cannot take the arguments ({', '.join(given)})")
