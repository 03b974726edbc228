"""Cooperative groups, libcu++ and CUB."""

import numpy as np
import pytest
from simulated import random_integers, runner, zeros

import stile

run = runner("libraries.cu")


def test_cooperative_groups(device):
    x, out = random_integers(0, 1000, 128), zeros(128, 4)
    run(device, "tiles", out, x, block=128)
    for t in range(128):
        warp = x[t // 32 * 32 :][:32]
        assert out[t].tolist() == [
            x[t // 64 * 64 :][:64].sum(),
            x[t // 8 * 8 : t + 1].sum(),
            warp[warp % 3 == x[t] % 3].max(),
            (warp[: t % 32] % 2 == 0).sum() * (x[t] % 2 == 0),
        ]


@pytest.mark.parametrize(("name", "threads"), [("reverses_through_barrier", 128), ("reverses_through_pipeline", 64)])
def test_asynchronous_copies(device, name, threads):
    data, out = random_integers(0, 1000, 4, 128), zeros(4, 128)
    run(device, name, out, data, block=threads)
    assert out.tolist() == data[:, ::-1].tolist()


def test_a_wait_that_backs_off_by_the_clock_is_still_a_deadlock():
    with pytest.raises(stile.DeviceError, match=r"(?s)deadlock.*warps 0, 1 at .*phase 0, 1 of 65 arrivals pending"):
        run(stile.Device.sim(), "barrier_expects_too_many", grid=1000, block=64)


def test_a_semaphore(device):
    count, largest = zeros(1), zeros(1)
    run(device, "counts_under_semaphore", count, largest, grid=6, block=40)
    assert (count[0], largest[0]) == (240, 239)


def test_cub(device):
    keys, bins = random_integers(0, 64, 512), zeros(64)
    expected = np.sort(keys)
    run(device, "sorts_and_counts", keys, bins, block=128)
    assert keys.tolist() == expected.tolist()
    assert bins.tolist() == np.bincount(expected, minlength=64).tolist()


def test_a_cooperative_launch_has_a_grid_barrier_and_must_fit(device):
    values = np.arange(40 * 32, dtype=np.int32)
    run(device, "rotates_across_the_grid", values, 3, -1, grid=40, block=32, cooperative=True)
    assert values.tolist() == np.roll(np.arange(40 * 32), -3 * 32).tolist()
    with pytest.raises(stile.Error, match="cooperative"):
        run(device, "rotates_across_the_grid", values, 0, -1, grid=(100, 100), block=32, cooperative=True)


def test_a_grid_barrier_works_even_after_a_launch_that_hung_in_it():
    sim, values = stile.Device.sim(), np.arange(40 * 32, dtype=np.int32)
    with pytest.raises(stile.DeviceError, match="deadlock"):
        run(sim, "rotates_across_the_grid", values, 3, 7, grid=40, block=32)
    with stile.check() as report:
        run(sim, "rotates_across_the_grid", values, 3, -1, grid=40, block=32)
    report.require_clean()
    assert values.tolist() == np.roll(np.arange(40 * 32), -3 * 32).tolist()


def test_a_sort_that_reads_past_its_last_key_is_clean():
    with stile.check() as report:
        run(stile.Device.sim(), "sorts_and_counts", random_integers(0, 64, 512), zeros(64), block=128)
    report.require_clean()
