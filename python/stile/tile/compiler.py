"""What host code names from `triton.compiler`, in annotations and `except` clauses."""

from stile._core import CompileError as CompilationError
from stile.tile._warmed import CompiledKernel

CompileTimeAssertionFailure = CompilationError

__all__ = ["CompilationError", "CompileTimeAssertionFailure", "CompiledKernel"]
