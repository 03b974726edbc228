#include "tile/layouts/distribution.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <functional>

#include "stile/layout/thread_value.hpp"
#include "support/text.hpp"
#include "tile/compilation.hpp"

namespace stile::tile {

struct Distribution::Data {
  Shape shape, padded;
  Layout layout;
  std::vector<Digit> threads, values;
  std::string name;
};

namespace {

std::vector<std::int64_t> column_strides(const Shape& shape) {
  std::vector<std::int64_t> strides;
  std::int64_t stride = 1;
  for (const int extent : shape) strides.push_back(std::exchange(stride, stride * extent));
  return strides;
}

Layout flat_layout(const Shape& extents, std::span<const std::int64_t> strides) {
  Layout layout;
  for (std::size_t i = 0; i < extents.size(); ++i) detail::push_coalesced(layout, {extents[i], strides[i]});
  detail::close_list(layout);
  return layout;
}

int product_of(std::span<const Digit> digits) {
  int product = 1;
  for (const Digit digit : digits) product *= digit.extent;
  return product;
}

// Cuts the leaves where they pass from one axis to the next, and after the first `cut` indices.
std::vector<Digit> digits_of(const Layout& mode, const Shape& padded, Index cut) {
  const std::vector<std::int64_t> strides = column_strides(padded);
  std::vector<Digit> digits;
  for (Leaf rest : mode) {
    while (rest.extent > 1) {
      const int axis = static_cast<int>(std::ranges::upper_bound(strides, rest.stride) - strides.begin()) - 1;
      const Index step = axis < 0 ? 0 : rest.stride / strides[axis];
      Index extent = axis < 0 ? rest.extent : std::min(rest.extent, padded[axis] / step);
      if (cut > 1) extent = std::min(extent, cut);
      if (extent < 2 || rest.extent % extent != 0 || (axis < 0 ? 0 : step * strides[axis]) != rest.stride) {
        refuse("the mode ", mode, " does not split evenly at the ends of the tile's axes");
      }
      if (cut > 1 && cut % extent != 0) refuse("the threads ", mode, " do not split into warps");
      cut = std::max<Index>(cut / extent, 1);
      digits.push_back({static_cast<int>(extent), axis, static_cast<int>(step)});
      rest = {rest.extent / extent, rest.stride * extent};
    }
  }
  if (cut > 1) refuse("the threads ", mode, " do not fill a warp");
  return digits;
}

int coordinate_of(std::span<const Digit> digits, int number, int axis) {
  int coordinate = 0;
  for (const Digit digit : digits) {
    if (digit.axis == axis) coordinate += number % digit.extent * digit.step;
    number /= digit.extent;
  }
  return coordinate;
}

Shape covered_by(std::size_t rank, std::span<const Digit> threads, std::span<const Digit> values) {
  Shape padded(rank, 1);
  for (const auto digits : {threads, values}) {
    for (const Digit digit : digits) {
      if (digit.axis >= 0) padded[digit.axis] *= digit.extent;
    }
  }
  return padded;
}

Layout layout_of(const Shape& padded, std::span<const Digit> threads, std::span<const Digit> values) {
  const std::vector<std::int64_t> strides = column_strides(padded);
  const auto mode = [&](std::span<const Digit> digits) {
    Layout leaves;
    for (const Digit digit : digits) {
      detail::push_coalesced(leaves, {digit.extent, digit.axis < 0 ? 0 : digit.step * strides[digit.axis]});
    }
    detail::close_list(leaves);
    return leaves;
  };
  return make_layout(mode(threads), mode(values));
}

// How many of `threads`, a power of two, go along each axis so that each holds the least. Early axes win ties.
std::vector<int> share_threads(const std::vector<int>& counts, int threads, int least_first) {
  struct Plan {
    std::int64_t values = 1;
    std::vector<int> shares;
  };
  const int bits = std::countr_zero(static_cast<unsigned>(threads));
  std::vector<Plan> best(bits + 1);  // for the axes that follow, by the bits left to them
  for (int axis = static_cast<int>(counts.size()) - 1; axis >= 0; --axis) {
    const std::vector<Plan> rest = best;
    for (int left = 0; left <= bits; ++left) {
      const int most = std::min<int>(left, std::bit_width(static_cast<unsigned>(counts[axis] - 1)));
      for (int taken = most; taken == most || (taken >= 0 && (axis > 0 || 1 << taken >= least_first)); --taken) {
        const std::int64_t values = ceil_div(counts[axis], 1 << taken) * rest[left - taken].values;
        if (taken < most && values >= best[left].values) continue;
        best[left] = {values, rest[left - taken].shares};
        best[left].shares.insert(best[left].shares.begin(), 1 << taken);
      }
    }
  }
  return best[bits].shares;
}

// The padded extents of a reshaped tile. Of axes that merge or split, only the outermost may be padded.
std::optional<Shape> reshaped_padding(const Shape& from, const Shape& padded, const Shape& to) {
  Shape result = to;
  int next = static_cast<int>(to.size()) - 1;
  std::int64_t old_size = 1, new_size = 1;
  for (int axis = static_cast<int>(from.size()) - 1; axis >= 0; --axis) {
    const std::int64_t padded_size = old_size * padded[axis];
    old_size *= from[axis];
    while (new_size < old_size) new_size *= to[next--];
    if (padded[axis] != from[axis]) {
      if (new_size != old_size || from[axis] == 1 || padded_size % (new_size / to[next + 1]) != 0) return std::nullopt;
      result[next + 1] = static_cast<int>(padded_size / (new_size / to[next + 1]));
    }
    if (new_size == old_size) old_size = new_size = 1;
  }
  return result;
}

}  // namespace

Distribution::Distribution(const Shape& shape, const Shape& padded, const Layout& layout) {
  if (layout.rank() != 2) refuse("the layout ", layout, " must have two modes, threads and values");
  const Layout threads = coalesce(layout.mode(0)), values = coalesce(layout.mode(1));
  Data data{
      shape, padded, make_layout(threads, values), digits_of(threads, padded, warp_size), digits_of(values, padded, 1),
      {}};
  const Index elements = Type{.shape = padded}.elements();
  const Layout moving = filter(data.layout);
  if (moving.size() != elements || right_inverse(moving).size() != elements || filter(values).size() != values.size()) {
    refuse("the layout ", layout, " must give each of the tile's ", elements,
           " elements to one value, and repeat it only in threads of stride 0");
  }
  Text notation;
  notation << data.layout;
  data.name = shape == padded ? text("[{}] ", fmt::join(shape, ","))
                              : text("[{} of {}] ", fmt::join(shape, ","), fmt::join(padded, ","));
  data.name += notation.c_str();
  data_ = std::make_shared<const Data>(std::move(data));
}

Distribution::Distribution(const Shape& shape, const ThreadValueLayout& tile)
    : Distribution(shape, {static_cast<int>(tile.rows), static_cast<int>(tile.columns)}, tile.layout) {}

Distribution::Distribution(const Shape& shape, std::span<const Digit> threads, std::span<const Digit> values) {
  const Shape padded = covered_by(shape.size(), threads, values);
  *this = Distribution(shape, padded, layout_of(padded, threads, values));
}

Distribution Distribution::replicated(const Shape& shape, int threads) {
  return {shape, shape, make_layout(Layout(threads, 0), Layout(Type{.shape = shape}.elements(), 1))};
}

Distribution Distribution::coalesced(const Shape& shape, int threads, int axis, int vector) {
  if (shape.empty()) return replicated(shape, threads);
  std::vector<int> order{axis}, counts{shape[axis] / vector};
  for (int other = static_cast<int>(shape.size()) - 1; other >= 0; --other) {
    if (other == axis) continue;
    order.push_back(other);
    counts.push_back(shape[other]);
  }
  // Neighbouring threads cover at least 16 elements, so that they use the sectors they touch.
  const std::vector<int> shares = share_threads(counts, threads & -threads, std::max(16 / vector, 2));
  std::vector<Digit> thread_digits, value_digits{{vector, axis, 1}};
  for (std::size_t i = 0; i < order.size(); ++i) {
    const int step = i == 0 ? vector : 1;
    thread_digits.push_back({shares[i], order[i], step});
    value_digits.push_back({static_cast<int>(ceil_div(counts[i], shares[i])), order[i], step * shares[i]});
  }
  // An odd number of warps shares the repeats along some axis, if it can.
  const int odd = threads / (threads & -threads);
  thread_digits.push_back({threads / odd / product_of(thread_digits), -1, 0});
  thread_digits.push_back({odd, -1, 0});
  const auto repeats = std::max_element(value_digits.begin() + 1, value_digits.end(), [&](Digit a, Digit b) {
    return std::pair(a.extent % odd == 0, a.extent) < std::pair(b.extent % odd == 0, b.extent);
  });
  if (repeats->extent > 1) {
    thread_digits.back() = {odd, repeats->axis, repeats->step};
    *repeats = {static_cast<int>(ceil_div(repeats->extent, odd)), repeats->axis, repeats->step * odd};
  }
  return {shape, thread_digits, value_digits};
}

const std::string& Distribution::name() const {
  static const std::string none;
  return data_ ? data_->name : none;
}

const Shape& Distribution::shape() const { return data_->shape; }
const Shape& Distribution::padded() const { return data_->padded; }
const Layout& Distribution::layout() const { return data_->layout; }
int Distribution::threads() const { return product_of(data_->threads); }
int Distribution::values() const { return product_of(data_->values); }
const std::vector<Digit>& Distribution::thread_digits() const { return data_->threads; }
const std::vector<Digit>& Distribution::value_digits() const { return data_->values; }
bool Distribution::has_replicas() const { return std::ranges::count(data_->threads, -1, &Digit::axis) > 0; }
int Distribution::thread_coordinate(int thread, int axis) const { return coordinate_of(data_->threads, thread, axis); }
int Distribution::value_coordinate(int value, int axis) const { return coordinate_of(data_->values, value, axis); }

int Distribution::value_at(std::span<const int> coordinates) const {
  int value = 0, weight = 1;
  for (const Digit digit : data_->values) {
    value += coordinates[digit.axis] / digit.step % digit.extent * weight;
    weight *= digit.extent;
  }
  for (int axis = 0; axis < rank(); ++axis) {
    if (value_coordinate(value, axis) != coordinates[axis]) return -1;
  }
  return value;
}

std::vector<int> Distribution::value_coordinates(int value) const {
  std::vector<int> coordinates(rank());
  for (const Digit digit : data_->values) {
    coordinates[digit.axis] += value % digit.extent * digit.step;
    value /= digit.extent;
  }
  return coordinates;
}

std::vector<std::vector<int>> Distribution::vectors(int axis, int length) const {
  std::vector<std::vector<int>> groups;
  for (int value = 0, count = values(); value < count; ++value) {
    if (length > 1 && value_coordinate(value, axis) % length != 0) continue;
    std::vector<int>& group = groups.emplace_back(1, value);
    for (std::vector<int> at = value_coordinates(value); std::ssize(group) < length;) {
      ++at[axis];
      group.push_back(value_at(at));
    }
  }
  return groups;
}

int Distribution::run(int axis) const {
  for (int length = 1;;) {
    const auto next =
        std::ranges::find_if(data_->values, [&](Digit digit) { return digit.axis == axis && digit.step == length; });
    if (next == data_->values.end()) return length;
    length *= next->extent;
  }
}

// `strides` says where a step along each of the present axes goes in the new tile.
Distribution Distribution::mapped(const Shape& shape, const Shape& padded,
                                  std::span<const std::int64_t> strides) const {
  const Layout moved = composition(flat_layout(data_->padded, strides), layout());
  return {shape, padded, make_layout(moved.mode(0), filter(moved.mode(1)))};
}

Distribution Distribution::collapsed(const Shape& shape) const {
  Shape extents = padded();
  for (int axis = 0; axis < rank(); ++axis) extents[axis] = shape[axis] == 1 ? 1 : extents[axis];
  std::vector<std::int64_t> strides = column_strides(extents);
  for (int axis = 0; axis < rank(); ++axis) strides[axis] = shape[axis] == 1 ? 0 : strides[axis];
  return mapped(shape, extents, strides);
}

Distribution Distribution::sliced(int axis) const {
  Shape remaining = shape(), extents = padded();
  remaining.erase(remaining.begin() + axis);
  extents.erase(extents.begin() + axis);
  std::vector<std::int64_t> strides = column_strides(extents);
  strides.insert(strides.begin() + axis, 0);
  return mapped(remaining, extents, strides);
}

Distribution Distribution::transposed(std::span<const int> order) const {
  Shape moved, extents;
  for (const int axis : order) {
    moved.push_back(shape()[axis]);
    extents.push_back(padded()[axis]);
  }
  const std::vector<std::int64_t> new_strides = column_strides(extents);
  std::vector<std::int64_t> strides(order.size());
  for (std::size_t axis = 0; axis < order.size(); ++axis) strides[order[axis]] = new_strides[axis];
  return mapped(moved, extents, strides);
}

std::optional<Distribution> Distribution::reshaped(const Shape& shape) const {
  const std::optional<Shape> extents = reshaped_padding(this->shape(), padded(), shape);
  if (!extents) return std::nullopt;
  // From the row-major index of an element to its column-major one.
  const auto reordering = [](Shape sizes) {
    std::vector<std::int64_t> strides = column_strides(sizes);
    std::ranges::reverse(sizes);
    std::ranges::reverse(strides);
    return flat_layout(sizes, strides);
  };
  try {
    const Layout in_rows = composition(right_inverse(reordering(padded())), layout());
    return Distribution(shape, *extents, composition(reordering(*extents), in_rows));
  } catch (const InvalidArgument&) {
    return std::nullopt;  // the new axes cut a digit unevenly
  }
}

Distribution Distribution::joined() const {
  Shape longer = shape(), extents = padded();
  const Layout pair(2, Type{.shape = extents}.elements());
  longer.push_back(2);
  extents.push_back(2);
  return {longer, extents, make_layout(layout().mode(0), make_layout(pair, layout().mode(1)))};
}

}  // namespace stile::tile
