#include "runtime/cuda/driver.hpp"

#include <memory>

#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile::cuda {
namespace {

std::string describe(const Driver& api, Result result) {
  const char* name = nullptr;
  const char* words = nullptr;
  if (api.error_name(result, &name) != Result::success || api.error_text(result, &words) != Result::success) {
    return text("CUDA error {}", static_cast<int>(result));
  }
  return text("{} ({})", words, name);
}

// An illegal address, a timeout, a failed assert, a trap and their like. Every later call fails in the same way.
bool is_kernel_fault(Result result) {
  const int code = static_cast<int>(result);
  return code == 700 || code == 702 || code == 710 || (code >= 714 && code <= 719) || code == 721;
}

std::string_view remedy_for(Result result) {
  if (result == Result::out_of_memory) return "; free some device memory or ask for less";
  if (result == Result::not_initialized) {
    return "; a process that is forked after CUDA has started cannot use a card, so spawn it instead";
  }
  if (!is_kernel_fault(result)) return {};
  return "; a kernel faulted, so this process can no longer use the card, but the simulator can show where";
}

const Driver* load() {
  auto api = std::make_unique<const Driver>();
  if (const Result result = api->init(0); result != Result::success) {
    fail<Unavailable>(
        "the CUDA driver did not start: {}{}", describe(*api, result),
        result == Result::not_initialized ? remedy_for(result) : "; check nvidia-smi and CUDA_VISIBLE_DEVICES");
  }
  int version = 0;
  api->version(&version);
  if (version < Driver::oldest_version) {
    fail<Unavailable>("the driver is for CUDA {}.{}; {}", version / 1000, version % 1000 / 10, Driver::remedy);
  }
  return api.release();
}

}  // namespace

const Driver& driver() {
  // Never destroyed, since the destructors of other statics free memory through it.
  static const Driver* const instance = load();
  return *instance;
}

void fail_with(Result result, std::string_view what) {
  fail<DeviceError>("{}: {}{}", what, describe(driver(), result), remedy_for(result));
}

}  // namespace stile::cuda
