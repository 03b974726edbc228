#include "tile/tensor/shared_types.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "stile/layout/shared_layout.hpp"
#include "stile/layout_tools.hpp"
#include "support/rounding.hpp"
#include "support/text.hpp"

namespace stile::tile {
namespace {

// The pattern of a swizzle repeats after this many bytes.
Index period_bytes(const SwizzledLayout& layout, DType dtype) {
  const auto bits = static_cast<std::uint64_t>(layout.swizzle.source_mask() | layout.swizzle.target_mask());
  return std::max<Index>(16, static_cast<Index>(std::bit_ceil(bits + 1)) * size_of(dtype));
}

int alignment_bytes(const Type& tile) {
  if (tile.kind == Type::Kind::barrier) return barrier_bytes;
  return static_cast<int>(std::clamp<Index>(period_bytes(layout_of(tile), tile.element), 128, 1024));
}

std::vector<Layout> modes_of(const Layout& layout) {
  std::vector<Layout> modes(layout.rank());
  for (int axis = 0; axis < layout.rank(); ++axis) modes[axis] = layout.mode(axis);
  return modes;
}

Type with_modes(DType dtype, SwizzledLayout layout, const std::vector<Layout>& modes) {
  Shape shape;
  layout.layout = {};
  for (const Layout& mode : modes) {
    layout.layout.append(mode);
    shape.push_back(static_cast<int>(mode.size()));
  }
  return shared_type(dtype, shape, layout);
}

}  // namespace

SwizzledLayout layout_of(const Type& tile) {
  const LayoutValue value = evaluate_layout(tile.layout);
  if (const auto* plain = std::get_if<Layout>(&value)) return {{}, *plain};
  if (const auto* swizzled = std::get_if<SwizzledLayout>(&value)) return *swizzled;
  fail<InvalidArgument>("{} is not the layout of a tile in memory", tile.layout);
}

Type shared_type(DType dtype, Shape shape, const SwizzledLayout& layout) {
  bool fits = layout.rank() == std::ssize(shape) && layout.offset >= 0 && layout.cosize() <= max_elements;
  for (int axis = 0; fits && axis < layout.rank(); ++axis) fits = layout.layout.mode(axis).size() == shape[axis];
  for (const Leaf leaf : layout.layout) fits = fits && (leaf.stride > 0 || leaf.extent == 1);
  if (!fits) {
    fail<InvalidArgument>(
        "the layout {} does not suit a shared {}: it needs a mode as long as each axis, positive "
        "strides, and at most {} elements",
        to_string(layout), to_string(Type{dtype, shape}), max_elements);
  }
  return {dtype, std::move(shape), Type::Kind::shared, to_string(layout)};
}

Type swizzled_type(DType dtype, const Shape& shape, int contiguous, int widest_span_bytes) {
  const int bytes = size_of(dtype), length = shape[contiguous];
  const int slab_bytes = std::gcd(length * bytes, widest_span_bytes);
  std::vector<Layout> modes(shape.size(), Layout(1, 0));
  modes[contiguous] = Layout(length, 1);
  Swizzle swizzle;
  Index stride = length;
  bool may_swizzle = slab_bytes >= 16;
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    if (axis == contiguous || shape[axis] == 1) continue;
    if (std::exchange(may_swizzle, false)) {
      const int rows = round_up(shape[axis], 8);
      const SwizzledLayout slab = swizzled_tile(rows, slab_bytes / bytes, bytes);
      // No instruction reads a swizzled tile of 8-byte elements, so the hardware has no swizzle for them.
      swizzle = bytes == 8 && slab.swizzle.bits > 0 ? Swizzle{slab.swizzle.bits, 1, 3} : slab.swizzle;
      const Layout along = slab.layout.mode(1);
      modes[axis] = Layout(shape[axis], along.size());
      modes[contiguous] = coalesce(make_layout(along, Layout(length / along.size(), slab.size())));
      stride *= rows;
    } else {
      modes[axis] = Layout(shape[axis], stride);
      stride *= shape[axis];
    }
  }
  return with_modes(dtype, {swizzle}, modes);
}

int contiguous_axis(const Type& tile) {
  const Layout layout = layout_of(tile).layout;
  for (int axis = 0; axis < tile.rank(); ++axis) {
    if (tile.shape[axis] > 1 && layout.mode(axis)(1) == 1) return axis;
  }
  return -1;
}

