"""Reads the parameters of the ops, in Python and in C."""

import ast
import inspect
import re


def parameters_in(function):
    """Of a parsed `def`, as inspect lists them."""
    for argument in function.args.args + function.args.kwonlyargs:
        argument.annotation = None
    return dict(inspect.signature(eval(f"lambda {ast.unparse(function.args)}: None")).parameters)


def parameters_of(op):
    """The extension states them in the first line of a docstring."""
    return parameters_in(ast.parse(f"def {op.__doc__.splitlines()[0]}: ...").body[0])


def declarations_in(header):
    """Each struct's fields in order, and the set of all else: functions, enumerators and numbers."""
    code = re.sub(r"//.*", "", header.read_text())
    others = set(re.findall(r"#define \w+ \(.*\)|\w+ = \d+", code))
    code = " ".join(code.split())
    others |= set(re.findall(r"(?:const )?\w+\*? stile_\w+\([^)]*\);", code))
    return dict(re.findall(r"typedef struct (\w+) { (.*?) }", code)), others
