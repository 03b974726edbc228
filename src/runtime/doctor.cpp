#include "stile/detail/doctor.hpp"

#include <functional>

#include "runtime/compiler/compiler.hpp"
#include "runtime/compiler/toolkit.hpp"
#include "runtime/cuda/driver.hpp"
#include "stile/cache.hpp"
#include "stile/error.hpp"
#include "stile/module.hpp"
#include "stile/policy.hpp"
#include "support/text.hpp"
#include "trust/sharing.hpp"

namespace stile::detail {
namespace {

Diagnosis examine(std::string part, bool needed, const std::function<std::string()>& describe) {
  try {
    const std::string detail = describe();
    return {std::move(part), true, needed, detail};
  } catch (const Error& error) {
    return {std::move(part), false, needed, error.what()};
  }
}

std::string describe_driver() {
  int version = 0;
  cuda::driver().version(&version);
  return text("for CUDA {}.{}, {}", version / 1000, version % 1000 / 10, cuda::driver().library.path());
}

std::string describe_nvrtc() {
  const std::string version = detail::nvrtc_version();
  const std::string found = text("{}, {}", version, toolkit::nvrtc().path);
  return version == "13.0" ? found
                           : text("{}; Stile's kernels are tested only with 13.0, so if one does not compile, {}",
                                  found, toolkit::remedy);
}

std::string describe_ptxas() { return text("{}, {}", detail::ptxas_version(), toolkit::ptxas().path); }

std::string describe_headers() {
  if (!toolkit::include_folders().empty()) return toolkit::include_folders().front();
  throw Unavailable(
      "for kernels that include cuda_fp16.h or CUB, run `pip install 'nvidia-cuda-runtime==13.0.*' "
      "'nvidia-cuda-cccl==13.0.*'`");
}

std::string describe_cache() {
  const CacheStatus cache = cache_status();
  if (!cache.writable) {
    fail<Unavailable>("cannot write to '{}', so new kernels are compiled in every process; set STILE_CACHE_DIR",
                      cache.directory);
  }
  return text("{}, {} entries, {:.1f} of {} MB", cache.directory, cache.entries,
              static_cast<double>(cache.bytes) / (1 << 20), cache.limit_bytes >> 20);
}

std::string try_device(Device device) {
  const Source source{.text = R"(extern "C" __global__ void echo(int* out, int value) { *out = value; })",
                      .name = "doctor.cu"};
  const int sent = 90;
  int received = 0;
  const Buffer buffer(device, sizeof received);
  buffer.fill(0);
  Module::compile(device, source).kernel("echo").launch(Stream(device), {}, buffer.data(), sent);
  buffer.download(&received, sizeof received);
  if (received != sent) fail<DeviceError>("a kernel wrote {} in place of {}", received, sent);
  const DeviceInfo& info = device.info();
  return text("{}, {}, {} SMs; ran a kernel", info.name, target_of(device), info.sm_count);
}

Diagnosis answer(std::string question, const trust::Exposure& exposure) {
  const char* verdict = !exposure.open ? "unknown" : *exposure.open ? "OPEN" : "private";
  return {std::move(question), exposure.open.has_value(), false, exposure.detail, verdict};
}

// A machine that is more open than the policy assumes counts as a missing part.
std::vector<Diagnosis> examine_privacy() {
  std::vector<Diagnosis> parts;
  for (const trust::Exposure& card : trust::card_sharing()) parts.push_back(answer("sharing", card));
  parts.push_back(answer("profiling", trust::profiling()));
  if (const std::optional<Policy> policy = active_policy()) {
    const std::optional<bool> holds = checklist_of(policy).front().passed;
    parts.push_back({"policy", holds != false, true,
                     text("{}: {}{}", policy->path, policy->threat(), policy->production ? ", production" : ""),
                     !holds   ? "unknown"
                     : *holds ? "ok"
                              : "FAILS"});
  }
  return parts;
}

std::vector<Diagnosis> examine_tools() {
  if (in_production()) return {examine("driver", false, describe_driver)};
  const Diagnosis nvrtc = examine("NVRTC", true, describe_nvrtc);
  std::vector<Diagnosis> parts = {
      examine("driver", false, describe_driver),
      nvrtc,
      examine("ptxas", Device::cuda_count() > 0, describe_ptxas),
      examine("nvdisasm", false, toolkit::nvdisasm),
      examine("cache", false, describe_cache),
  };
  if (!nvrtc.found) return parts;
  parts.push_back(examine("headers", false, describe_headers));
  parts.push_back(examine("sim", true, [] { return try_device(Device::sim()); }));
  for (int ordinal = 0; ordinal < Device::cuda_count(); ++ordinal) {
    const Device card = Device::cuda(ordinal);
    parts.push_back(examine(card.name(), true, [card] { return try_device(card); }));
  }
  return parts;
}

}  // namespace

std::vector<Diagnosis> diagnose() {
  // First, since in a container NVML would take this process's own context for another's.
  const std::vector<Diagnosis> privacy = examine_privacy();
  std::vector<Diagnosis> parts = examine_tools();
  parts.insert(parts.end(), privacy.begin(), privacy.end());
  return parts;
}

}  // namespace stile::detail
