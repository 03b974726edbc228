#include "tile/tensor/streams.hpp"

#include <algorithm>

#include "tile/passes/passes.hpp"
#include "tile/tensor/dots.hpp"
#include "tile/tensor/shared_types.hpp"
#include "tile/tensor/tensor_maps.hpp"

namespace stile::tile {
namespace {

// Fills in how it is loaded. False if it cannot be, asynchronously.
bool describe_stream(Stream& stream, const Survey& survey, Block& body) {
  const Op& load = *stream.load;
  const Type& type = load.result()->type;
  if (stream.box) {
    stream.tile = staging_type(load.result(), stream.box->contiguous, body, survey.warps(load));
    stream.place = box_coordinates(Insertion::before(survey.unit.function, body, load), *stream.box, stream.tile);
    return tma_can_copy(stream.tile);
  }
  if (load.code != Opcode::load) return false;
  Value *pointers = load.operands[0], *mask = load.operands.size() > 1 ? load.operands[1] : nullptr;
  int axis = survey.facts.contiguous_axis(pointers);
  if (axis < 0) axis = type.rank() - 1;
  const int vector = survey.facts.vector_length(pointers, mask, axis);
  stream.place = mask ? Values{pointers, mask} : Values{pointers};
  stream.tile = staging_type(load.result(), axis, body, survey.warps(load));
  stream.attributes = {{"axis", axis}, {"vector", vector}};
  return vector * size_of(type.element) >= least_copy_bytes;
}

}  // namespace

Survey::Survey(Compilation& unit)
    : unit(unit),
      facts(unit),
      outline(unit.function),
      kernel(unit.function, facts, unit.function.body()),
      finder(unit, facts, outline) {}

std::optional<Box> Survey::box_of(const Op& load) {
  // TMA reads by another path than threads write, so it keeps to arrays that the kernel leaves alone.
  if (!has_tma(unit) || kernel.may_write(load.operands[0])) return std::nullopt;
  const std::optional<Box> box = finder.find(load);
  const Type& type = load.result()->type;
  return box && tma_can_copy(swizzled_type(type.element, type.shape, box->contiguous)) ? box : std::nullopt;
}

std::vector<Stream> find_streams(Survey& survey, Op& loop, const MemoryEffects& effects) {
  Block& body = loop.blocks[0];
  std::vector<Stream> streams;
  for (Op* op : std::vector(body.ops)) {
    if (op->code != Opcode::load && op->code != Opcode::load_tile) continue;
    const Type& type = op->result()->type;
    if (type.is_scalar() || type.is_pointer() || type.is_bool() || effects.may_write(op->operands[0])) continue;
    streams.push_back({op, survey.box_of(*op)});
  }
  // With both kinds of copy a loop has the waits of both, so pointers go by TMA only if all matrices can.
  const auto is_left_out = [](const Stream& stream) { return !stream.box && stream.load->result()->type.rank() > 1; };
  if (std::ranges::any_of(streams, is_left_out)) {
    for (Stream& stream : streams) {
      if (stream.load->code == Opcode::load) stream.box.reset();
    }
  }
  std::vector<Stream> described;
  for (Stream& stream : streams) {
    if (describe_stream(stream, survey, body)) described.push_back(std::move(stream));
  }
  return described;
}

void expand_other_boxes(Compilation& unit, const std::vector<Op*>& loops) {
  if (loops.empty()) return;
  Survey survey(unit);
  std::vector<std::pair<Op*, Values>> expanded;
  for (Op* loop : loops) {
    for (Op* load : ops_with(loop->blocks[0], Opcode::load_tile)) {
      if (load->attributes.flag("pad_nan") || survey.box_of(*load)) continue;
      const Insertion at = Insertion::before(unit.function, survey.outline.block_of(*load), *load);
      const auto [pointers, mask] = tile_pointers(at, *load);
      expanded.emplace_back(load,
                            mask ? Values{pointers, mask, at.constant(load->result()->type, 0)} : Values{pointers});
    }
  }
  for (const auto& [load, operands] : expanded) *load = {Opcode::load, operands, load->results, {}, {}, load->location};
  if (expanded.empty()) return;
  split_pointers(unit);
  simplify(unit);
}

}  // namespace stile::tile
