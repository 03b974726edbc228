// Loads, stores and atomics.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tile/language/rules.hpp"

namespace stile::tile::language {
namespace {

using Words = std::initializer_list<std::string_view>;

void check_choice(std::string_view what, std::string_view word, Words choices) {
  if (std::find(choices.begin(), choices.end(), word) == choices.end()) {
    refuse("{} is '{}'; use one of {}", what, word, fmt::join(choices, ", "));
  }
}

Attributes attributes_of(const Access& access, Words caches) {
  Attributes attributes;
  if (!access.cache.empty()) {
    check_choice("the cache modifier", access.cache, caches);
    attributes.set("cache", access.cache.substr(1));
  }
  if (!access.eviction.empty()) {
    check_choice("the eviction policy", access.eviction, {"evict_first", "evict_last"});
    attributes.set("eviction", access.eviction);
  }
  return attributes;
}

Attributes attributes_of(const Ordering& ordering) {
  const std::string order = ordering.order.empty() ? "acq_rel" : ordering.order;
  const std::string scope = ordering.scope.empty() ? "gpu" : ordering.scope;
  check_choice("the memory order", order, {"acq_rel", "acquire", "release", "relaxed"});
  check_choice("the scope", scope, {"gpu", "cta", "sys"});
  return {{"order", order}, {"scope", scope}};
}

// Memory holds a bool as a byte.
Tile addresses(std::string_view operation, const Tile& pointers) {
  if (!pointers.type().is_pointer()) refuse("{} takes pointers, not {}", operation, describe(pointers));
  return pointers.dtype() == DType::boolean ? cast(pointers, pointer_to(DType::int8)) : pointers;
}

Tile checked_mask(const Tile& mask) {
  if (!mask.type().is_bool()) refuse("a mask must be bool, not {}; compare it with something", describe(mask));
  return mask;
}

Tile converted(const Tile& values, DType dtype) {
  if (values.type().is_pointer() && size_of(dtype) != 8) {
    refuse("{} does not fit in {}", describe(values), name_of(dtype));
  }
  return cast(strong(values), dtype);
}

// Pointers, values and mask in one shape. Pointers are not stretched, since that would write to one place many times.
Tiles write_operands(std::string_view operation, const Tile& pointers, const Tile& values, const MaybeTile& mask) {
  Tiles operands{addresses(operation, pointers)};
  operands.push_back(converted(values, operands[0].dtype()));
  if (mask) operands.push_back(checked_mask(*mask));
  operands = broadcast(std::move(operands));
  if (operands[0].type().elements() != pointers.type().elements()) {
    refuse("{}: the values and the mask have the shape {}, but the pointers are {}", operation,
           describe(operands[0].shape()), describe(pointers));
  }
  return operands;
}

void check_atomic(std::string_view operation, DType dtype) {
  check_choice("the atomic operation", operation, {"add", "min", "max", "and", "or", "xor", "exch"});
  const bool real = Type{dtype}.is_real(), bitwise = operation == "and" || operation == "or" || operation == "xor";
  const int least_bytes = real && operation == "add" ? 2 : 4;
  if (size_of(dtype) < least_bytes || (real && bitwise)) {
    refuse("the card has no atomic {} of {}", operation, name_of(dtype));
  }
}

// Reals that are not negative are ordered as their signed bits are, and negative ones against their unsigned bits.
Tile real_extremum(bool is_max, const Tiles& operands, const Ordering& ordering) {
  const auto as_integers = [&](bool is_signed, const Tile& mask) {
    const DType dtype = integer_of(operands[1].type().bits(), is_signed);
    const Tile old = atomic(is_max == is_signed ? "max" : "min", cast(operands[0], pointer_to(dtype)),
                            bitcast(operands[1], dtype), operands.size() > 2 ? mask & operands[2] : mask, ordering);
    return bitcast(old, operands[1].dtype());
  };
  const Tile negative = bitcast(operands[1], integer_of(operands[1].type().bits(), true)) < 0;
  const Tile old = as_integers(true, !negative);
  return where(negative, as_integers(false, negative), old);
}

std::vector<int> checked_axes(const Box& box) {
  std::vector<int> axes(box.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (!box.checked) return axes;
  std::vector<int> wanted = *box.checked;
  for (int& axis : wanted) axis = checked_axis("boundary_check", axis, static_cast<int>(axes.size()));
  std::erase_if(axes, [&](int axis) { return std::find(wanted.begin(), wanted.end(), axis) == wanted.end(); });
  return axes;
}

Tiles box_operands(const Box& box) {
  if (box.base.rank() != 0) refuse("an array starts at one pointer, not at {}", describe(box.base));
  if (box.shape.empty()) refuse("a tile of an array needs at least one axis");
  Tiles operands{addresses("the base of an array", box.base)};
  const std::pair<const char*, const Tiles*> parts[] = {
      {"extents", &box.extents}, {"strides", &box.strides}, {"offsets", &box.origin}};
  for (const auto& [name, tiles] : parts) {
    if (tiles->size() != box.shape.size()) {
      refuse("a tile of shape {} needs {} {}, not {}", describe(box.shape), box.shape.size(), name, tiles->size());
    }
    for (const Tile& number : *tiles) {
      if (!is_whole(number.type()) || number.type().elements() != 1) {
        refuse("the {} of an array are integer scalars, not {}", name, describe(number));
      }
      const Tile scalar = reshape(number, {});
      operands.push_back(cast(scalar, scalar.dtype() == DType::int32 ? DType::int32 : DType::int64));
    }
  }
  return operands;
}

}  // namespace

Tile load(const Tile& pointers, const MaybeTile& mask, const MaybeTile& other, const Access& access) {
  Tiles operands{addresses("load", pointers)};
  const DType stored = operands[0].dtype();
  if (other && !mask) refuse("load takes `other` only with a mask");
  if (mask) operands = broadcast({operands[0], checked_mask(*mask), converted(other.value_or(0), stored)});
  Attributes attributes = attributes_of(access, {".ca", ".cg", ".cv", ".cs"});
  if (access.is_volatile) attributes.set("volatile", 1);
  return cast(make(Opcode::load, operands, {stored, operands[0].shape()}, attributes), pointers.dtype());
}

void store(const Tile& pointers, const Tile& values, const MaybeTile& mask, const Access& access) {
  const Tiles operands = write_operands("store", pointers, values, mask);
  builder().op(Opcode::store, values_of(operands), {}, attributes_of(access, {".wb", ".cg", ".cs", ".wt"}));
}

Tile atomic(std::string_view operation, const Tile& pointers, const Tile& values, const MaybeTile& mask,
            const Ordering& ordering) {
  const Tiles operands = write_operands("an atomic", pointers, values, mask);
  check_atomic(operation, pointers.dtype());
  if (operands[1].type().is_real() && (operation == "min" || operation == "max")) {
    return real_extremum(operation == "max", operands, ordering);
  }
  Attributes attributes = attributes_of(ordering);
  attributes.set("operation", std::string(operation));
  return make(Opcode::atomic, operands, operands[1].type(), attributes);
}

Tile compare_and_swap(const Tile& pointers, const Tile& expected, const Tile& values, const Ordering& ordering) {
  const Tiles operands = write_operands("compare and swap", pointers, values, {});
  if (size_of(pointers.dtype()) < 2) refuse("the card has no compare and swap of {}", name_of(pointers.dtype()));
  const Tile old = broadcast_to(converted(expected, pointers.dtype()), operands[0].shape());
  return make(Opcode::compare_and_swap, {operands[0], old, operands[1]}, old.type(), attributes_of(ordering));
}

void synchronize() { builder().op(Opcode::synchronize, {}); }

Tile load(const Box& box, const Tile& other) {
  const Tiles operands = box_operands(box);
  const Tile padding = full(box.shape, other, operands[0].dtype());
  const std::vector<int> axes = checked_axes(box);
  Attributes attributes{{"checked", axes}};
  const auto* real = std::get_if<double>(other.literal());
  const bool nan = real && std::isnan(*real);
  if (nan && !padding.type().is_real()) refuse("{} cannot be padded with NaN", describe(padding));
  if (nan) attributes.set("pad_nan", 1);
  Tile values = make(Opcode::load_tile, operands, padding.type(), attributes);

  const bool zero = real ? *real == 0 : other.literal() && std::get<std::int64_t>(*other.literal()) == 0;
  for (const int axis : nan || zero ? std::vector<int>{} : axes) {
    const Tile at = box.origin[axis] + coordinates(box.shape, axis);
    values = where((at >= 0) & (at < box.extents[axis]), values, padding);
  }
  return cast(values, box.base.dtype());
}

void store(const Box& box, const Tile& values, std::string_view operation) {
  Tiles operands = box_operands(box);
  operands.push_back(broadcast_to(converted(values, operands[0].dtype()), box.shape));
  Attributes attributes{{"checked", checked_axes(box)}};
  if (!operation.empty()) {
    check_atomic(operation, box.base.dtype());
    if (operands.back().type().is_real() && operation != "add") {
      refuse("a tile of {} can be added to an array, but not combined by {}", name_of(box.base.dtype()), operation);
    }
    attributes.set("operation", std::string(operation));
  }
  builder().op(Opcode::store_tile, values_of(operands), {}, attributes);
}

Box tile_at(Tile base, Tiles extents, Tiles strides, const Tiles& index, const Shape& shape) {
  if (index.size() != extents.size() || shape.size() != extents.size()) {
    refuse("the array has {} axes, but the index has {} and the tile has {}", extents.size(), index.size(),
           shape.size());
  }
  Box box{std::move(base), std::move(extents), std::move(strides), {}, shape};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (!is_whole(index[axis].type())) refuse("a tile's index is made of integers, not {}", describe(index[axis]));
    box.origin.push_back(cast(index[axis], DType::int64) * shape[axis]);
  }
  return box;
}

}  // namespace stile::tile::language
