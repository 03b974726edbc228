#include "ops/kernel_cache.hpp"

#include <cstdint>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "runtime/trust.hpp"

namespace stile::ops {
namespace {

// Each slot has its own lock, so that compiling one kernel holds up only the threads that want it.
struct Slot {
  std::mutex mutex;
  std::optional<Kernel> kernel;
  bool bundled = false;
  unsigned bundles_searched = 0;
};

Slot& slot_for(Device device, const KernelRecipe& recipe) {
  static std::mutex mutex;
  // Never destroyed: a captured graph or another thread may still use a kernel while the process exits.
  static auto& slots = *new std::unordered_map<std::string, Slot>;

  thread_local std::string key;  // reused, so that a warm call allocates nothing here
  key.assign(recipe.name).append(1, ' ').append(recipe.key);
  append_bytes(key, reinterpret_cast<std::uintptr_t>(&device.impl()));
  const std::lock_guard lock(mutex);
  return slots[key];
}

}  // namespace

const Kernel& cached_kernel(Device device, const KernelRecipe& recipe) {
  Slot& slot = slot_for(device, recipe);
  const std::lock_guard lock(slot.mutex);
  if (!slot.kernel) slot.kernel = Module::compile(device, recipe.source()).kernel(recipe.name);
  return *slot.kernel;
}

bool is_bundled(Device device, const KernelRecipe& recipe) {
  Slot& slot = slot_for(device, recipe);
  const std::lock_guard lock(slot.mutex);
  if (const unsigned bundles = detail::bundles_loaded(); slot.bundles_searched != bundles) {
    slot.bundled = detail::find_bundled(recipe.source(), target_of(device)) != nullptr;
    slot.bundles_searched = bundles;
  }
  return slot.bundled;
}

}  // namespace stile::ops
