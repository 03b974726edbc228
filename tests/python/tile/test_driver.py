"""The host's questions to `runtime` get answers."""

import stile
import stile.tile as triton


def test_the_driver_describes_the_best_device():
    driver, device = triton.runtime.driver.active, stile.Device.best()
    assert driver.get_current_target().arch == device.compute_capability
    assert driver.utils.get_device_properties(0)["multiprocessor_count"] == device.sm_count
