// TMA, and the instructions that edit a tensor map on the device.
#include <algorithm>
#include <cstddef>

#include "sim/access.hpp"
#include "sim/cluster.hpp"
#include "sim/exec/families.hpp"
#include "sim/exec/memory_modifiers.hpp"
#include "sim/exec/payload.hpp"
#include "sim/exec/transfer.hpp"
#include "sim/relaxed.hpp"
#include "sim/tensor_map.hpp"
#include "support/text.hpp"

namespace stile::sim {
namespace {

using event::Piece;
using event::Space;
using FaultKind = event::Fault::Kind;

constexpr unsigned map_bytes = sizeof(TensorMap);
constexpr unsigned tile_alignment = 128;
// The card writes this pair of bytes for elements of every size.
constexpr std::byte nan_fill[] = {std::byte{0xf7}, std::byte{0x7f}};

// [map, {x, y, ...}]
struct TensorOperand {
  Address map;
  Registers coordinates, filter_offsets;
  bool stores, im2col;

  TensorOperand(Decoder& d, bool stores) : stores(stores) {
    const std::size_t rank = d.choice({"1d", "2d", "3d", "4d", "5d"}) + 1;
    im2col = d.optional_choice({"tile", stores ? "im2col_no_offs" : "im2col"}) == 1U;
    if (im2col && rank < 3) d.malformed("im2col needs a tensor of 3 to 5 dimensions");
    const ptx::Operand& operand = d.take();
    if (operand.kind != ptx::Operand::Kind::address || operand.elements.size() != 2) {
      d.malformed("the tensor must be given as [map, {coordinates}]");
    }
    map = d.address(operand, Address::Space::generic);
    coordinates = d.source_vector(operand.elements[1], Type::s32, rank);
  }

  // They stand after a load's mbarrier.
  void take_filter_offsets(Decoder& d) {
    if (im2col && !stores) filter_offsets = d.source_vector(Type::u16, coordinates.size() - 2);
  }

  TensorDescriptor descriptor(Warp& warp, unsigned lane) const {
    const Place place = resolve(warp, map, lane);
    const auto name = [&] { return warp.cluster().launch.describe(place.space, place.address); };
    if (place.space == Space::shared || place.space == Space::local) {
      warp.fault(FaultKind::out_of_bounds, lane,
                 text("the tensor map at {} must be in global or constant memory, or a __grid_constant__", name()));
    }
    if (place.address % alignof(TensorMap) != 0) {
      warp.fault(FaultKind::misaligned, lane, text("the tensor map at {} is not aligned to 64 bytes", name()));
    }
    TensorDescriptor descriptor;
    copy_relaxed(&descriptor, host_bytes(warp, lane, place, map_bytes, /*writes=*/false), sizeof descriptor);
    std::string flaw = descriptor.flaw();
    if (flaw.empty() && descriptor.last_dimension + 1 != coordinates.size()) {
      flaw = text("its rank is {}", descriptor.last_dimension + 1);
    }
    if (flaw.empty() && descriptor.is_im2col() != im2col) {
      flaw = im2col ? "it is tiled, and the instruction is in im2col mode" : "it is for im2col mode";
    }
    if (!flaw.empty()) warp.fault(FaultKind::trap, lane, text("{} cannot be used: {}", name(), flaw));
    if (descriptor.interleave != 0 || !descriptor.type()) {
      fail<NoVerdict>("{}: the simulator does not support tensor maps that interleave or round to tf32",
                      warp.cluster().launch.position_of(*warp.instruction->source));
    }
    return descriptor;
  }

  TensorDescriptor::Coordinates origin(const Warp& warp, unsigned lane, Type type) const {
    TensorDescriptor::Coordinates origin{};
    for (std::size_t i = 0; i < coordinates.size(); ++i) origin[i] = warp.read<std::int32_t>(coordinates[i], lane);
    if (std::int64_t{origin[0]} * ptx::bytes_of(type) % 16 != 0) {
      warp.fault(FaultKind::misaligned, lane,
                 text("the box starts at element {} of a row, which is not a multiple of 16 bytes", origin[0]));
    }
    if (const std::int32_t least = *std::min_element(origin.begin(), origin.end()); stores && least < 0) {
      warp.fault(FaultKind::out_of_bounds, lane, text("a store cannot start at the negative coordinate {}", least));
    }
    return origin;
  }

