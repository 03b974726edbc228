// The labels of all the memory that one cluster can reach.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "audit/track/host_shadow.hpp"
#include "audit/track/write_order.hpp"
#include "sim/access.hpp"
#include "sim/launch.hpp"

namespace stile::audit {

// `thread` counts through the cluster, and matters only for local memory. Bytes that are out of bounds are public.
class MemoryShadow {
 public:
  enum Use : std::uint8_t { was_read = 1, was_written = 2 };

  MemoryShadow(const sim::Launch& launch, HostShadow& host, std::span<const Label> parameters, WriteOrder& order);

  // False if every byte is public, and `labels` then means nothing.
  bool read(sim::Place place, unsigned thread, std::span<Label> labels);
  // The first secret label, or a public one.
  Label first_secret(sim::Place place, unsigned thread, std::size_t bytes);
  void write(sim::Place place, unsigned thread, std::span<const Label> labels);
  void fill(sim::Place place, unsigned thread, std::size_t bytes, Label label);

  // By offset, up to the last byte that has held a secret.
  std::span<const Label> shared(unsigned rank) const { return shared_[rank]; }
  // By slot of global memory.
  std::span<const std::uint8_t> uses() const { return uses_; }

  bool has_read_a_secret() const { return has_read_a_secret_; }

  // The most that `first_secret` and `fill` take.
  static constexpr std::size_t longest = 128;

 private:
  bool look_up(sim::Place place, unsigned thread, std::span<Label> labels);
  const std::byte* use_global(std::uint64_t address, std::size_t bytes, Use use);
  // For shared and local memory. It turns the address into an offset.
  std::vector<Label>* flat(sim::Place& place, unsigned thread);

  const sim::Launch& launch_;
  HostShadow& host_;
  WriteOrder& order_;
  std::span<const Label> parameters_;
  std::vector<std::vector<Label>> shared_, local_;
  std::vector<std::uint8_t> uses_;
  bool has_read_a_secret_ = false;
};

}  // namespace stile::audit
