"""Checking kernels for races and other faults."""

import contextlib
from collections.abc import Iterator

from stile._context import Context
from stile._core import CheckReport


@contextlib.contextmanager
def check(*, step_limit: int | None = None) -> Iterator[CheckReport]:
    """Ops and launches in the block run on the simulator under the checks, so their arrays must be in host memory.

    Findings do not raise: read `report.findings`, or call `report.require_clean()`. A kernel that cannot go on still
    raises DeviceError, and a block in which no kernel ran raises NoVerdict as it ends.
    """
    report = CheckReport(step_limit)
    with Context(stream=report.stream):
        yield report
    if report.launches == 0:
        report.require_clean()
