#include "ops/registry.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <atomic>
#include <cctype>
#include <mutex>
#include <span>
#include <sstream>
#include <utility>

#include "stile/error.hpp"
#include "stile/explain.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

struct Shared {
  std::mutex mutex;
  std::shared_ptr<const ops::Registry> registry;
};

std::atomic<bool> any_registered = false;

// Never destroyed: a backend's functions may belong to an interpreter that has ended by then.
Shared& shared() {
  static auto& state = *new Shared;
  return state;
}

// `change` edits a copy of the list. The old one is let go after the lock, since that may run users' code.
template <class Change>
void update(const Change& change) {
  std::shared_ptr<const ops::Registry> old;
  const std::lock_guard lock(shared().mutex);
  old = shared().registry;
  auto next = std::make_shared<ops::Registry>(old ? *old : ops::Registry{{}, ops::built_in_backends()});
  change(*next);
  any_registered = !next->backends.empty();
  shared().registry = any_registered ? std::move(next) : nullptr;
}

void check(const UserBackend& backend) {
  const auto plain = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_' || letter == '-'; };
  if (backend.name.empty() || !std::ranges::all_of(backend.name, plain)) {
    fail<InvalidArgument>("register_backend: name is '{}'; use letters, digits, '_' and '-'", backend.name);
  }
  if (!backend.run) fail<InvalidArgument>("register_backend: '{}' has no run; pass a function", backend.name);
  const std::vector<std::string> known = op_names();
  if (backend.ops.empty()) {
    fail<InvalidArgument>("register_backend: '{}' has no ops; name some of {}", backend.name, fmt::join(known, ", "));
  }
  for (const std::string& op : backend.ops) {
    if (std::ranges::find(known, op) != known.end()) continue;
    fail<InvalidArgument>("register_backend: '{}' names the op '{}'; the ops are {}", backend.name, op,
                          fmt::join(known, ", "));
  }
}

}  // namespace

void register_backend(UserBackend backend) {
  check(backend);
  const auto added = std::make_shared<const UserBackend>(std::move(backend));
  update([&](ops::Registry& registry) {
    if (std::ranges::find(registry.order, added->name) != registry.order.end()) {
      fail<InvalidArgument>("register_backend: there is a backend '{}' already; choose another name{}", added->name,
                            registry.find(added->name) ? ", or unregister it first" : "");
    }
    registry.order.insert(registry.order.begin(), added->name);
    registry.backends.push_back(added);
  });
}

void unregister_backend(std::string_view name) {
  update([&](ops::Registry& registry) {
    if (!registry.find(name)) {
      fail<InvalidArgument>("unregister_backend: '{}' is not among the registered backends, [{}]", name,
                            fmt::join(std::span(registry.order).first(registry.backends.size()), ", "));
    }
    std::erase(registry.order, name);
    std::erase_if(registry.backends, [&](const auto& backend) { return backend->name == name; });
  });
}

std::vector<std::string> backend_names() {
  const auto registered = ops::registry();
  return registered ? registered->order : ops::built_in_backends();
}

namespace ops {

const std::vector<std::string>& built_in_backends() {
  static const std::vector<std::string> names{"hopper", "portable", "tile", "vendor"};
  return names;
}

std::vector<std::string> parse_backends(std::string list) {
  std::ranges::replace(list, ',', ' ');
  std::istringstream words(list);
  std::vector<std::string> names;
  for (std::string name; words >> name;) names.push_back(name);
  return names;
}

const UserBackend* Registry::find(std::string_view name) const {
  const auto found = std::ranges::find_if(backends, [&](const auto& backend) { return backend->name == name; });
  return found == backends.end() ? nullptr : found->get();
}

std::shared_ptr<const Registry> registry() {
  if (!any_registered) return nullptr;
  const std::lock_guard lock(shared().mutex);
  return shared().registry;
}

}  // namespace ops
}  // namespace stile
