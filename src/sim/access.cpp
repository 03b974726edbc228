#include "sim/access.hpp"

#include <algorithm>

#include "sim/cluster.hpp"
#include "support/text.hpp"

namespace stile::sim {
namespace {

using event::Space;
using FaultKind = event::Fault::Kind;

Place place_of_parameter(std::uint32_t address) {
  return {address >= kernel_parameter_base ? Space::parameter : Space::local, address};
}

Place place_in(const Warp& warp, Address::Space space, std::uint64_t address) {
  const auto narrow = static_cast<std::uint32_t>(address);
  switch (space) {
    case Address::Space::generic: return place_of_generic(address);
    case Address::Space::global: break;
    case Address::Space::shared:
      // Without ::cluster, an address with another block's rank is out of bounds.
      return {Space::shared, rank_of(narrow) == warp.block().rank ? narrow : narrow | std::uint64_t{1} << 32};
    case Address::Space::shared_cluster: return {Space::shared, narrow};
    case Address::Space::local: return {Space::local, narrow};
    case Address::Space::constant: return {Space::constant, narrow};
    case Address::Space::parameter: return place_of_parameter(narrow);
  }
  return {Space::global, address};
}

// Constants and kernel parameters are refused to writers before the pointer is used.
Region read_only(std::uint64_t address, const std::vector<std::byte>& bytes) {
  return {address, bytes.size(), const_cast<std::byte*>(bytes.data())};
}

// All that could be reached from a place. It is empty if there is nothing.
Region region_around(Warp& warp, unsigned lane, Place place) {
  const Launch& launch = warp.cluster().launch;
  switch (place.space) {
    case Space::global: return launch.memory.region_near(place.address);
    case Space::shared: {
      const unsigned rank = rank_of(place.address), begin = launch.executable.shared_begin;
      if (rank >= warp.cluster().blocks.size()) return {};
      return {event::shared_address(rank, begin), launch.shared_end() - begin,
              warp.cluster().blocks[rank].shared + begin};
    }
    case Space::constant: return read_only(0, launch.executable.module->constants);
    case Space::parameter: return read_only(kernel_parameter_base, launch.parameters);
    case Space::local: break;
  }
  if (warp.stacks.empty()) return {};
  return {0, warp.stacks[lane].local.size(), warp.stacks[lane].local.data()};
}

bool is_read_only(Space space) { return space == Space::constant || space == Space::parameter; }

[[noreturn]] void fault_out_of_bounds(Warp& warp, unsigned lane, Place place, std::uint64_t bytes, bool writes) {
  const Launch& launch = warp.cluster().launch;
  const Region region = region_around(warp, lane, place);
  const Allocation* buffer = launch.memory.allocation_near(place.address);
  std::string why;
  if (writes && is_read_only(place.space)) {
    why = "which is read-only";
  } else if (place.space == Space::global) {
    why = buffer != nullptr ? text("outside the {} bytes of {}", region.bytes, buffer->name) : "which is in no buffer";
  } else if (place.space == Space::shared && region.host == nullptr) {
    why = text("in shared memory at {:#x}, which this instruction cannot reach",
               static_cast<std::uint32_t>(place.address));
  } else {
    constexpr std::string_view owners[] = {"", "the block's shared", "the thread's local", "constant", "parameter"};
    why = text("outside the {} bytes of {} memory", region.bytes, owners[static_cast<std::size_t>(place.space)]);
  }
  warp.fault(FaultKind::out_of_bounds, lane,
             text("it {} {} bytes at {}, {}", writes ? "writes" : "reads", bytes,
                  launch.describe(place.space, place.address), why));
}

[[noreturn]] void fault_misaligned(const Warp& warp, unsigned lane, Place place, unsigned alignment) {
  const Launch& launch = warp.cluster().launch;
  const bool starts_askew =
      place.space == Space::global && launch.memory.region_near(place.address).address % alignment != 0;
  warp.fault(FaultKind::misaligned, lane,
             text("{} is not aligned to {} bytes{}", launch.describe(place.space, place.address), alignment,
                  starts_askew ? ", and nor is the host array's start: pass a Buffer, which is aligned to 256" : ""));
}

void check_alignment(const Warp& warp, unsigned lane, Place place, unsigned alignment) {
  if ((place.address & (alignment - 1)) != 0) fault_misaligned(warp, lane, place, alignment);
}

}  // namespace

Place place_of_generic(std::uint64_t generic) {
  const auto offset = static_cast<std::uint32_t>(generic);
  switch (window_of(generic)) {
    case Window::shared: return {Space::shared, offset};
    case Window::local: return {Space::local, offset};
    case Window::constant: return {Space::constant, offset};
    case Window::parameter: return place_of_parameter(offset);
    default: return {Space::global, generic};
  }
}

std::uint64_t generic_address(Place place) {
  constexpr Window windows[] = {Window::shared, Window::local, Window::constant, Window::parameter};
  if (place.space == Space::global) return place.address;
  return generic_address(windows[static_cast<std::size_t>(place.space) - 1], place.address);
}

std::string describe_generic(const Launch& launch, std::uint64_t generic) {
  const Place place = place_of_generic(generic);
  return launch.describe(place.space, place.address);
}

Place resolve(const Warp& warp, const Address& address, unsigned lane) {
  return place_in(warp, address.space, warp.read<std::uint64_t>(address.base, lane) + address.offset);
}

std::uint64_t resolve_in(Space space, const Warp& warp, const Address& address, unsigned lane, unsigned alignment) {
  const Place place = resolve(warp, address, lane);
  if (place.space != space) {
    warp.fault(FaultKind::out_of_bounds, lane,
               text("{} is not in {} memory", warp.cluster().launch.describe(place.space, place.address),
                    space == Space::global ? "global" : "shared"));
  }
  check_alignment(warp, lane, place, alignment);
  return place.address;
}

std::byte* host_bytes(Warp& warp, unsigned lane, Place place, std::uint64_t bytes, bool writes) {
  std::byte* host = region_around(warp, lane, place).find(place.address, bytes);
  if (host == nullptr || (writes && is_read_only(place.space))) fault_out_of_bounds(warp, lane, place, bytes, writes);
  return host;
}

Located::Located(Warp& warp, const Access& access, Mask lanes) {
  if (lanes == 0 || locate_in_one_region(warp, access, lanes)) return;
  for (const unsigned lane : LanesOf{lanes}) locate(warp, access, lane, resolve(warp, access.address, lane));
}

Located::Located(Warp& warp, const Access& access, const PerLane<std::uint64_t>& addresses) {
  for (unsigned lane = 0; lane < warp_size; ++lane) {
    locate(warp, access, lane, place_in(warp, access.address.space, addresses[lane]));
  }
}

void Located::locate(Warp& warp, const Access& access, unsigned lane, Place place) {
  check_alignment(warp, lane, place, access.bytes);
  address[lane] = place.address;
  host[lane] = host_bytes(warp, lane, place, access.bytes, access.kind != event::Access::Kind::load);
  lanes_[static_cast<std::size_t>(place.space)] |= Mask{1} << lane;
}

// The usual case, in which every lane is inside the first lane's region. False leaves it to the general one.
bool Located::locate_in_one_region(Warp& warp, const Access& access, Mask lanes) {
  const unsigned first = first_lane(lanes);
  const Place place = resolve(warp, access.address, first);
  const Region region = region_around(warp, first, place);
  const bool refused = is_read_only(place.space) && access.kind != event::Access::Kind::load;
  if (place.space == Space::local || refused || region.bytes < access.bytes) return false;

  // All lanes must share the upper half of the base. The rest is then 32-bit arithmetic, which vectorises.
  const PerLane<std::uint32_t>&low = warp.row(access.address.base.low), &high = warp.row(access.address.base.high);
  const std::uint64_t room_before = place.address - region.address;
  if (room_before > region.bytes - access.bytes) return false;
  const std::uint32_t first_low = low[first], first_high = high[first];
  const std::uint32_t least = first_low - std::min<std::uint64_t>(first_low, room_before);
  const std::uint32_t span =
      std::min<std::uint64_t>(first_low + (region.bytes - access.bytes - room_before), UINT32_MAX) - least;
  const std::uint32_t misalignment = access.bytes - 1;
  PerLane<std::uint32_t> offsets;
  std::uint32_t wrong = place.address & misalignment;
  for (unsigned lane = 0; lane < warp_size; ++lane) {
    const std::uint32_t takes_part = (lanes & lane_bits[lane]) != 0 ? ~0u : 0u;
    offsets[lane] = (low[lane] - least) & takes_part;
    wrong |= ((high[lane] ^ first_high) | ((low[lane] ^ first_low) & misalignment)) & takes_part;
    wrong |= offsets[lane] > span ? ~0u : 0u;
  }
  if (wrong != 0) return false;

  const std::uint64_t start = place.address - (first_low - least);
  std::byte* const start_on_host = region.host + (start - region.address);
  for (unsigned lane = 0; lane < warp_size; ++lane) {
    address[lane] = start + offsets[lane];
    host[lane] = start_on_host + offsets[lane];
  }
  lanes_[static_cast<std::size_t>(place.space)] = lanes;
  return true;
}

void Located::report(Warp& warp, const Access& access, const std::byte* stored) const {
  if (access.kind == event::Access::Kind::store) {
    ++warp.cluster().effects;
    warp.cluster().global_bytes_written += std::popcount(lanes_in(Space::global)) * access.bytes;
  }
  if (warp.observer() == nullptr) return;
  for (std::size_t space = 0; space < lanes_.size(); ++space) {
    if (lanes_[space] == 0) continue;
    warp.observer()->access({.by = warp.lanes(lanes_[space]),
                             .kind = access.kind,
                             .space = static_cast<Space>(space),
                             .order = access.order,
                             .scope = access.scope,
                             .matrix = access.matrix,
                             .bytes = access.bytes,
                             .address = address.data(),
                             .stored = stored});
  }
}

void Located::poll(Warp& warp) const {
  for (const Space space : {Space::global, Space::shared}) {
    if (lanes_in(space) == 0) continue;
    return warp.spin.poll(warp.instruction, Wait::memory,
                          generic_address({space, address[first_lane(lanes_in(space))]}));
  }
}

}  // namespace stile::sim
