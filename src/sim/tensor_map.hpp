// The simulator's encoding of a tensor map, and the boxes that one describes.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ptx/program.hpp"
#include "sim/observer.hpp"
#include "stile/tensor_map.hpp"

namespace stile::sim {

// The fields hold what tensormap.replace writes. A kernel can put any bytes here, so use one only if it has no flaw.
struct TensorDescriptor {
  static constexpr unsigned max_rank = TensorMapSpec::max_rank;
  // TMA moves, aligns and swizzles in units of this many bytes.
  static constexpr unsigned chunk_bytes = 16;
  using Coordinates = std::array<std::int32_t, max_rank>;
  // In im2col mode `box` holds the channels, the pixels plus this mark, and then the Corners along W, H and D.
  static constexpr std::uint32_t im2col_mark = 1U << 31;
  struct Corners {
    std::int16_t lower, upper;
  };

  std::uint64_t address;
  std::array<std::uint64_t, max_rank> strides_bytes;  // of dimensions 1 and up; the last is not used
  std::array<std::uint32_t, max_rank> dims;           // 0 stands for 2^32
  std::array<std::uint32_t, max_rank> box;
  std::array<std::uint32_t, max_rank> element_strides;
  std::uint32_t last_dimension;  // the rank, less one
  std::uint32_t element_type, interleave, swizzle, nan_fill;

  // Empty if there is none.
  std::string flaw() const;
  // None for the tf32 types, which round as they copy.
  std::optional<ptx::Type> type() const;
  bool flushes_subnormals() const;

  std::int64_t extent(unsigned dimension) const { return std::int64_t{dims[dimension] - 1} + 1; }

  bool is_im2col() const { return (box[1] & im2col_mark) != 0 && last_dimension >= 2; }
  std::uint32_t pixels() const { return box[1] - im2col_mark; }
  // The first and last place of a filter's base along W, H or D, which are dimensions 1 and up.
  std::pair<std::int64_t, std::int64_t> base_range(unsigned dimension) const;
  // The bits that a corner or a filter offset has.
  unsigned offset_bits() const { return 16 / (last_dimension - 1); }

  struct Request {
    Coordinates origin;
    Coordinates filter_offsets;  // in im2col mode, by dimension
    std::uint64_t tile;          // a shared address
    bool for_store;
    unsigned lane;
  };
  // The pieces of a load. Elements outside the tensor are fill. For a store, the rest of a row's last 16 bytes count as
  // inside, since the card writes them.
  void list_pieces(const Request& request, std::vector<event::Piece>& pieces) const;
};
static_assert(sizeof(TensorDescriptor) == sizeof(TensorMap));

TensorMap encode_tensor_map(const TensorMapSpec& spec);

}  // namespace stile::sim
