"""Stile as a guest in someone's process: its signals, its forks and its exit."""

import pytest
from trusted import mock_driver


def output_of(process):
    output = process.communicate(timeout=120)[0]
    assert process.returncode == 0
    return output.split()


def test_signals_reach_the_application_while_it_compiles(start_python, tmp_path):
    code = """
import ctypes, os, resource, signal, stile, threading, time

def state():
    action = (ctypes.c_uint32 * 38)()
    ctypes.CDLL(None).sigaction(signal.SIGINT, None, action)
    return action[0], action[34], resource.getrlimit(resource.RLIMIT_STACK)  # the handler and its flags

heard = set()
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda number, frame: heard.add(number))
before = state()
compiler = threading.Thread(target=stile.compile_to_ptx, args=["#include <stile/layout/atoms.hpp>"])
compiler.start()
while compiler.is_alive():
    os.kill(os.getpid(), signal.SIGINT)
    os.kill(os.getpid(), signal.SIGTERM)
    assert state() == before
    time.sleep(0.002)
print(len(heard), stile.compile_counts().to_ptx, state() == before)
"""
    assert output_of(start_python(code, STILE_CACHE_DIR=tmp_path)) == ["2", "1", "True"]


def test_a_process_that_ignores_its_children_still_assembles(start_python, tmp_path):
    code = """
import signal, stile
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
print(stile.assemble(stile.compile_to_ptx('extern "C" __global__ void k() {}')).kernels[0].name)
try:
    stile.assemble("nonsense")
except stile.CompileError:
    print("refused")
"""
    assert output_of(start_python(code, STILE_CACHE_DIR=tmp_path)) == ["k", "refused"]


def test_a_forked_child_runs_old_kernels_and_compiles_new_ones(start_python, tmp_path):
    code = """
import numpy as np, os, stile, sys

def store(value):
    source = f"__global__ void k(int* x) {{ x[blockIdx.x] = {value}; }}"
    return stile.Module.compile(stile.Device.sim(), source).kernel("k")

def total(kernel):
    x = np.zeros(64, np.int32)
    kernel.launch(x, grid=64)
    return x.sum()

old = store(1)
total(old)
if os.fork() == 0:
    print(total(old), total(store(2)))
    sys.exit()
print(os.wait()[1], total(old), total(store(2)), stile.compile_counts().to_ptx)
"""
    assert output_of(start_python(code, STILE_CACHE_DIR=tmp_path)) == ["64", "128", "0", "64", "128", "1"]


FORK_ON_A_CARD = """
import faulthandler, os, stile, sys
faulthandler.enable()
card = stile.Device("cuda")
buffer, stream = stile.Buffer(card, 4), stile.Stream.create(card)
buffer.fill(1)
if os.fork() == 0:
    for call in (lambda: stile.Buffer(card, 4), stream.synchronize):
        try:
            call()
        except stile.DeviceError as error:
            print("spawn it instead" in str(error), flush=True)
    del buffer, stream, call
    print("released", flush=True)
    sys.exit()
print(os.wait()[1], buffer.view("uint8", [4]).numpy().sum())
"""


@pytest.mark.gpu
def test_a_forked_child_is_told_that_it_cannot_use_the_card(start_python):
    assert output_of(start_python(FORK_ON_A_CARD)) == ["True", "True", "released", "0", "4"]


def test_a_forked_child_is_told_so_by_the_mock_driver_too(start_python, tmp_path):
    assert output_of(start_python(FORK_ON_A_CARD, **mock_driver(tmp_path))) == ["True", "True", "released", "0", "4"]


def test_the_interpreter_ends_with_live_objects(device, start_python):
    code = """
import stile, sys
device = stile.Device(sys.argv[1])
stream, x = stile.Stream.create(device), stile.Buffer(device, 4096).view("float16", (32, 64))
kernel = stile.Module.compile(device, "__global__ void k(void* x) {}").kernel("k")
stile.Context(stream=stream, tenant="ada").__enter__()
cycle = [stile.TensorMap(x, (8, 8)), stile.gated_activation(x, x), kernel]
cycle.append(cycle)
kernel.launch(x)
print("done")
"""
    assert output_of(start_python(code, device.name)) == ["done"]


@pytest.mark.parametrize(
    "work",
    [
        "stile.gated_activation(x, x)",
        "stile.compile_to_ptx(f'#include <stile/layout/atoms.hpp> // {time.time()}')",
        "endless.launch(x)",
        "stile.matmul(x, x)",
        "nothing[lambda meta: time.sleep(0.01) or (1,)](x)",
    ],
    ids=["op", "compiler", "simulator", "backend", "grid"],
)
def test_the_interpreter_ends_while_a_daemon_thread_works(start_python, tmp_path, work):
    code = f"""
import numpy as np, stile, stile.tile as tl, sys, threading, time
x = np.ones((8, 8), np.float16)
source = "__global__ void k(volatile short* x) {{ for (unsigned i = 0;; ++i) x[1] = i; }}"
endless = stile.Module.compile(stile.Device.sim(), source).kernel("k")
stile.register_backend("slow", lambda call: time.sleep(0.01), ops=["matmul"])

@tl.jit
def nothing(x):
    pass

class SlowToEnd:
    def __del__(self, sleep=time.sleep):
        sleep(0.1)

sys.slow_to_end = SlowToEnd()

def work():
    while True:
        {work}

thread = threading.Thread(target=work, daemon=True)
thread.start()
time.sleep(0.2)
print(thread.is_alive())
"""
    (tmp_path / "program.py").write_text(code)  # a tile kernel needs its source
    process = start_python(
        "import runpy, sys; kept = runpy.run_path(sys.argv[1])", tmp_path / "program.py", STILE_CACHE_DIR=tmp_path
    )
    assert output_of(process) == ["True"]


def test_a_driver_with_no_memory_refuses_calls_that_work_later(start_python, tmp_path):
    code = """
import ctypes, stile
card = stile.Device("cuda")
x = stile.Buffer(card, 4)
status = ctypes.c_int.in_dll(ctypes.CDLL("libcuda.so.1"), "mock_status")
compile = lambda: stile.Module.compile(card, "__global__ void k(void* x) {}").kernel("k")
kernel = compile()
for status.value, words in [(2, "free some device memory"), (0, None), (702, "can no longer use the card")]:
    for call in (lambda: stile.Buffer(card, 4), compile, lambda: kernel.launch(x)):
        try:
            call()
            print("works")
        except stile.DeviceError as error:
            print(words in str(error))
"""
    assert output_of(start_python(code, **mock_driver(tmp_path))) == ["True"] * 3 + ["works"] * 3 + ["True"] * 3
