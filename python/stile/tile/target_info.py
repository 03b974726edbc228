"""What a kernel may ask about its card, at compile time."""

import types

from stile._core import Device
from stile.tile._frame import running


def current_target() -> types.SimpleNamespace:
    """`arch` is the launch's `capability`, or else that of the first card."""
    frame = running.get(None)
    capability = (frame and frame.options.capability) or Device.best().compute_capability
    return types.SimpleNamespace(backend="cuda", arch=capability, warp_size=32)


def cuda_capability_geq(major: int, minor: int = 0) -> bool:
    return bool(current_target().arch >= 10 * major + minor)


def is_cuda() -> bool:
    return True


def is_hip() -> bool:
    return False


is_hip_cdna3 = is_hip_cdna4 = is_hip
