// Moves elements between threads.
#include <algorithm>
#include <numeric>
#include <set>

#include "support/text.hpp"
#include "tile/emit/numbers.hpp"
#include "tile/emit/ops.hpp"
#include "tile/emit/shared_tiles.hpp"
#include "tile/layouts/shared_plan.hpp"

namespace stile::tile {
namespace {

constexpr int round_bytes = 1 << 16;  // larger tiles pass through shared memory in rounds
constexpr int most_shuffles = 16;     // beyond this, shared memory is cheaper

Operands rename(const Operands& elements, const Distribution& from, const Distribution& to) {
  Operands renamed;
  for (int value = 0; value < to.values(); ++value) {
    const int source = from.value_at(to.value_coordinates(value));
    renamed.push_back(source >= 0 ? elements[source] : immediate(0, elements[0].width));
  }
  return renamed;
}

std::span<const Digit> warp_digits(const Distribution& distribution) {
  std::span<const Digit> digits = distribution.thread_digits();
  for (int lanes = 1; lanes < warp_size; digits = digits.subspan(1)) lanes *= digits[0].extent;
  return digits;
}

// The number that `digits` spell for the element at these coordinates, as far as `limit`.
template <class Coordinate, class Arithmetic>
Coordinate number_at(std::span<const Digit> digits, const std::vector<Coordinate>& at, int limit, Coordinate number,
                     const Arithmetic& add_digit) {
  for (int weight = 1; const Digit digit : digits) {
    if (weight < limit && digit.axis >= 0) number = add_digit(number, at[digit.axis], digit, weight);
    weight *= digit.extent;
  }
  return number;
}

// Within warps. Each element comes from one of a few registers of one lane.
std::optional<Operands> by_shuffles(Emitter& emitter, const Operands& elements, const Type& type,
                                    const Distribution& from, const Distribution& to) {
  if (from.padded() != to.padded() || !std::ranges::equal(warp_digits(from), warp_digits(to))) return std::nullopt;
  const auto known = [](int sum, int at, Digit digit, int weight) {
    return sum + at / digit.step % digit.extent * weight;
  };
  std::vector<std::set<int>> sources;
  for (int value = 0, shuffles = 0; value < to.values(); ++value) {
    sources.emplace_back();
    for (int lane = 0; lane < warp_size; ++lane) {
      std::vector<int> at = to.value_coordinates(value);
      for (int axis = 0; axis < to.rank(); ++axis) at[axis] += to.thread_coordinate(lane, axis);
      sources.back().insert(number_at(from.value_digits(), at, INT32_MAX, 0, known));
    }
    shuffles += static_cast<int>(sources.back().size());
    if (shuffles > most_shuffles) return std::nullopt;
  }

  Ptx& ptx = emitter.ptx;
  const auto computed = [&](Operand sum, Operand at, Digit digit, int weight) {
    return ptx.add(sum, ptx.multiply(ptx.remainder(ptx.divide(at, digit.step), digit.extent), weight));
  };
  const bool is_local = from.thread_digits()[0] == Digit{warp_size, -1, 0};
  Operands results;
  for (int value = 0; value < to.values(); ++value) {
    Operands at;
    for (int axis = 0; axis < to.rank(); ++axis) at.push_back(emitter.coordinate(to, value, axis));
    const Operand lane = number_at(from.thread_digits(), at, warp_size, immediate(0), computed);
    const Operand wanted = number_at(from.value_digits(), at, INT32_MAX, immediate(0), computed);
    for (const int source : sources[value]) {
      const Operand fetched = is_local ? elements[source] : shuffle(ptx, "idx", {elements[source]}, type, lane)[0];
      if (source == *sources[value].begin()) results.push_back(fetched);
      results.back() = ptx.select(ptx.compare("eq.s32", wanted, immediate(source)), fetched, results.back());
    }
  }
  return results;
}

Distribution with_shape(const Distribution& distribution, const Shape& shape) {
  return shape == distribution.shape() ? distribution
                                       : Distribution(shape, distribution.padded(), distribution.layout());
}

Operands in_rounds(Emitter& emitter, const Operands& elements, const Distribution& from, const Distribution& to,
                   const ExchangeLayouts& layouts, int bytes) {
  const SharedBuffer buffer = emitter.memory.allocate(round_bytes / 2, 128);
  Operands results;
  for (SharedWindow window{0, round_bytes / 2}; window.start < allocated_bytes(layouts.written, bytes);
       window.start += window.bytes) {
    emitter.memory.access(buffer, Access::write);
    store_shared(emitter, elements, from, buffer.address, layouts.written, bytes, window);
    emitter.memory.access(buffer, Access::read);
    results = load_shared(emitter, to, buffer.address, layouts.read, bytes, window, results);
  }
  return results;
}

}  // namespace

Operands shuffle(Ptx& ptx, std::string_view mode, const Operands& elements, const Type& type, Operand lane) {
  const std::string pattern =
      text("shfl.sync.{}.b32 $0, $1, {}, {}, -1", mode, lane.is_constant() ? std::to_string(lane.offset) : "$2",
           mode == "up" ? 0 : warp_size - 1);
  Operands words = ptx.pack(to_stored(ptx, elements, type), type.element_bytes());
  for (Operand& word : words) {
    if (word.is_constant()) continue;
    const Operand source = std::exchange(word, ptx.variable(Width::b32));
    ptx.emit_if_used(pattern, {word}, lane.is_constant() ? Operands{source} : Operands{source, lane});
  }
  Operands results = ptx.unpack(words, type.element_bytes());
  results.resize(elements.size());
  return from_stored(ptx, results, type);
}

Tiles exchange(Emitter& emitter, const Tiles& tiles, std::span<const Type> types, const Distribution& from,
               const Distribution& to) {
  // With room for the padding of both, only what the writer lacks needs a guard.
  Shape box, readable;
  for (int axis = 0; from.shape() == to.shape() && axis < from.rank(); ++axis) {
    box.push_back(std::max(from.padded()[axis], to.padded()[axis]));
    readable.push_back(std::min(from.padded()[axis], to.padded()[axis]));
  }
  const Distribution writer = box.empty() ? from : with_shape(from, from.padded());
  const Distribution reader = box.empty() ? to : with_shape(to, readable);

  Tiles results(tiles.size());
  std::vector<ExchangeLayouts> layouts;
  std::vector<SharedBuffer> buffers(tiles.size());
  for (std::size_t i = 0; i < tiles.size(); ++i) {
    const int bytes = types[i].element_bytes();
    layouts.push_back(choose_exchange_layouts(writer, reader, box, bytes, shared_stores(emitter, writer),
                                              SharedInstructions::matrices));
    const Operands stored = to_stored(emitter.ptx, tiles[i], types[i]);
    const int size = allocated_bytes(layouts[i].written, bytes);
    if (size > round_bytes) {
      results[i] = in_rounds(emitter, stored, writer, reader, layouts[i], bytes);
      continue;
    }
    buffers[i] = emitter.memory.allocate(size, size > 256 ? 128 : 16);
    emitter.memory.access(buffers[i], Access::write);
    store_shared(emitter, stored, writer, buffers[i].address, layouts[i].written, bytes);
  }
  for (std::size_t i = 0; i < tiles.size(); ++i) {
    if (buffers[i].id >= 0) {
      emitter.memory.access(buffers[i], Access::read);
      results[i] = load_shared(emitter, reader, buffers[i].address, layouts[i].read, types[i].element_bytes());
    }
    results[i] = from_stored(emitter.ptx, results[i], types[i]);
  }
  return results;
}

Operands redistribute(Emitter& emitter, const Operands& elements, const Type& type, const Distribution& from,
                      const Distribution& to) {
  if (from == to) return elements;
  if (from.thread_digits() == to.thread_digits()) return rename(elements, from, to);
  if (std::optional<Operands> shuffled = by_shuffles(emitter, elements, type, from, to)) return std::move(*shuffled);
  return exchange(emitter, {elements}, {&type, 1}, from, to).front();
}

}  // namespace stile::tile
