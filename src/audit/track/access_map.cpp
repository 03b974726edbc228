#include "audit/track/access_map.hpp"

#include <algorithm>
#include <bit>

#include "sim/access.hpp"

namespace stile::audit {
namespace {

using sim::event::Space;

constexpr unsigned most_rows = 64;

}  // namespace

void AccessGrid::add(unsigned thread, std::uint64_t offset, std::uint64_t bytes, std::uint8_t marks) {
  const std::uint64_t end = offset + bytes - 1, low = std::min(first, offset), high = std::max(last, end);
  unsigned shift = cell_shift;
  while ((high >> shift) - (low >> shift) >= columns) ++shift;
  if (shift != cell_shift) {
    AccessGrid coarser{memory, threads, threads_per_row, shift};
    coarser.overlay(*this, 0);
    *this = std::move(coarser);
  }
  cells.resize(std::size_t{rows()} * columns);
  first = low;
  last = high;
  for (std::uint64_t column = offset >> shift; column <= end >> shift; ++column) {
    cells[std::size_t{thread / threads_per_row} * columns + column % columns] |= marks;
  }
}

void AccessGrid::overlay(const AccessGrid& other, unsigned mark_shift) {
  if (other.cells.empty()) return;
  const unsigned shift = other.cell_shift;
  for (std::uint64_t column = other.first >> shift; column <= other.last >> shift; ++column) {
    const std::uint64_t begin = std::max(column << shift, other.first),
                        end = std::min((column + 1) << shift, other.last + 1);
    for (unsigned row = 0; row < other.rows(); ++row) {
      if (const std::uint8_t marks = other.at(row, column))
        add(row * threads_per_row, begin, end - begin, marks << mark_shift);
    }
  }
}

void AccessMap::add(unsigned warp, unsigned lane, Space space, sim::event::Range range, std::uint8_t marks) {
  const bool is_global = space == Space::global;
  if (warp / launch_.warps_per_block != rank_ || range.bytes == 0) return;
  if (!is_global && (space != Space::shared || sim::rank_of(range.address) != rank_)) return;

  AccessGrid& grid = grids[is_global ? range.address >> sim::slot_shift : 0];
  if (grid.threads == 0) {
    grid.memory = is_global ? launch_.memory.allocation_near(range.address)->name : "shared memory";
    grid.threads = volume(launch_.config().block);
    grid.threads_per_row = std::bit_ceil((grid.threads + most_rows - 1) / most_rows);
  }
  const std::uint64_t start = is_global ? launch_.memory.region_near(range.address).address
                                        : sim::event::shared_address(rank_, launch_.executable.shared_begin);
  // A wgmma may read the reserved bytes before the block's own.
  if (range.address < start) return;
  grid.add(warp % launch_.warps_per_block * sim::warp_size + lane, range.address - start, range.bytes, marks);
}

std::vector<AccessGrid> AccessMap::take_grids() && {
  std::vector<AccessGrid> all;
  all.reserve(grids.size());
  for (auto& [slot, grid] : grids) all.push_back(std::move(grid));
  std::stable_sort(all.begin() + static_cast<std::ptrdiff_t>(grids.count(0)), all.end(),
                   [](const AccessGrid& a, const AccessGrid& b) { return a.memory < b.memory; });
  return all;
}

void AccessMap::add(const sim::event::Access& access) {
  const auto mark = access.kind == sim::event::Access::Kind::load ? AccessGrid::read : AccessGrid::write;
  for (const unsigned lane : sim::LanesOf{access.by.mask}) {
    add(access.by.warp, lane, access.space, {access.address[lane], access.bytes}, mark);
  }
}

void AccessMap::add(const sim::event::Copy& copy) {
  for (const sim::event::Piece& piece : copy.pieces) {
    if (piece.from != sim::event::Piece::no_source) {
      add(copy.by.warp, piece.lane, copy.from, {piece.from, piece.bytes}, AccessGrid::read);
    }
    add(copy.by.warp, piece.lane, copy.to, {piece.to, piece.bytes}, AccessGrid::write);
  }
}

// Each warp's first thread stands for its rows of A, and the warpgroup's for B.
void AccessMap::add(const sim::event::Wgmma& wgmma) {
  for (unsigned member = 0; member < sim::warps_per_warpgroup; ++member) {
    for (const sim::event::Range range : wgmma.a[member])
      add(wgmma.by.warp + member, 0, Space::shared, range, AccessGrid::read);
  }
  for (const sim::event::Range range : wgmma.b) add(wgmma.by.warp, 0, Space::shared, range, AccessGrid::read);
}

}  // namespace stile::audit
