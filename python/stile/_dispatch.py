"""Backends of the caller's own, and what can be learnt or done ahead of a call."""

import dataclasses
import numbers
import sys
from collections.abc import Callable, Sequence
from typing import Any

from stile import _core
from stile._context import dry_run, is_list_of_names, planning
from stile._core import Explanation, InvalidArgument, Plan, Stream
from stile._messages import shown


@dataclasses.dataclass(frozen=True)
class OpCall:
    """A call whose shapes, devices and overlap have been checked, as a registered backend gets it."""

    op: str
    tensors: dict[str, Any]  # the caller's own arrays and the results, by the names of the op's arguments
    written: tuple[str, ...]  # those to fill
    options: dict[str, Any]
    card: str
    compute_capability: int
    # The context, whose promises the backend must keep or else refuse.
    stream: Stream
    batch_invariant: bool
    deterministic: bool
    tenant: str
    private_mode: bool


def register_backend(
    name: str,
    run: Callable[[OpCall], object],
    *,
    ops: Sequence[str],
    refusal: Callable[[OpCall], str | None] | None = None,
) -> None:
    """Adds a backend for these ops. Unless the order is pinned, it is asked before those that there are.

    `refusal` returns why it cannot serve a call, or None if it can. `run` fills the call's written tensors, on its
    stream; a dry run does not call it. Ops that the backend calls itself pass it over.
    """
    if not is_list_of_names(ops):
        raise InvalidArgument(f"register_backend: ops is {shown(ops)}; pass a list of names, such as ['matmul']")
    if not callable(run) or not (refusal is None or callable(refusal)):
        raise InvalidArgument(f"register_backend: run is {shown(run)} and refusal is {shown(refusal)}; pass functions")

    def serve(fields: tuple[Any, ...]) -> None:
        call = OpCall(*fields)
        result = run(call)
        if result is not None and not any(result is call.tensors[written] for written in call.written):
            raise InvalidArgument(f"{call.op}: backend '{name}' returned a value; fill {call.written} in place")

    def ask(fields: tuple[Any, ...]) -> str:
        reason = refusal(OpCall(*fields)) if refusal else None
        if reason is not None and not isinstance(reason, str):
            raise InvalidArgument(
                f"{fields[0]}: the refusal of '{name}' returned {shown(reason)}; return a reason or None"
            )
        return reason or ""

    _core.register_backend(name, list(ops), serve, ask)


def explain(
    call: str | Callable[[], object],
    *sizes: int,
    card: str | None = None,
    dtype: Any = None,
    layout: str = "nt",
    activation: str | None = None,
    causal: bool = False,
    tf32: bool = False,
) -> Explanation:
    """Which backend would serve a call on `card`, with what config and cost, and why the others would not.

    `call` is an op's name followed by its sizes, as explain("matmul", 4096, 4096, 4096, card="a100"); or a function
    that calls ops, which is run as a dry run. The card is by default this machine's, or else the H100.
    """
    options = (dtype, layout, activation or "none", causal, tf32)
    if not isinstance(call, str) and (not callable(call) or sizes or options != (None, "nt", "none", False, False)):
        raise InvalidArgument(
            f"explain: call is {shown(call)}; pass an op's name with its sizes and options, "
            "or with only a card, a function such as lambda: stile.matmul(a, b)"
        )
    if not all(isinstance(size, numbers.Integral) and 0 <= size < 2**63 for size in sizes):
        raise InvalidArgument(f"explain: the sizes are {sizes}; pass whole numbers that are not negative, one by one")
    if isinstance(call, str):
        return _core.explain_op(call, sizes, *options, card or "")

    def calls(plan: Plan) -> None:
        with planning(plan):
            call()

    return _core.explain(calls, card or "")


def _print_progress(done: int, total: int, kernel: str) -> None:
    print(f"stile.warmup: {done}/{total} {kernel}", file=sys.stderr, flush=True)


def warmup(
    work: Plan | Callable[[], object],
    *,
    card: str | None = None,
    threads: int | None = None,
    progress: bool | Callable[[int, int, str], None] = True,
) -> int:
    """Compiles and loads a workload's kernels in parallel, so that its calls compile nothing. Returns their number.

    `work` is the plan of a dry run, or a function to run as one: its ops' results then hold no values. With `card`,
    the kernels are only compiled, into the disk cache, which needs no GPU. `progress` is whether to print a line for
    each kernel, or a function of how many are done, their total and the last one's name.
    """
    if isinstance(work, Plan):
        if card is not None:
            raise InvalidArgument(f"warmup: card is {shown(card)} but the plan is made; pass the card to dry_run")
        plan = work
    elif callable(work):
        with dry_run(card=card) as plan:
            work()
    else:
        raise InvalidArgument(f"warmup: work is of type {type(work).__name__}; pass a function, or a dry run's plan")
    # Even a quiet one runs Python code, which is where Ctrl-C is noticed.
    report = progress if callable(progress) else _print_progress if progress else lambda *_: None
    return _core.warmup(plan, threads or 0, report)
