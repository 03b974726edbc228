// Counts what a pattern of accesses costs, by going through it warp by warp.
#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <utility>
#include <vector>

#include "layout/value.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

constexpr int warp_threads = 32;
constexpr int bank_count = 32;
constexpr int bank_bytes = 4;
constexpr int wavefront_bytes = bank_count * bank_bytes;
constexpr int sector_bytes = 32;

int log2_of(Index power_of_two) { return std::countr_zero(static_cast<unsigned long long>(power_of_two)); }

// The offset of each thread's each value, before the swizzle.
class Offsets {
 public:
  Offsets(const ThreadValueLayout& tile, const SwizzledLayout& memory, Index memory_rows)
      : threads(tile.threads()), values(tile.values()) {
    for (Index i = 0; i < threads * values; ++i) {
      const Index index = tile.layout(i);
      offsets_.push_back(
          detail::plus(memory.offset, memory.layout(index % tile.rows + index / tile.rows * memory_rows)));
    }
    const auto [lowest, highest] = std::minmax_element(offsets_.begin(), offsets_.end());
    largest = *highest;
    if (*lowest < 0 || largest >> 56 != 0 || memory.swizzle.target_mask() >> 56 != 0) {
      fail<InvalidArgument>("the memory layout {} gives offsets outside 0 to 2^56", to_string(memory));
    }
  }

  Index at(Index thread, Index value) const { return offsets_[value * threads + thread]; }

  Index threads;
  Index values;
  Index largest = 0;

 private:
  std::vector<Index> offsets_;
};

// The threads access `width` values at a time, through a swizzle.
struct Pattern {
  const Offsets& offsets;
  Swizzle swizzle;
  int element_bytes;
  int width;

  int vector_bytes() const { return width * element_bytes; }

  bool vectors_are_contiguous_and_aligned() const {
    if (offsets.values % width != 0) return false;
    for (Index value = 0; value < offsets.values; ++value) {
      for (Index thread = 0; thread < offsets.threads; ++thread) {
        const Index start = swizzle(offsets.at(thread, value - value % width));
        if (start % width != 0 || swizzle(offsets.at(thread, value)) != start + value % width) return false;
      }
    }
    return true;
  }

  // Calls visit with the sorted, distinct byte addresses of each access by each `lanes` neighbouring threads, until it
  // returns false.
  template <class Visit>
  void for_each_group(int lanes, Visit visit) const {
    std::vector<Index> addresses;
    for (Index value = 0; value < offsets.values; value += width) {
      for (Index first = 0; first < offsets.threads; first += lanes) {
        addresses.clear();
        for (Index thread = first; thread < std::min(first + lanes, offsets.threads); ++thread) {
          addresses.push_back(swizzle(offsets.at(thread, value)) * element_bytes);
        }
        std::sort(addresses.begin(), addresses.end());
        addresses.erase(std::unique(addresses.begin(), addresses.end()), addresses.end());
        if (!visit(addresses)) return;
      }
    }
  }
};

struct BankCounts {
  Index phases = 0;
  Index conflicts = 0;  // wavefronts beyond one for each phase
  int worst = 0;
};

// A request is served in phases of at most 128 bytes. A phase takes as many wavefronts as the most distinct words
// that it wants from one bank. Vectors are aligned, so those that meet in any bank meet in their first.
BankCounts count_banks(const Pattern& pattern, Index give_up_at = std::numeric_limits<Index>::max()) {
  BankCounts counts;
  pattern.for_each_group(std::min(warp_threads, wavefront_bytes / pattern.vector_bytes()), [&](const auto& addresses) {
    std::array<int, bank_count> words = {};
    Index previous = -1;
    for (const Index address : addresses) {
      const Index word = address / bank_bytes;
      if (word != std::exchange(previous, word)) ++words[word % bank_count];
    }
    const int wavefronts = *std::max_element(words.begin(), words.end());
    counts = {counts.phases + 1, counts.conflicts + wavefronts - 1, std::max(counts.worst, wavefronts)};
    return counts.conflicts < give_up_at;
  });
  return counts;
}

void count_sectors(const Pattern& pattern, AccessAnalysis& analysis) {
  pattern.for_each_group(warp_threads, [&](const auto& addresses) {
    ++analysis.requests;
    analysis.ideal_sectors += detail::divide_up(std::ssize(addresses) * pattern.vector_bytes(), sector_bytes);
    Index previous = -1;
    for (const Index address : addresses) {
      if (address / sector_bytes != std::exchange(previous, address / sector_bytes)) ++analysis.sectors;
    }
    return true;
  });
}

// Those that keep vectors whole and change only the bank, best liked first: none, then the three that TMA and wgmma
// can also use, then the rest by their number of bits.
std::vector<Swizzle> candidate_swizzles(const Pattern& pattern) {
  const int element_bits = log2_of(pattern.element_bytes);
  const int lowest = log2_of(std::max(pattern.vector_bytes(), bank_bytes)) - element_bits;
  const int past_banks = log2_of(wavefront_bytes) - element_bits;
  std::vector<Swizzle> candidates = {{}};
  for (int bits = 1; bits <= 3; ++bits) candidates.push_back({bits, 4 - element_bits, 3});
  for (int bits = 1; lowest + bits <= past_banks; ++bits) {
    for (int base = lowest; base + bits <= past_banks; ++base) {
      for (int shift = bits; pattern.offsets.largest >> (base + shift) != 0; ++shift)
        candidates.push_back({bits, base, shift});
    }
  }
  return candidates;
}