int aligned_run(const Type& tile, int axis) {
  const SwizzledLayout layout = layout_of(tile);
  const Layout along = coalesce(layout.layout.mode(axis));
  if (along.leaf(0).stride != 1) return 1;
  Index run = std::gcd(std::gcd(along.leaf(0).extent, layout.offset), 16 / size_of(tile.element));
  if (layout.swizzle.bits > 0) run = std::gcd(run, Index{1} << layout.swizzle.base);
  for (const Leaf leaf : coalesce(layout.layout)) run = leaf.stride > 1 ? std::gcd(run, leaf.stride) : run;
  return static_cast<int>(run);
}

Type stacked_type(const Type& tile, int count) {
  const SwizzledLayout layout = layout_of(tile);
  const Index unit = std::max<Index>(alignment_bytes(tile), period_bytes(layout, tile.element)) / size_of(tile.element);
  std::vector<Layout> modes = modes_of(layout.layout);
  modes.insert(modes.begin(), Layout(count, round_up(layout.cosize(), unit)));
  return with_modes(tile.element, layout, modes);
}

Type indexed_type(const Type& stack) {
  if (stack.kind == Type::Kind::barrier) return stack.with_shape({});
  index_stride_bytes(stack);
  const SwizzledLayout layout = layout_of(stack);
  std::vector<Layout> modes = modes_of(layout.layout);
  modes.erase(modes.begin());
  return with_modes(stack.element, layout, modes);
}

int index_stride_bytes(const Type& stack) {
  if (stack.kind == Type::Kind::barrier) return barrier_bytes;
  const SwizzledLayout layout = layout_of(stack);
  const Layout first = coalesce(layout.layout.mode(0));
  const Index stride = first.leaf(0).stride * size_of(stack.element), period = period_bytes(layout, stack.element);
  if (stack.rank() < 2 || first.leaves() != 1 || stride % period != 0) {
    fail<InvalidArgument>(
        "a shared tile of the layout {} cannot be indexed: it needs two axes or more, and a first "
        "whose stride is a multiple of {} bytes",
        stack.layout, period);
  }
  return static_cast<int>(stride);
}

Type transposed_type(const Type& tile, std::span<const int> order) {
  const SwizzledLayout layout = layout_of(tile);
  std::vector<Layout> modes;
  for (const int axis : order) modes.push_back(layout.layout.mode(axis));
  return with_modes(tile.element, layout, modes);
}

Type sliced_type(const Type& tile, std::span<const int> origin, const Shape& shape) {
  SwizzledLayout layout = layout_of(tile);
  std::vector<Layout> modes = modes_of(layout.layout);
  for (int axis = 0; axis < tile.rank(); ++axis) {
    const Layout whole = modes[axis];
    const int first = origin[axis], count = shape[axis];
    bool fits = first >= 0 && count > 0 && count <= tile.shape[axis] - first;
    if (fits && count < tile.shape[axis]) {
      modes[axis] = composition(whole, Layout(count, 1));
      for (int i = 0; i < count; ++i) fits = fits && whole(first + i) == whole(first) + modes[axis](i);
    }
    if (!fits) {
      fail<InvalidArgument>(
          "{} elements from {} on axis {} are not a slice of the layout {}: they must lie inside "
          "one slab, or be whole slabs",
          count, first, axis, tile.layout);
    }
    layout.offset += whole(first);
  }
  return with_modes(tile.element, layout, modes);
}

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

Type reshaped_type(const Type& tile, const Shape& shape) {
  if (without_ones(shape) != without_ones(tile.shape)) {
    fail<InvalidArgument>("a shared tile can be reshaped only by adding and dropping extents of 1");
  }
  const SwizzledLayout layout = layout_of(tile);
  std::vector<Layout> modes = modes_of(layout.layout);
  std::erase_if(modes, [](const Layout& mode) { return mode.size() == 1; });
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) modes.insert(modes.begin() + static_cast<int>(axis), Layout(1, 0));
  }
  return with_modes(tile.element, layout, modes);
}

int span_bytes(const Type& tile) {
  if (tile.kind == Type::Kind::barrier) return tile.elements() * barrier_bytes;
  return static_cast<int>(layout_of(tile).cosize()) * size_of(tile.element);
}

Value* allocate_shared(const Builder& builder, Type type) {
  Attributes attributes{{"bytes", span_bytes(type)}, {"alignment", alignment_bytes(type)}};
  return builder.value(Opcode::allocate_shared, {}, std::move(type), std::move(attributes));
}

Value* index_shared(const Builder& builder, Value* stack, Value* index) {
  return builder.value(Opcode::index_shared, {stack, index}, indexed_type(stack->type));
}

Value* view_shared(const Builder& builder, Value* tile, Type type) {
  return type == tile->type ? tile : builder.value(Opcode::view_shared, {tile}, std::move(type));
}

}  // namespace stile::tile