  TensorDescriptor::Coordinates offsets(const Warp& warp, unsigned lane, const TensorDescriptor& descriptor,
                                        const TensorDescriptor::Coordinates& origin) const {
    TensorDescriptor::Coordinates offsets{};
    for (unsigned i = 1; im2col && i < descriptor.last_dimension; ++i) {
      if (const auto [first, last] = descriptor.base_range(i); origin[i] < first || origin[i] > last) {
        warp.fault(FaultKind::out_of_bounds, lane,
                   text("coordinate {} is {}, outside the map's corners at {} and {}", i, origin[i], first, last));
      }
      if (!stores) offsets[i] = warp.read<std::uint16_t>(filter_offsets[i - 1], lane);
      if (offsets[i] >> descriptor.offset_bits() != 0) {
        warp.fault(FaultKind::trap, lane,
                   text("the im2col offset {} must be below {}", offsets[i], 1 << descriptor.offset_bits()));
      }
    }
    return offsets;
  }
};

struct TensorCopy {
  TensorOperand tensor;
  Address tile;
  Completion completion;
  std::optional<Reduction::Operation> operation;

  void operator()(Warp& warp) const {
    if (operation && !warp.take_turn()) return;
    for (const unsigned lane : LanesOf{warp.active}) {
      const TensorDescriptor map = tensor.descriptor(warp, lane);
      const Type type = map.type().value_or(Type::b8);
      AsyncCopy copy{event::Copy::Kind::tensor, Space::global, Space::shared};
      const TensorDescriptor::Coordinates origin = tensor.origin(warp, lane, type);
      map.list_pieces({origin, tensor.offsets(warp, lane, map, origin),
                       resolve_in(Space::shared, warp, tile, lane, tile_alignment), tensor.stores, lane},
                      copy.pieces);
      for (std::size_t i = 0; map.nan_fill != 0 && i < copy.fill.size(); ++i) copy.fill[i] = nan_fill[i % 2];
      if (tensor.stores) reverse(copy);
      if (operation) copy.reduction = {*operation, type, map.flushes_subnormals()};
      if (copy.reduction && !copy.reduction->is_defined()) {
        warp.fault(FaultKind::trap, lane, text("the operation is not defined for a tensor of .{}", ptx::name_of(type)));
      }
      if (!completion.deliver(warp, lane, copy)) return;
    }
  }