void suggest_swizzle(Pattern pattern, Index conflicts, AccessAnalysis& analysis) {
  pattern.swizzle = {};
  if (conflicts == 0 || !pattern.vectors_are_contiguous_and_aligned()) return;
  for (const Swizzle& candidate : candidate_swizzles(pattern)) {
    pattern.swizzle = candidate;
    const Index left = count_banks(pattern, conflicts).conflicts;
    if (left >= conflicts) continue;
    conflicts = left;
    analysis.swizzle = candidate;
    analysis.wavefronts_with_swizzle = analysis.ideal_wavefronts + left;
    if (left == 0) return;
  }
}

Offsets offsets_of(const LayoutValue& threads, const SwizzledLayout& memory) {
  const std::optional<Layout> indices = layout::view_as<Layout>(threads);
  if (!indices) {
    fail<InvalidArgument>("{} is not one thread-value layout; pick a part, as in mma.m16n8k16.a", to_string(threads));
  }
  if (indices->size() > max_analyzed_accesses) {
    fail<InvalidArgument>("{} makes {} accesses, and the limit is {}; analyze one tile", to_string(threads),
                          indices->size(), max_analyzed_accesses);
  }
  const auto* tile = std::get_if<ThreadValueLayout>(&threads);
  if (tile == nullptr) {
    const Layout pairs = indices->rank() == 1 ? make_layout(*indices, Layout(1, 0)) : *indices;
    return {make_thread_value(pairs, memory.size(), 1), memory, memory.size()};
  }
  const Index rows = memory.rank() > 1 ? memory.layout.mode(0).size() : tile->rows;
  if (rows < tile->rows || memory.size() < detail::times(rows, tile->columns)) {
    fail<InvalidArgument>("the memory layout {} does not cover the threads' tile of {} x {}", to_string(memory),
                          tile->rows, tile->columns);
  }
  return {make_thread_value(tile->layout, tile->rows, tile->columns), memory, rows};
}

std::string counted(Index count, const char* noun) { return text("{} {}{}", count, noun, count == 1 ? "" : "s"); }

}  // namespace

AccessAnalysis analyze_access(const LayoutValue& threads, const LayoutValue& memory, DType dtype,
                              Index max_vector_bytes) {
  const std::optional<SwizzledLayout> stored = layout::view_as<SwizzledLayout>(memory);
  if (!stored) fail<InvalidArgument>("the memory layout must be a layout, not {}", to_string(memory));
  const int element_bytes = size_of(dtype);
  if (max_vector_bytes < element_bytes || max_vector_bytes > 16 || (max_vector_bytes & (max_vector_bytes - 1)) != 0) {
    fail<InvalidArgument>("the widest vector is {} bytes; it must be a power of two from {} to 16", max_vector_bytes,
                          element_bytes);
  }
  const Offsets offsets = offsets_of(threads, *stored);
  Pattern pattern = {offsets, stored->swizzle, element_bytes, static_cast<int>(max_vector_bytes) / element_bytes};
  while (!pattern.vectors_are_contiguous_and_aligned()) pattern.width /= 2;

  const BankCounts banks = count_banks(pattern);
  AccessAnalysis analysis;
  analysis.vector_bytes = pattern.vector_bytes();
  analysis.wavefronts = analysis.wavefronts_with_swizzle = banks.phases + banks.conflicts;
  analysis.ideal_wavefronts = banks.phases;
  analysis.worst_conflict = banks.worst;
  count_sectors(pattern, analysis);
  suggest_swizzle(pattern, banks.conflicts, analysis);
  return analysis;
}

std::string to_string(const AccessAnalysis& analysis) {
  std::string lines =
      text("vectors: {}, in {}\n", counted(analysis.vector_bytes, "byte"), counted(analysis.requests, "warp request"));
  lines += text("global:  {}, at best {} ({}% coalesced)\n", counted(analysis.sectors, "sector"),
                analysis.ideal_sectors, 100 * analysis.ideal_sectors / std::max<Index>(analysis.sectors, 1));
  lines += text("shared:  {}, at best {} ", counted(analysis.wavefronts, "wavefront"), analysis.ideal_wavefronts);
  if (analysis.worst_conflict <= 1) return lines + "(no bank conflicts)";
  lines += text("(up to {}-way bank conflicts)\nswizzle: ", analysis.worst_conflict);
  if (!analysis.swizzle) return lines + "none helps; pad the rows or rearrange the threads";
  const std::string change = analysis.swizzle->bits == 0 ? "dropping it" : to_string(*analysis.swizzle);
  if (analysis.wavefronts_with_swizzle == analysis.ideal_wavefronts) return lines + change + " removes the conflicts";
  return lines + text("{} leaves {} wavefronts", change, analysis.wavefronts_with_swizzle);
}

}  // namespace stile
