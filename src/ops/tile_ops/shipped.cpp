#include "ops/tile_ops/shipped.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <map>
#include <mutex>

#include "ops/shapes.hpp"
#include "ops/tile/tile_kernel.hpp"
#include "stile/error.hpp"
#include "support/overlap.hpp"
#include "support/text.hpp"

namespace stile::ops {
namespace {

using Arguments = std::initializer_list<ShippedArgument>;

// The stand-ins of kernels/shipping.py.
constexpr int rows_stand_in = 101, columns_stand_in = 103;
constexpr DType index_stand_in = DType::int64;

// Kernels add two indices, and step a tile past the end.
bool needs_64_bits(const ShippedArgument& argument) {
  constexpr std::int64_t most = (1 << 30) - (1 << 20);
  const auto is_large = [](std::int64_t value) { return value > most || value < -most; };
  if (const auto* whole = std::get_if<std::int64_t>(&argument)) return is_large(*whole);
  if (const auto* fixed = std::get_if<Fixed>(&argument)) return is_large(fixed->value);
  const auto* view = std::get_if<TensorView>(&argument);
  if (!view) return false;
  const ByteRange range = byte_range(*view);
  return is_large((range.end - range.begin) / size_of(view->dtype)) || std::ranges::any_of(view->shape, is_large) ||
         std::ranges::any_of(view->strides, is_large);
}

// Each tensor's type replaces the one that its parameter was exported with, wherever that is used.
void replace_stand_ins(tile::Function& function, const std::map<DType, DType>& types, const TileGrid& grid) {
  const auto retype = [&](const tile::Values& values) {
    for (tile::Value* value : values) {
      if (const auto found = types.find(value->type.element); found != types.end()) value->type.element = found->second;
      for (int& extent : value->type.shape) {
        if (extent % rows_stand_in == 0) extent = extent / rows_stand_in * grid.rows;
        if (extent % columns_stand_in == 0) extent = extent / columns_stand_in * grid.columns;
      }
    }
  };
  retype(function.body().arguments);
  tile::walk(function.body(), [&](tile::Op& op) {
    retype(op.results);
    for (const tile::Block& block : op.blocks) retype(block.arguments);
    if (op.code != tile::Opcode::constant || !op.result()->type.is_integer()) return;
    const std::int64_t value = op.attributes.integer("value");
    if (value == rows_stand_in) op.attributes.set("value", grid.rows);
    if (value == columns_stand_in) op.attributes.set("value", grid.columns);
  });
}

tile::Function instantiate(std::string_view name, const TileGrid& grid, DType index, Arguments arguments) {
  const ExportedKernel& exported = *std::ranges::find(exported_kernels(), name, &ExportedKernel::name);
  tile::Function function = tile::parse(exported.text, name);
  tile::Block& body = function.body();
  std::map<DType, DType> types{{index_stand_in, index}};
  tile::Block constants;
  tile::ValueMap fixed_values;
  std::size_t next = 0;
  for (const ShippedArgument& argument : arguments) {
    const tile::Value* parameter = body.arguments.at(next++);
    if (const auto* view = std::get_if<TensorView>(&argument)) {
      types[parameter->type.element] = view->dtype;
      next += std::size_t{2} * view->rank();
    } else if (const auto* fixed = std::get_if<Fixed>(&argument)) {
      fixed_values[parameter] = tile::Builder{&function, &constants}.constant(parameter->type, fixed->value);
    }
  }
  replace_stand_ins(function, types, grid);
  for (const auto& [parameter, constant] : fixed_values) constant->type = parameter->type;
  replace_uses(body, fixed_values);
  body.ops.insert(body.ops.begin(), constants.ops.begin(), constants.ops.end());
  return function;
}

}  // namespace

TileGrid grid_for(const Call& call, std::int64_t rows, std::int64_t columns, int elements, int widest) {
  constexpr int usual = 64;  // 128 bytes of a 16-bit type
  int width = usual;
  if (!call.general()) {
    width = static_cast<int>(std::bit_ceil<std::uint64_t>(std::min<std::int64_t>({columns, elements, widest})));
    while (width > usual && 4 * round_up(columns, width) > 5 * round_up(columns, usual)) width /= 2;
  }
  return {elements / width, width, ceil_div(rows, elements / width) * ceil_div(columns, width)};
}

TileGrid grid_for(const Call& call, const TensorView& view, int elements, int widest) {
  return grid_for(call, view.shape[0] * view.shape[1] * view.shape[2], view.shape[3], elements, widest);
}

void launch_shipped(const Call& call, std::string_view name, const TileGrid& grid, Arguments arguments) {
  if (grid.programs > std::numeric_limits<int>::max()) {
    fail<InvalidArgument>("{}: the call needs {} blocks, and a grid has fewer than 2^31; split it", call.op(),
                          grid.programs);
  }
  const DType index = call.general() || std::ranges::any_of(arguments, needs_64_bits) ? DType::int64 : DType::int32;
  std::string key(name);
  append_bytes(key, std::array{grid.rows, grid.columns, static_cast<int>(index)});
  std::vector<tile::Argument> passed;
  passed.reserve(9 * arguments.size());
  for (const ShippedArgument& argument : arguments) {
    if (const auto* view = std::get_if<TensorView>(&argument)) {
      append_bytes(key, view->dtype);
      passed.emplace_back(*view);
      for (const Dims* dims : {&view->shape, &view->strides}) passed.insert(passed.end(), dims->begin(), dims->end());
    } else if (const auto* fixed = std::get_if<Fixed>(&argument)) {
      append_bytes(key += '=', fixed->value);
      passed.emplace_back(fixed->value);
    } else if (const auto* whole = std::get_if<std::int64_t>(&argument)) {
      key += '?';
      passed.emplace_back(*whole);
    } else {
      passed.emplace_back(std::get<double>(argument));
    }
  }

  static std::mutex mutex;
  static std::map<std::string, TileKernel> kernels;
  std::unique_lock lock(mutex);
  auto found = kernels.find(key);
  if (found == kernels.end()) found = kernels.try_emplace(key, instantiate(name, grid, index, arguments)).first;
  lock.unlock();
  found->second.launch({static_cast<unsigned>(grid.programs), static_cast<unsigned>(grid.layers)}, passed, call);
}

}  // namespace stile::ops
