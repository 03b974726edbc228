"""What host code written for Triton asks of `triton.runtime`. With no card, the answers describe the simulator."""

import importlib
import types
from typing import Any

from stile._core import CompileError as OutOfResources
from stile._core import Device
from stile.tile._autotune import Autotuner, Config, Heuristics, autotune, heuristics
from stile.tile._host import reinterpret
from stile.tile._interface import KernelInterface, MockTensor
from stile.tile._jit import JITFunction
from stile.tile._types import constexpr_function
from stile.tile.target_info import current_target
from stile.tile.testing import do_bench

__all__ = [
    "Autotuner",
    "Config",
    "Heuristics",
    "JITFunction",
    "KernelInterface",
    "MockTensor",
    "OutOfResources",
    "PTXASError",
    "autotune",
    "constexpr_function",
    "driver",
    "heuristics",
    "reinterpret",
]

PTXASError = OutOfResources


class _Driver:
    @property
    def utils(self) -> "_Driver":
        return self

    def get_current_target(self) -> types.SimpleNamespace:
        return current_target()

    def get_current_device(self) -> int:
        return int(self.get_active_torch_device().index or 0)

    def get_active_torch_device(self) -> Any:
        torch = importlib.import_module("torch")
        return torch.device("cpu") if Device.best().is_sim else torch.device("cuda", torch.cuda.current_device())

    def get_current_stream(self, index: int | None = None) -> int:
        if Device.best().is_sim:
            return 0
        return int(importlib.import_module("torch").cuda.current_stream(index).cuda_stream)

    def get_benchmarker(self) -> Any:
        return do_bench

    def get_device_properties(self, index: int | None) -> dict[str, int]:
        device = Device.cuda(index or 0) if Device.cuda_count() else Device.sim()
        return {
            "multiprocessor_count": device.sm_count,
            "max_shared_mem": device.shared_bytes_per_block,
            "max_num_regs": 65536,
            "warpSize": 32,
        }


driver = types.SimpleNamespace(active=_Driver())
