#include "audit/track/memory_shadow.hpp"

#include <algorithm>
#include <array>

namespace stile::audit {
namespace {

using sim::event::Space;

bool any_secret(std::span<const Label> labels) {
  Label all = untouched;
  for (const Label label : labels) all |= label;
  return is_secret(all);
}

bool read_flat(std::span<const Label> memory, std::uint64_t offset, std::span<Label> labels) {
  if (offset >= memory.size()) return false;
  const std::size_t held = std::min<std::size_t>(labels.size(), memory.size() - offset);
  if (!any_secret(memory.subspan(offset, held))) return false;
  std::fill(std::copy_n(&memory[offset], held, labels.begin()), labels.end(), untouched);
  return true;
}

}  // namespace

MemoryShadow::MemoryShadow(const sim::Launch& launch, HostShadow& host, std::span<const Label> parameters,
                           WriteOrder& order)
    : launch_(launch),
      host_(host),
      order_(order),
      parameters_(parameters),
      shared_(volume(launch.config().cluster)),
      uses_(launch.memory.regions().size()) {
  if (launch.executable.uses_stack) local_.resize(shared_.size() * launch.warps_per_block * sim::warp_size);
}

const std::byte* MemoryShadow::use_global(std::uint64_t address, std::size_t bytes, Use use) {
  const std::byte* host = launch_.memory.region_near(address).find(address, bytes);
  if (host != nullptr) uses_[address >> sim::slot_shift] |= use;
  return host;
}

std::vector<Label>* MemoryShadow::flat(sim::Place& place, unsigned thread) {
  if (place.space == Space::local) return thread < local_.size() ? &local_[thread] : nullptr;
  const unsigned rank = sim::rank_of(place.address);
  place.address = sim::offset_of(place.address);
  return place.space == Space::shared && rank < shared_.size() ? &shared_[rank] : nullptr;
}

bool MemoryShadow::read(sim::Place place, unsigned thread, std::span<Label> labels) {
  const bool found = look_up(place, thread, labels);
  has_read_a_secret_ = has_read_a_secret_ || found;
  return found;
}

bool MemoryShadow::look_up(sim::Place place, unsigned thread, std::span<Label> labels) {
  if (place.space == Space::global) {
    const std::byte* host = use_global(place.address, labels.size(), was_read);
    if (host != nullptr) host_.read(host, labels);
    return host != nullptr && any_secret(labels);
  }
  if (place.space == Space::parameter)
    return read_flat(parameters_, place.address - sim::kernel_parameter_base, labels);
  const std::vector<Label>* memory = flat(place, thread);
  return memory != nullptr && read_flat(*memory, place.address, labels);
}

Label MemoryShadow::first_secret(sim::Place place, unsigned thread, std::size_t bytes) {
  std::array<Label, longest> labels;
  return read(place, thread, std::span(labels).first(bytes)) ? *std::find_if(labels.begin(), labels.end(), is_secret)
                                                             : untouched;
}

void MemoryShadow::write(sim::Place place, unsigned thread, std::span<const Label> labels) {
  if (place.space == Space::global) {
    if (const std::byte* host = use_global(place.address, labels.size(), was_written)) host_.write(host, labels);
    return;
  }
  const std::uint64_t address = place.address;
  std::vector<Label>* memory = flat(place, thread);
  if (memory == nullptr) return;
  if (place.address + labels.size() > memory->size() && any_secret(labels)) {
    memory->resize(place.address + labels.size());
  }
  if (place.address >= memory->size()) return;
  const std::span held(&(*memory)[place.address], std::min<std::size_t>(labels.size(), memory->size() - place.address));
  if (place.space == Space::shared) return order_.overwrite(address, held, labels);
  std::copy_n(labels.begin(), held.size(), held.begin());
}

void MemoryShadow::fill(sim::Place place, unsigned thread, std::size_t bytes, Label label) {
  std::array<Label, longest> labels;
  std::fill_n(labels.begin(), bytes, label);
  write(place, thread, std::span(labels).first(bytes));
}

}  // namespace stile::audit
