import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

# First, because conda's PyTorch needs its own libstdc++, which is newer than the one that Stile would load.
with contextlib.suppress(ImportError):
    import torch  # noqa: F401

import stile


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and stile.Device.cuda_count() == 0:
        pytest.skip("there is no CUDA card")


@pytest.fixture(params=["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return stile.Device(request.param)


@pytest.fixture
def place(device):
    """PyTorch's name for where that device's tensors live."""
    return "cpu" if device.is_sim else "cuda"


@pytest.fixture(scope="session")
def program():
    """The `stile` command of the build or the wheel that was imported."""
    package = Path(stile.__file__).parent
    return package / "bin/stile" if (package / "bin").exists() else package.parents[1] / "stile"


@pytest.fixture(scope="session")
def cli(program):
    """Runs that command."""

    def run(*arguments, env=(), **options):
        command = [program, *map(str, arguments)]
        return subprocess.run(
            command, capture_output=True, text=True, env=os.environ | dict(env), timeout=120, **options
        )

    return run


@pytest.fixture(scope="session")
def build_program(tmp_path_factory):
    """Compiles a C99 or C++20 file against the library that was imported."""
    package = Path(stile.__file__).parent
    folder = package if (package / "libstile.so").exists() else package.parents[1]
    compilers = {
        ".c": [os.environ.get("CC", "cc"), "-std=c99"],
        ".cpp": [os.environ.get("CXX", "c++"), "-std=c++20"],
    }
    options = ["-pedantic", "-Wall", "-Wextra", "-Werror", f"-I{Path(__file__).parents[2]}/include"]
    linking = [f"-L{folder}", f"-Wl,-rpath,{folder}", "-lstile", "-lm"]

    def build(source):
        built = tmp_path_factory.mktemp("program") / source.stem
        subprocess.run([*compilers[source.suffix], *options, source, "-o", built, *linking], check=True)
        return built

    return build


@pytest.fixture
def start_python():
    """Starts a new interpreter on some code, with further environment variables."""

    def start(code, *arguments, **variables):
        command = [sys.executable, "-c", code, *map(str, arguments)]
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)

    return start
