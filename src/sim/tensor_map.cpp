#include "sim/tensor_map.hpp"

#include <algorithm>
#include <bit>

#include "sim/h100.hpp"
#include "sim/module.hpp"
#include "stile/detail/im2col.hpp"
#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile::sim {
namespace {

using ptx::Type;

constexpr unsigned max_box_extent = 256, max_pixels = 1024;

// By the codes of tensormap.replace's .elemtype. The second f32 is .f32.ftz.
constexpr Type element_types[] = {Type::u8,  Type::u16, Type::u32, Type::s32, Type::u64, Type::s64,
                                  Type::f16, Type::f32, Type::f32, Type::f64, Type::bf16};
constexpr unsigned f32_ftz_code = 8;
constexpr unsigned element_codes = 13;

Type type_of(DType dtype) {
  switch (dtype) {
    case DType::int16:
    case DType::uint16: return Type::u16;
    case DType::int32: return Type::s32;
    case DType::uint32: return Type::u32;
    case DType::int64: return Type::s64;
    case DType::uint64: return Type::u64;
    case DType::float16: return Type::f16;
    case DType::bfloat16: return Type::bf16;
    case DType::float32: return Type::f32;
    case DType::float64: return Type::f64;
    default: return Type::u8;
  }
}

}  // namespace

std::string TensorDescriptor::flaw() const {
  if (address == 0 || last_dimension >= max_rank || element_type >= element_codes || interleave > 2 || swizzle > 3 ||
      nan_fill > 1) {
    return "it does not hold a tensor map";
  }
  if (address % chunk_bytes != 0) return "its address is not aligned to 16 bytes";
  const std::uint64_t row_bytes = std::uint64_t{box[0]} * ptx::bytes_of(type().value_or(Type::tf32));
  if (row_bytes % chunk_bytes != 0 || (swizzle != 0 && row_bytes > chunk_bytes << swizzle)) {
    return text("a row of its box is {} bytes, which must be a multiple of 16 and fit the swizzle", row_bytes);
  }
  if (is_im2col() && (pixels() < 1 || pixels() > max_pixels)) {
    return text("its box has {} pixels, which must be 1 to {}", pixels(), max_pixels);
  }
  std::uint64_t box_bytes = is_im2col() ? row_bytes * pixels() : row_bytes;
  for (unsigned i = 0; i <= last_dimension; ++i) {
    const std::uint32_t length = is_im2col() && i > 0 ? 1 : box[i];
    if (length < 1 || length > max_box_extent || element_strides[i] < 1 || element_strides[i] > 8) {
      return text("in dimension {} its box is {} and its element stride {}", i, length, element_strides[i]);
    }
    if (i == 0) continue;
    if (strides_bytes[i - 1] % chunk_bytes != 0)
      return text("its stride {} is not a multiple of 16", strides_bytes[i - 1]);
    box_bytes *= (length + element_strides[i] - 1) / element_strides[i];
  }
  return box_bytes > h100::shared_bytes_per_block ? text("its box of {} bytes exceeds shared memory", box_bytes) : "";
}

std::optional<Type> TensorDescriptor::type() const {
  return element_type < std::size(element_types) ? std::optional(element_types[element_type]) : std::nullopt;
}

bool TensorDescriptor::flushes_subnormals() const { return element_type == f32_ftz_code; }

std::pair<std::int64_t, std::int64_t> TensorDescriptor::base_range(unsigned dimension) const {
  const auto corners = std::bit_cast<Corners>(box[dimension + 1]);
  return {corners.lower, extent(dimension) - 1 + corners.upper};
}

TensorMap encode_tensor_map(const TensorMapSpec& spec) {
  TensorDescriptor map{};
  map.address = reinterpret_cast<std::uintptr_t>(spec.data);
  std::copy(spec.strides_bytes.begin(), spec.strides_bytes.end(), map.strides_bytes.begin());
  std::copy(spec.dims.begin(), spec.dims.end(), map.dims.begin());
  map.box = spec.box;
  map.element_strides = spec.element_strides;
  map.last_dimension = spec.rank - 1;
  map.element_type = std::find(std::begin(element_types), std::end(element_types), type_of(spec.dtype)) - element_types;
  map.swizzle = spec.swizzle_bytes == 0 ? 0 : std::countr_zero(spec.swizzle_bytes / TensorDescriptor::chunk_bytes);
  map.nan_fill = spec.nan_fill ? 1 : 0;
  return std::bit_cast<TensorMap>(map);
}

}  // namespace stile::sim

stile::TensorMap stile::detail::make_im2col_map(Device device, const TensorMapSpec& spec, const PixelBox& pixels) {
  using sim::TensorDescriptor;
  if (!device.is_sim())
    fail<Unavailable>("tensor map: only the simulator takes one with im2col, not {}", device.name());
  if (spec.rank < 3) fail<InvalidArgument>("tensor map: rank is {}; with im2col it must be 3 to 5", spec.rank);
  TensorMapSpec one_pixel = spec;
  one_pixel.box = {spec.box[0], 1, 1, 1, 1};
  auto map = std::bit_cast<TensorDescriptor>(make_tensor_map(device, one_pixel));
  if (spec.box[1] < 1 || spec.box[1] > sim::max_pixels) {
    fail<InvalidArgument>("tensor map: box[1] is {}; with im2col it must be 1 to {}", spec.box[1], sim::max_pixels);
  }
  map.box[1] = spec.box[1] + TensorDescriptor::im2col_mark;
  const int reach = 1 << (map.offset_bits() - 1);
  for (int axis = 0; axis < spec.rank - 2; ++axis) {
    const int lower = pixels.lower[axis], upper = pixels.upper[axis];
    if (std::min(lower, upper) < -reach || std::max(lower, upper) >= reach || lower >= map.extent(axis + 1) + upper) {
      fail<InvalidArgument>(
          "tensor map: lower[{0}] is {1} and upper[{0}] is {2}; they must be from {3} to {4}, and leave a pixel of "
          "the {5} between them",
          axis, lower, upper, -reach, reach - 1, map.extent(axis + 1));
    }
    map.box[axis + 2] = std::bit_cast<std::uint32_t>(
        TensorDescriptor::Corners{static_cast<std::int16_t>(lower), static_cast<std::int16_t>(upper)});
  }
  if (const std::string flaw = map.flaw(); !flaw.empty()) fail<InvalidArgument>("tensor map: {}", flaw);
  return std::bit_cast<TensorMap>(map);
}
