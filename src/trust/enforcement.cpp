// The process's policy and the bundles that it has verified.
#include <atomic>
#include <mutex>
#include <unordered_map>

#include "runtime/trust.hpp"
#include "stile/error.hpp"
#include "support/environment.hpp"
#include "support/text.hpp"
#include "trust/bundle.hpp"
#include "trust/source_id.hpp"

namespace stile {
namespace {

using detail::BundledModule;

// With these, NVIDIA's driver writes the card's memory to a file, or loads a tracer into the process.
void refuse_driver_dumps(const Policy& policy) {
  for (const char* name : {"CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "CUDA_ENABLE_USER_TRIGGERED_COREDUMP",
                           "CUDA_DEVICE_WAITS_ON_EXCEPTION", "CUDA_INJECTION64_PATH"}) {
    if (const std::string value = environment_variable(name); value.empty() || value == "0") continue;
    fail<InvalidArgument>("{} turns on the driver's dumps or traces, which the production policy {} forbids; unset it",
                          name, policy.path);
  }
}

class Enforcement {
 public:
  explicit Enforcement(const std::string& path) {
    if (!path.empty()) use(Policy::load(path));
  }

  bool production() const { return production_.load(std::memory_order_acquire); }
  unsigned bundles() const { return bundles_; }

  std::optional<Policy> policy() const {
    const std::lock_guard lock(mutex_);
    return policy_;
  }

  void use(const Policy& policy) {
    const std::lock_guard lock(mutex_);
    if (production_ && policy != *policy_) {
      fail<InvalidArgument>("{}: the production policy {} is in force, and holds until the process ends", policy.path,
                            policy_->path);
    }
    // A kernel that is loaded may live on in a CUDA graph, where nothing can take it back.
    if (policy.production && !production_ && !first_unchecked_.empty()) {
      fail<InvalidArgument>("{}: {} was loaded before it; put a production policy to use before any kernel",
                            policy.path, first_unchecked_);
    }
    if (!production_) modules_.clear();
    policy_ = policy;
    production_ = policy.production;
    // All are verified before any is served.
    std::vector<trust::Bundle> bundles;
    bundles.reserve(policy.bundles.size());
    for (const std::string& folder : policy.bundles) bundles.push_back(verified(folder));
    if (policy.production) refuse_driver_dumps(policy);
    for (const trust::Bundle& bundle : bundles) serve(bundle);
  }

  BundleSummary load(const std::string& folder) {
    const std::lock_guard lock(mutex_);
    if (!policy_) fail<InvalidArgument>("{}: no policy says whom to trust; call use_policy first", folder);
    if (production_) refuse_driver_dumps(*policy_);
    const trust::Bundle bundle = verified(folder);
    serve(bundle);
    return bundle.summary();
  }

  std::shared_ptr<const BundledModule> find(const Source& source, std::string_view target) const {
    if (bundles_ == 0) return nullptr;
    const std::string key = detail::source_id(source).append(target);
    const std::lock_guard lock(mutex_);
    const auto found = modules_.find(key);
    return found == modules_.end() ? nullptr : found->second;
  }

  std::shared_ptr<const BundledModule> admit(const Source& source, std::string_view target) {
    {
      const std::lock_guard lock(mutex_);
      if (!production_ && first_unchecked_.empty()) first_unchecked_ = text("'{}'", source.name);
    }
    auto module = find(source, target);
    if (module || !production()) return module;
    fail<InvalidArgument>(
        "{} is in no verified bundle for {}, and the production policy {} allows no other kernel; record it with this "
        "version of Stile and make a new bundle",
        source.name, target, policy()->path);
  }

 private:
  trust::Bundle verified(const std::string& folder) const { return trust::Bundle::read_verified(folder, *policy_); }

  void serve(const trust::Bundle& bundle) {
    for (const trust::Manifest::Module& module : bundle.manifest.modules) {
      if (!trust::are_current(module.library_headers)) continue;
      const auto served = std::make_shared<const BundledModule>(
          BundledModule{bundle.files.at(module.ptx), {bundle.files.at(module.cubin), module.kernels, {}}});
      modules_.try_emplace(module.id + module.target, served);
      modules_.try_emplace(detail::source_id(detail::ptx_source(served->ptx, module.name)) + module.target, served);
    }
    ++bundles_;
  }

  mutable std::mutex mutex_;
  std::atomic<bool> production_ = false;
  std::atomic<unsigned> bundles_ = 0;
  std::optional<Policy> policy_;
  std::string first_unchecked_;  // the first module that was loaded outside production
  std::unordered_map<std::string, std::shared_ptr<const BundledModule>> modules_;
};

// STILE_POLICY is read once. If its policy or a bundle is refused, every call here throws, so nothing runs without it.
// Never destroyed: another thread may launch while the process exits.
Enforcement& enforcement() {
  static const std::string& path = *new std::string(environment_variable("STILE_POLICY"));
  static Enforcement& instance = *new Enforcement(path);
  return instance;
}

}  // namespace

void use_policy(const std::string& path) { enforcement().use(Policy::load(path)); }

std::optional<Policy> active_policy() { return enforcement().policy(); }

bool in_production() { return enforcement().production(); }

BundleSummary load_bundle(const std::string& folder) { return enforcement().load(folder); }

std::string diagnostic_variable(const char* name) { return in_production() ? "" : environment_variable(name); }

void detail::refuse_in_production(std::string_view action) {
  if (in_production()) fail<InvalidArgument>("the production policy {} forbids {}", active_policy()->path, action);
}

std::shared_ptr<const BundledModule> detail::find_bundled(const Source& source, std::string_view target) {
  return enforcement().find(source, target);
}

std::shared_ptr<const BundledModule> detail::admit(const Source& source, std::string_view target) {
  return enforcement().admit(source, target);
}

unsigned detail::bundles_loaded() { return enforcement().bundles(); }

}  // namespace stile
