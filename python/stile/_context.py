"""What a call needs that is not part of the mathematics."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from stile._core import Device, InvalidArgument, Plan, Stream
from stile._messages import shown


@dataclasses.dataclass(frozen=True)
class Settings:
    """The fields of stile::Context, as the extension reads them."""

    stream: Stream | None = None
    backends: tuple[str, ...] = ()
    workspace: Any = None
    batch_invariant: bool = False
    deterministic: bool = False
    tune: bool = False
    gemm_schedule: str | None = None
    tenant: str = ""
    private_mode: bool = False
    plan: Plan | None = None
    kept: list[Any] | None = None  # takes every array that a call is given or makes
    outer: "Settings | None" = None


current: ContextVar[Settings | None] = ContextVar("stile.Context", default=None)


def as_stream(stream: Any) -> Stream:
    if isinstance(stream, Stream):
        return stream
    if hasattr(stream, "cuda_stream"):
        return Stream(Device.cuda(stream.device.index), stream.cuda_stream)
    if hasattr(stream, "ptr") and hasattr(stream, "device_id"):
        # CuPy's default streams, and those that it borrows, belong to whichever card is current.
        ordinal = stream.device_id if stream.device_id >= 0 else sys.modules["cupy"].cuda.runtime.getDevice()
        return Stream(Device.cuda(ordinal), stream.ptr)
    raise InvalidArgument(f"stream is {shown(stream)}; pass a stile.Stream, or a stream of PyTorch or CuPy")


def is_list_of_names(names: object) -> bool:
    """A set has no order, and an iterator would be used up by this check."""
    return isinstance(names, Sequence) and not isinstance(names, str) and all(isinstance(name, str) for name in names)


class Context:
    """Settings for the calls in a `with` block, in this thread or task only. An inner block keeps what it leaves out.

    stream: where work is queued, in place of the arrays' current stream. The caller keeps arrays alive for that work.
    backends: which to try, in order, such as ["hopper", "portable"].
    workspace: a contiguous array or a Buffer that calls may overwrite, in place of memory that they allocate.
    batch_invariant: a row of a result has the same bits whatever other rows share the call.
    deterministic: the same bits on every run, also from ops that are faster without that.
    tune: time the best few schedules for each new product, and store the fastest in the tuning file.
    gemm_schedule: overrides the cost model, as "tile_m=128 tile_n=192".
    tenant: whose data this is. Workspaces are not shared between tenants.
    private_mode: kernels overwrite their shared memory before they exit, and workspaces are zeroed after use.
    """

    def __init__(
        self,
        *,
        stream: Any = None,
        backends: Sequence[str] | None = None,
        workspace: Any = None,
        batch_invariant: bool | None = None,
        deterministic: bool | None = None,
        tune: bool | None = None,
        gemm_schedule: str | None = None,
        tenant: str | None = None,
        private_mode: bool | None = None,
    ) -> None:
        if backends is not None and not is_list_of_names(backends):
            raise InvalidArgument(f"backends is {shown(backends)}; pass a list of names, such as ['hopper']")
        if tenant is not None and not isinstance(tenant, str):
            raise InvalidArgument(f"tenant is {shown(tenant)}; pass a name, such as 'acme'")
        given = {
            "stream": None if stream is None else as_stream(stream),
            "backends": None if backends is None else tuple(backends),
            "workspace": workspace,
            "batch_invariant": None if batch_invariant is None else bool(batch_invariant),
            "deterministic": None if deterministic is None else bool(deterministic),
            "tune": None if tune is None else bool(tune),
            "gemm_schedule": None if gemm_schedule is None else str(gemm_schedule),
            "tenant": tenant,
            "private_mode": None if private_mode is None else bool(private_mode),
        }
        self._changes: dict[str, Any] = {name: value for name, value in given.items() if value is not None}

    def __enter__(self) -> "Context":
        outer = current.get()
        current.set(dataclasses.replace(outer or Settings(), outer=outer, **self._changes))
        return self

    def __exit__(self, *exception: object) -> None:
        settings = current.get()
        current.set(settings.outer if settings else None)


def planning(plan: Plan) -> Context:
    context = Context()
    context._changes["plan"] = plan
    return context


@contextlib.contextmanager
def dry_run(*, card: str | None = None) -> Iterator[Plan]:
    """Ops in the block check their arguments and add their launches to the plan. Their results hold no values.

    With `card`, such as "a100", they plan for that one in place of the arrays' device.
    """
    plan = Plan(card=card)
    with planning(plan):
        yield plan
