// The library's own kernels, compiled when first needed and kept loaded.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <type_traits>

#include "stile/module.hpp"

namespace stile::ops {

// Writing a kernel's source takes longer than launching it, so a warm call finds the kernel by a key.
struct KernelRecipe {
  std::string_view name;
  std::string key;  // with `name`, it fixes the source
  std::function<Source()> source;
};

template <class T>
void append_bytes(std::string& key, const T& value) {
  static_assert(std::has_unique_object_representations_v<T>, "padding would make equal values differ");
  key.append(reinterpret_cast<const char*>(&value), sizeof(T));
}

template <class... Ts>
std::string key_of(std::string words, const Ts&... values) {
  (append_bytes(words, values), ...);
  return words;
}

const Kernel& cached_kernel(Device device, const KernelRecipe& recipe);

// Whether a verified bundle has the kernel for this device. Loads nothing.
bool is_bundled(Device device, const KernelRecipe& recipe);

}  // namespace stile::ops
