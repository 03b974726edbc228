"""The disk cache, across processes."""

import os
import signal

STORE = """
import sys, stile
device = stile.Device(sys.argv[1])
out = stile.Buffer(device, 4).view("int32", (1,))
stile.Module.from_file(device, sys.argv[2]).kernel("store").launch(out)
counts = stile.compile_counts()
print(out.numpy()[0], counts.to_ptx + counts.to_cubin, "libnvrtc" in open("/proc/self/maps").read())
"""


def write_kernel(path, value):
    path.write_text(f"constexpr int value = {value};\n__global__ void store(int* out) {{ *out = value; }}\n")


def words(process):
    return process.communicate(timeout=120)[0].split()


def test_s24_processes_that_start_together_share_one_entry(device, tmp_path, start_python):
    kernel, cache = tmp_path / "store.cu", tmp_path / "cache"
    write_kernel(kernel, 123)
    processes = [start_python(STORE, device.name, kernel, STILE_CACHE_DIR=cache) for _ in range(8)]
    assert [words(process)[0] for process in processes] == ["123"] * 8
    # A card needs a cubin as well as the PTX.
    assert [entry.suffix for entry in cache.iterdir()] == [".stile"] * (1 if device.is_sim else 2)
    assert words(start_python(STORE, device.name, kernel, STILE_CACHE_DIR=cache))[:2] == ["123", "0"]


def test_s25_an_edit_is_noticed_and_a_rerun_loads_no_compiler(device, tmp_path, start_python):
    kernel = tmp_path / "store.cu"

    def run():
        return words(start_python(STORE, device.name, kernel, STILE_CACHE_DIR=tmp_path / "cache"))

    write_kernel(kernel, 123)
    assert run()[0] == "123"
    write_kernel(kernel, 1234)
    assert run() == ["1234", "1" if device.is_sim else "2", "True"]
    assert run() == ["1234", "0", "False"]


def test_a_debug_build_does_not_change_later_code(start_python, tmp_path):
    code = """
import stile
source = '''
struct Table { int entries[9]; };
__device__ int pick(const Table& table) { return table.entries[threadIdx.x]; }
extern "C" __global__ void k(const __grid_constant__ Table table, int* out) { *out = pick(table); }
'''
before = stile.compile_to_ptx(source)
for number, option in enumerate(["-G", "--device-debug", "-Ofc=max", "--Ofast-compile=max"]):
    assert stile.compile_to_ptx(source, options=[option]) != before
    assert stile.compile_to_ptx(source, options=[f"-DUNCACHED={number}"]) == before, option
"""
    process = start_python(code, STILE_CACHE_DIR=tmp_path)
    process.communicate()
    assert process.returncode == 0


def test_a_process_killed_in_the_compiler_holds_up_nobody(tmp_path, start_python):
    kernel, cache = tmp_path / "store.cu", tmp_path / "cache"
    write_kernel(kernel, 123)
    stop = """
import os, signal, stile, threading
def stop():
    while stile.compile_counts().to_ptx == 0:
        pass
    os.kill(os.getpid(), signal.SIGSTOP)
threading.Thread(target=stop).start()
"""
    victim = start_python(stop + STORE, "sim", kernel, STILE_CACHE_DIR=cache)
    try:
        os.waitid(os.P_PID, victim.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        assert words(start_python(STORE, "sim", kernel, STILE_CACHE_DIR=cache))[0] == "123"
    finally:
        victim.kill()
        victim.communicate()
    assert words(start_python(STORE, "sim", kernel, STILE_CACHE_DIR=cache))[:2] == ["123", "0"]


def limiting_files(size, reaction):
    return f"""
import resource, signal, stile
signal.signal(signal.SIGXFSZ, signal.{reaction})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))
"""


def test_what_a_process_killed_while_it_stores_leaves_is_never_read(tmp_path, start_python):
    kernel, cache = tmp_path / "store.cu", tmp_path / "cache"
    write_kernel(kernel, 123)
    victim = start_python(limiting_files(0, "SIG_DFL") + STORE, "sim", kernel, STILE_CACHE_DIR=cache)
    assert (words(victim), victim.returncode) == ([], -signal.SIGXFSZ)
    (left,) = cache.iterdir()
    assert words(start_python(STORE, "sim", kernel, STILE_CACHE_DIR=cache))[:2] == ["123", "1"]

    os.truncate(left, 1 << 20)
    os.utime(left, (0, 0))
    write_kernel(kernel, 124)
    assert words(start_python(STORE, "sim", kernel, STILE_CACHE_DIR=cache, STILE_CACHE_LIMIT_MB=1))[0] == "124"
    assert [entry.suffix for entry in cache.iterdir()] == [".stile"] * 2


def test_a_full_disk_costs_only_the_new_entry(tmp_path, start_python):
    old, new, cache = tmp_path / "old.cu", tmp_path / "new.cu", tmp_path / "cache"
    write_kernel(old, 123)
    write_kernel(new, 456)
    words(start_python(STORE, "sim", old, STILE_CACHE_DIR=cache))
    before = {entry: entry.read_bytes() for entry in cache.iterdir()}
    on_full_disk = limiting_files(100, "SIG_IGN") + STORE
    assert words(start_python(on_full_disk, "sim", new, STILE_CACHE_DIR=cache))[:2] == ["456", "1"]
    assert words(start_python(on_full_disk, "sim", old, STILE_CACHE_DIR=cache))[:2] == ["123", "0"]
    assert {entry: entry.read_bytes() for entry in cache.iterdir()} == before


def test_processes_that_evict_each_others_entries_get_their_own_code(tmp_path, start_python):
    code = """
import stile, sys
large = ".version 8.0\\n.target sm_90a\\n.address_size 64\\n.visible .global .b8 x[300000] = {1};"
for number in [*range(4)] * 2:
    name = f"k{number}_{sys.argv[1]}"
    ptx = f"{large} .entry {name}() {{ ret; }}"
    assert stile.assemble(ptx).kernels[0].name == name
print(stile.compile_counts().to_cubin)
"""
    processes = [start_python(code, i % 2, STILE_CACHE_DIR=tmp_path, STILE_CACHE_LIMIT_MB=1) for i in range(3)]
    assert sum(int(words(process)[0]) for process in processes) > 8
    assert 0 < sum(entry.stat().st_size for entry in tmp_path.iterdir()) <= 1 << 20


def test_a_killed_assembler_is_named_and_its_output_is_not_kept(tmp_path, start_python):
    ptxas = tmp_path / "bin/ptxas"
    ptxas.parent.mkdir()
    ptxas.write_text("#!/bin/sh\necho half a cubin\nkill -KILL $$\n")
    ptxas.chmod(0o755)
    code = "import stile\ntry: stile.assemble('.version 8.0')\nexcept stile.Unavailable as error: print(error)"
    process = start_python(code, STILE_CUDA_HOME=tmp_path, STILE_CACHE_DIR=tmp_path / "cache")
    assert "ptxas was ended by signal 9" in " ".join(words(process))
    assert not list(tmp_path.glob("cache/*"))