  // A store is a load run backwards, without the elements that are outside the tensor.
  static void reverse(AsyncCopy& copy) {
    std::erase_if(copy.pieces, [](const Piece& piece) { return piece.from == Piece::no_source; });
    for (Piece& piece : copy.pieces) std::swap(piece.from, piece.to);
    std::swap(copy.from, copy.to);
  }
};

// cp.async.bulk.tensor.Nd.shared.global{.mode}.completion{.multicast::cluster}
//     [tile], [map, {x}], [mbarrier]{, {offsets}}{, mask}
// cp{.reduce}.async.bulk.tensor.Nd.global.shared{.op}{.mode}.bulk_group [map, {x}], [tile]
void decode_tensor_copy(Decoder& d, std::optional<Reduction::Operation> operation) {
  const auto spaces = take_copy_spaces(d);
  const bool stores = spaces.first == Address::Space::global;
  if (stores ? operation >= Reduction::Operation::exch : spaces.second != Address::Space::global || operation) {
    d.malformed("it has no such direction or operation");
  }
  Address tile;
  if (!stores) tile = d.address(spaces.first);
  TensorOperand tensor(d, stores);
  if (stores) tile = d.address(spaces.second);
  Completion completion(d, spaces.first);
  tensor.take_filter_offsets(d);
  completion.take_multicast(d);
  take_cache_hints(d);
  d.emit(TensorCopy{tensor, tile, completion, operation});
}

// cp.async.bulk.prefetch.tensor.Nd.L2.global{.mode}{.hint} [map, {x}]{, {offsets}}{, policy}
void decode_tensor_prefetch(Decoder& d) {
  d.require("L2");
  d.require("global");
  TensorOperand tensor(d, /*stores=*/false);
  tensor.take_filter_offsets(d);
  take_cache_hints(d);
  d.emit([=](Warp& warp) {
    for (const unsigned lane : LanesOf{warp.active}) tensor.descriptor(warp, lane);
  });
}

// tensormap.replace.tile.field{.space}.b1024.type [map]{, dimension}, value
void decode_replace(Decoder& d) {
  struct Field {
    std::size_t offset;
    std::int64_t count = 1;
    Type type = Type::b32;
  };
  using Map = TensorDescriptor;
  constexpr Field fields[] = {{offsetof(Map, address), 1, Type::b64},
                              {offsetof(Map, strides_bytes), Map::max_rank, Type::b64},
                              {offsetof(Map, dims), Map::max_rank},
                              {offsetof(Map, box), Map::max_rank},
                              {offsetof(Map, element_strides), Map::max_rank},
                              {offsetof(Map, last_dimension)},
                              {offsetof(Map, element_type)},
                              {offsetof(Map, interleave)},
                              {offsetof(Map, swizzle)},
                              {offsetof(Map, nan_fill)}};
  const Field field = fields[d.choice({"global_address", "global_stride", "global_dim", "box_dim", "element_stride",
                                       "rank", "elemtype", "interleave_layout", "swizzle_mode", "fill_mode"})];
  d.require("tile");
  d.require("b1024");
  Access access{
      .address = d.address(d.space()), .bytes = ptx::bytes_of(field.type), .kind = event::Access::Kind::store};
  const std::int64_t dimension = field.count > 1 ? d.immediate() : 0;
  if (dimension < 0 || dimension >= field.count) d.malformed("the dimension must be from 0 to 4");
  access.address.offset += field.offset + dimension * access.bytes;
  emit_store(d, access, Payload::source(d, d.type({field.type}), 1));
}

// tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.scope.sync.aligned [to], [from], 128
void decode_publish(Decoder& d) {
  const auto spaces = take_copy_spaces(d);
  for (const std::string_view modifier : {"tensormap::generic", "release", "sync", "aligned"}) d.require(modifier);
  take_scope(d, event::Scope::gpu);
  const Address to = d.address(spaces.first), from = d.address(spaces.second);
  if (d.immediate() != map_bytes) d.malformed("the size must be 128");
  d.meet(Meeting::warp);
  d.emit([=](Warp& warp) {
    const unsigned lane = first_lane(warp.active);
    const std::uint64_t source = resolve_in(Space::shared, warp, from, lane, alignof(TensorMap));
    const std::uint64_t target = resolve_in(Space::global, warp, to, lane, alignof(TensorMap));
    copy_relaxed(host_bytes(warp, lane, {Space::global, target}, map_bytes, /*writes=*/true),
                 host_bytes(warp, lane, {Space::shared, source}, map_bytes, /*writes=*/false), map_bytes);
    ++warp.cluster().effects;
    if (warp.observer() != nullptr) warp.observer()->warp_sync(warp.lanes(), /*orders_memory=*/true);
  });
}

}  // namespace

Opcodes tensor_copy_opcodes() {
  return {{"cp.async.bulk.tensor", [](Decoder& d) { decode_tensor_copy(d, std::nullopt); }},
          {"cp.reduce.async.bulk.tensor", [](Decoder& d) { decode_tensor_copy(d, Reduction::take_operation(d)); }},
          {"cp.async.bulk.prefetch.tensor", decode_tensor_prefetch},
          {"tensormap.replace", decode_replace},
          {"tensormap.cp_fenceproxy", decode_publish}};
}

}  // namespace stile::sim
