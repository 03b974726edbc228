#include "sim/check/footprint.hpp"

#include <algorithm>
#include <cstring>

namespace stile::sim::check {
namespace {

constexpr std::uint64_t scatter = 0x9E3779B97F4A7C15;  // 2^64 over the golden ratio

// The bytes of a lane's access whose earlier contents matter.
ByteMask bytes_needed(const event::Access& access, const InstructionFacts& facts) {
  using Kind = event::Access::Kind;
  if (access.kind == Kind::store) return 0;
  if (access.kind != Kind::load && !facts.initializes) return byte_run(0, access.bytes);
  if (access.kind == Kind::reduction) return 0;
  const unsigned element_bytes = access.bytes / facts.results;
  ByteMask needed = byte_run(0, access.bytes);
  for (const unsigned element : LanesOf{facts.unused_results})
    needed &= ~byte_run(element * element_bytes, element_bytes);
  return needed;
}

// Adds a lane to a touch of the same sector, if it names the same bytes or continues a run of one element a lane.
bool absorb_lane(Visit& visit, const event::Access& access, unsigned lane, unsigned offset) {
  Touch& touch = visit.touch;
  const ByteMask bytes = byte_run(offset, access.bytes);
  if (touch.lane_shift == Touch::together && touch.bytes == bytes) {
    return access.kind != event::Access::Kind::store ||
           (access.stored &&
            std::memcmp(&visit.values[offset], access.stored + lane * access.bytes, access.bytes) == 0);
  }
  const unsigned shift = std::countr_zero(access.bytes), base = (lane - (offset >> shift)) % warp_size;
  if (touch.lane_shift != Touch::together) return touch.lane_base == base;
  if (touch.lanes != 1U << (base + (first_lane(touch.bytes) >> shift)) % warp_size) return false;
  touch.lane_shift = shift;
  touch.lane_base = base;
  return true;
}

// Copies from one source to one place write the same values, so a word's distance from its source stands for its value.
void store_source(SectorValues& values, unsigned offset, unsigned bytes, std::uint64_t distance) {
  const auto word = static_cast<std::uint32_t>(distance * scatter >> 32);
  for (unsigned at = offset & ~3U; at < offset + bytes; at += sizeof word) std::memcpy(&values[at], &word, sizeof word);
}

}  // namespace

template <class Body>
void Footprints::for_each_share(const event::Lanes& by, Visit& visit, const Body& body) {
  context_.ordering.knowledge(by.warp).for_each(by.mask, [&](Mask lanes, const Knowledge& knowledge) {
    const Knowledge* const known = &knowledge;
    visit.knowledge = {&known, 1};
    body(lanes);
    flush(visit);
  });
}

std::uint64_t Footprints::moment_of(const event::Lanes& by) const {
  return ((context_.cluster * scatter + by.warp) * scatter + context_.ordering.now(by.warp)) * scatter;
}

void Footprints::flush(Visit& visit) {
  if (visit.touch.bytes == 0) return;
  memory_.enter(visit);
  visit.touch.bytes = visit.needed = 0;
}

void Footprints::extend(Visit& visit, event::Range range, bool needs_contents, std::uint64_t source) {
  const std::uint64_t distance = source == event::Piece::no_source ? 0 : source - range.address;
  for (std::uint64_t at = range.address, end = at + range.bytes; at < end;) {
    if (at / sector_bytes != visit.sector) flush(visit);
    visit.sector = at / sector_bytes;
    const unsigned offset = at % sector_bytes, count = std::min<std::uint64_t>(sector_bytes - offset, end - at);
    visit.touch.bytes |= byte_run(offset, count);
    if (needs_contents) visit.needed |= byte_run(offset, count);
    if (visit.touch.overwrites()) store_source(visit.values, offset, count, distance);
    at += count;
  }
}

void Footprints::access(const event::Access& access, const InstructionFacts& facts, std::uint32_t serial) {
  using Kind = event::Access::Kind;
  Visit visit{.space = access.space, .touch = context_.touch_of(access, facts.site), .swaps = facts.swaps};
  visit.touch.serial = serial;
  visit.touch.informed = (access.kind == Kind::load || access.kind == Kind::atomic) && facts.has_used_result();
  visit.touch.volatile_data =
      facts.is_volatile && access.space == event::Space::shared && (access.kind == Kind::store || facts.reads_data);
  const ByteMask needed = bytes_needed(access, facts), whole = byte_run(0, access.bytes);
  for_each_share(access.by, visit, [&](Mask lanes) {
    const bool is_run = lanes == all_lanes && access.bytes < sector_bytes && needed == (needed ? whole : 0) &&
                        (access.stored || !visit.touch.overwrites()) && is_run_of_warp(access);
    is_run ? access_run(access, needed != 0, visit) : access_lanes(access, lanes, needed, visit);
  });
}

// The usual access, which is cut up by sectors and not by lanes.
void Footprints::access_run(const event::Access& access, bool needs_contents, Visit& visit) {
  Touch& touch = visit.touch;
  const unsigned shift = std::countr_zero(access.bytes);
  for (unsigned lane = 0; lane < warp_size; flush(visit)) {
    const unsigned offset = access.address[lane] % sector_bytes;
    const unsigned count = std::min((sector_bytes - offset) >> shift, warp_size - lane);
    visit.sector = access.address[lane] / sector_bytes;
    touch.lanes = byte_run(lane, count);
    touch.bytes = byte_run(offset, count << shift);
    touch.lane_shift = count > 1 ? shift : Touch::together;
    touch.lane_base = count > 1 ? (lane - (offset >> shift)) % warp_size : 0;
    visit.needed = needs_contents ? touch.bytes : 0;
    if (access.stored) std::memcpy(&visit.values[offset], access.stored + (lane << shift), count << shift);
    lane += count;
  }
}

void Footprints::access_lanes(const event::Access& access, Mask lanes, ByteMask needed_of_lane, Visit& visit) {
  Touch& touch = visit.touch;
  for (const unsigned lane : LanesOf{lanes}) {
    const std::uint64_t sector = access.address[lane] / sector_bytes;
    const unsigned offset = access.address[lane] % sector_bytes;
    if (touch.bytes == 0 || sector != visit.sector || !absorb_lane(visit, access, lane, offset)) {
      flush(visit);
      visit.sector = sector;
      touch.lanes = 0;
      touch.lane_shift = Touch::together;
      touch.lane_base = 0;
    }
    touch.lanes |= 1U << lane;
    touch.bytes |= byte_run(offset, access.bytes);
    visit.needed |= needed_of_lane << offset;
    if (access.stored) {
      std::memcpy(&visit.values[offset], access.stored + lane * access.bytes, access.bytes);
    } else if (touch.overwrites()) {
      store_source(visit.values, offset, access.bytes, unique_source(access.by));
    }
  }
}

void Footprints::copy(const event::Copy& copy, SiteId site) {
  if (copy.mbarrier != event::Copy::no_mbarrier) {
    use_mbarrier(copy.by, copy.mbarrier, context_.touch_of(copy, site, Operation::mbarrier_use));
  }
  copy_side(copy, site, Operation::read);
  copy_side(copy, site, copy.reduces ? Operation::update : Operation::write);
}

void Footprints::copy_side(const event::Copy& copy, SiteId site, Operation operation) {
  const bool is_source = operation == Operation::read;
  Visit visit{.space = is_source ? copy.from : copy.to, .touch = context_.touch_of(copy, site, operation)};
  // Shared memory is known to hold the same only for the lanes of one warp at one time. CUTLASS has all 32 store a
  // tile.
  const std::uint64_t moment = copy.from == event::Space::global ? 0 : moment_of(copy.by);
  for_each_share(copy.by, visit, [&](Mask lanes) {
    for (const event::Piece& piece : copy.pieces) {
      if (!(lanes >> piece.lane & 1) || (is_source && piece.from == event::Piece::no_source)) continue;
      if (visit.touch.lanes != 1U << piece.lane) flush(visit);
      visit.touch.lanes = 1U << piece.lane;
      const std::uint64_t source =
          copy.kind == event::Copy::Kind::st_async ? unique_source(copy.by) : piece.from + moment;
      extend(visit, {is_source ? piece.from : piece.to, piece.bytes}, operation != Operation::write, source);
    }
  });
}

void Footprints::wgmma(const event::Wgmma& wgmma, SiteId site) {
  std::array<const Knowledge*, warps_per_warpgroup> knowledge{};
  for (unsigned member = 0; member < warps_per_warpgroup; ++member) {
    context_.ordering.knowledge(wgmma.by.warp + member).for_each(1, [&](Mask, const Knowledge& known) {
      knowledge[member] = &known;
    });
  }
  Visit visit{.touch = context_.touch_of(wgmma, site), .knowledge = knowledge};
  for (const event::Range& range : wgmma.b) extend(visit, range, true);
  flush(visit);

  for (unsigned member = 0; member < warps_per_warpgroup; ++member) {
    // Kernels for a small M fill only the first warps' rows of A, and throw away what the others compute.
    const std::span<const event::Range> rows = wgmma.a[member];
    const bool in_use = member == 0 || std::any_of(rows.begin(), rows.end(), [&](const event::Range& range) {
                          return memory_.is_written(range.address);
                        });
    visit.knowledge = {&knowledge[member], 1};
    for (const event::Range& range : rows) extend(visit, range, in_use);
    flush(visit);
  }
}

void Footprints::mbarrier(const event::Mbarrier& operation, SiteId site) {
  use_mbarrier(operation.by, operation.address, context_.touch_of(operation, site));
}

void Footprints::use_mbarrier(const event::Lanes& by, std::uint64_t address, const Touch& touch) {
  Visit visit{.touch = touch};
  for_each_share(by, visit, [&](Mask lanes) {
    visit.touch.lanes = lanes;
    // Threads that initialise an mbarrier at the same site are taken to agree on its count.
    extend(visit, {address, event::Mbarrier::bytes}, touch.operation == Operation::mbarrier_use, touch.site);
  });
}

}  // namespace stile::sim::check
