// The runs of bytes that one TMA copy moves.
#include <algorithm>

#include "sim/module.hpp"
#include "sim/tensor_map.hpp"

namespace stile::sim {
namespace {

// Writes one box into shared memory, a row at a time.
class BoxWalk {
 public:
  BoxWalk(const TensorDescriptor& map, const TensorDescriptor::Request& request, std::vector<event::Piece>& pieces)
      : map_(map), origin_(request.origin), next_row_(request.tile), lane_(request.lane), pieces_(pieces) {
    const std::int64_t element_bytes = ptx::bytes_of(map.type().value_or(ptx::Type::tf32));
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
  static constexpr unsigned chunk_bytes = TensorDescriptor::chunk_bytes;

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

void TensorDescriptor::list_pieces(const Request& request, std::vector<event::Piece>& pieces) const {
  BoxWalk rows(*this, request, pieces);
  is_im2col() ? rows.walk_pixels(request.filter_offsets) : rows.walk(last_dimension, address, true);
}

}  // namespace stile::sim
