// A label for each byte of the host's memory, which holds the simulator's global memory and the arrays lent to it.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "audit/track/paths.hpp"

namespace stile::audit {

using HostBytes = std::span<const std::byte>;

// Host threads may read and write it at once. A page whose bytes all have one label takes one word.
class HostShadow {
 public:
  HostShadow() = default;
  HostShadow(const HostShadow&) = delete;
  HostShadow& operator=(const HostShadow&) = delete;
  ~HostShadow();

  void read(const std::byte* at, std::span<Label> labels) const;
  void write(const std::byte* at, std::span<const Label> labels);
  void fill(HostBytes bytes, Label label);
  // Calls `visit` for each longest run of bytes with one label, in order.
  void for_each_run(HostBytes bytes, const std::function<void(HostBytes, Label)>& visit) const;

 private:
  static constexpr unsigned level_bits = 12;
  static constexpr std::size_t fan = 1 << level_bits;

  using Page = std::array<Label, fan>;
  // A Page's address, or else twice the one label of all its bytes, plus one. Zero stands for `untouched`.
  using Entry = std::atomic<std::uintptr_t>;
  using Leaf = std::array<Entry, fan>;
  using Branch = std::array<std::atomic<Leaf*>, fan>;

  std::uintptr_t entry_at(std::uintptr_t address) const;
  Entry& make_entry(std::uintptr_t address);
  Page& make_page(std::uintptr_t address);
  static Page* page_in(std::uintptr_t entry);

  std::array<std::atomic<Branch*>, fan> branches_{};
};

}  // namespace stile::audit
