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

// TMA moves, aligns and swizzles in units of this many bytes.
constexpr unsigned chunk_bytes = 16;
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

// Writes one box into shared memory, a row at a time.
class BoxWalk {
 public:
  BoxWalk(const TensorDescriptor& map, const TensorDescriptor::Request& request, std::vector<event::Piece>& pieces)
      : map_(map), origin_(request.origin), next_row_(request.tile), lane_(request.lane), pieces_(pieces) {
    const std::int64_t element_bytes = ptx::bytes_of(element_types[map.element_type]);
    row_bytes_ = map.box[0] * element_bytes;
    start_ = origin_[0] * element_bytes;
    inside_begin_ = std::clamp<std::int64_t>(-start_, 0, row_bytes_);
    const std::int64_t tensor_row_bytes = align_up(map.extent(0) * element_bytes, request.for_store ? chunk_bytes : 1);
    inside_end_ = std::clamp<std::int64_t>(tensor_row_bytes - start_, inside_begin_, row_bytes_);
  }

  // `address` is that of element 0 of the slice, if the slice is inside the tensor.
  void walk(unsigned dimension, std::uint64_t address, bool inside) {
    if (dimension == 0) return add_row(address + start_, inside);
    for (std::int64_t step = 0; step < map_.box[dimension]; step += map_.element_strides[dimension]) {
      const std::int64_t index = origin_[dimension] + step;
      walk(dimension - 1, address + index * map_.strides_bytes[dimension - 1], inside && holds(dimension, index));
    }
  }

  // A row for each pixel. The filter's base steps along W, and carries into H, D and N as it leaves its range.
  void walk_pixels(const TensorDescriptor::Coordinates& filter_offsets) {
    std::array<std::int64_t, TensorDescriptor::max_rank> base{};
    std::ranges::copy(origin_, base.begin());
    for (std::uint32_t pixel = 0; pixel < map_.pixels(); ++pixel) {
      std::uint64_t address = map_.address;
      bool inside = true;
      for (unsigned dimension = 1; dimension <= map_.last_dimension; ++dimension) {
        const std::int64_t index = base[dimension] + filter_offsets[dimension];
        address += index * map_.strides_bytes[dimension - 1];
        inside = inside && holds(dimension, index);
      }
      add_row(address + start_, inside);

      unsigned dimension = 1;
      for (; dimension < map_.last_dimension; ++dimension) {
        const auto [first, last] = map_.base_range(dimension);
        base[dimension] += map_.element_strides[dimension];
        if (base[dimension] <= last) break;
        base[dimension] = first;
      }
      if (dimension == map_.last_dimension) ++base[dimension];
    }
  }

 private:
  bool holds(unsigned dimension, std::int64_t index) const { return index >= 0 && index < map_.extent(dimension); }

  void add_row(std::uint64_t from, bool inside) {
    const std::int64_t begin = inside ? inside_begin_ : 0, end = inside ? inside_end_ : 0;
    add_run(event::Piece::no_source, 0, begin);
    add_run(from + begin, begin, end);
    add_run(event::Piece::no_source, end, row_bytes_);
    // A swizzled row takes the swizzle's whole width, even if the box is narrower.
    next_row_ += map_.swizzle != 0 ? chunk_bytes << map_.swizzle : row_bytes_;
  }

  void add_run(std::uint64_t from, std::int64_t begin, std::int64_t end) {
    while (begin < end) {
      const std::int64_t stop = map_.swizzle != 0 ? std::min(end, (begin | (chunk_bytes - 1)) + 1) : end;
      const std::uint64_t to = next_row_ + begin;
      const std::uint64_t chunk_flips = (to >> 7) & ((1 << map_.swizzle) - 1);
      pieces_.push_back({from, to ^ (chunk_flips * chunk_bytes), static_cast<std::uint32_t>(stop - begin), lane_});
      if (from != event::Piece::no_source) from += stop - begin;
      begin = stop;
    }
  }

  const TensorDescriptor& map_;
  const TensorDescriptor::Coordinates& origin_;
  std::uint64_t next_row_;
  unsigned lane_;
  std::vector<event::Piece>& pieces_;
  // In bytes: a row of the box, where it starts in a row of the tensor, and the part of it that is inside.
  std::int64_t row_bytes_, start_, inside_begin_, inside_end_;
};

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

void TensorDescriptor::list_pieces(const Request& request, std::vector<event::Piece>& pieces) const {
  BoxWalk rows(*this, request, pieces);
  is_im2col() ? rows.walk_pixels(request.filter_offsets) : rows.walk(last_dimension, address, true);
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
  map.swizzle = spec.swizzle_bytes == 0 ? 0 : std::countr_zero(spec.swizzle_bytes / chunk_bytes);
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
