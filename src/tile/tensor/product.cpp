#include "tile/tensor/product.hpp"

#include <algorithm>
#include <limits>

#include "stile/layout/atoms.hpp"
#include "stile/layout/descriptor.hpp"
#include "tile/passes/rewriting.hpp"
#include "tile/tensor/shared_types.hpp"

namespace stile::tile {
namespace {

using Unit = Product::Unit;

constexpr std::array<std::string_view, 3> unit_names = {"wgmma", "mma_sync", "fma"};
constexpr int depth_bytes = 32;  // of every tensor-core instruction

int group_threads(Unit unit) {
  if (unit == Unit::fma) return 1;
  return unit == Unit::wgmma ? warpgroup_warps * warp_size : warp_size;
}

// The widest wgmma that divides `columns`, or 0.
int wgmma_width(int columns, DType sum) {
  for (int width = std::min(columns, 256) / 8 * 8; width > 0; width -= 8) {
    if (columns % width == 0 && (sum != DType::int32 || width <= 32 || width % 16 == 0)) return width;
  }
  return 0;
}

MmaLayouts atom_of(const Product& product) {
  const int bits = 8 * size_of(product.a), m = product.step_m(), n = product.step_n(), k = product.step_k();
  if (product.unit == Unit::wgmma) return wgmma_layouts(n, bits);
  if (product.unit == Unit::mma_sync) {
    MmaLayouts atom = mma_sync_layouts(k, bits);
    for (ThreadValueLayout* operand : {&atom.a, &atom.b}) {
      const Layout pairs(tuple(operand->rows, 4, 2), tuple(1, 2 * operand->rows, operand->rows));
      if (product.pairs_terms) operand->layout = composition(pairs, operand->layout);
    }
    return atom;
  }
  const auto alone = [](int rows, int columns) {
    return ThreadValueLayout{make_layout(Layout(1, 0), column_major(rows, columns)), rows, columns};
  };
  return {alone(m, k), alone(n, k), alone(m, n)};
}

MmaLayouts layouts_of(const Product& product, int depth) {
  const auto [along_batch, along_m, along_n] = product.grid;
  const Layout groups = product.unit == Unit::fma ? row_major(along_m, along_n) : column_major(along_m, along_n);
  return tiled_mma(atom_of(product), groups, round_up(product.m, along_m * product.step_m()),
                   round_up(product.n, along_n * product.step_n()), round_up(depth, product.step_k()));
}

// One matrix's layout, repeated over the batch and over the threads that are left.
Distribution distribute(const Product& product, const ThreadValueLayout& matrix, int rows, int columns) {
  const int side_by_side = product.grid[0], batch = round_up(std::max(product.batch, 1), side_by_side);
  const Layout spaced = composition(Layout(matrix.rows * matrix.columns, batch), matrix.layout);
  const Index replicas = product.warps * warp_size / (matrix.threads() * side_by_side);
  const Layout layout = make_layout(coalesce(make_layout(spaced.mode(0), Layout(side_by_side, 1), Layout(replicas, 0))),
                                    coalesce(make_layout(spaced.mode(1), Layout(batch / side_by_side, side_by_side))));
  const int padded_rows = static_cast<int>(matrix.rows), padded_columns = static_cast<int>(matrix.columns);
  if (product.batch == 0) return {{rows, columns}, {padded_rows, padded_columns}, layout};
  return {{product.batch, rows, columns}, {batch, padded_rows, padded_columns}, layout};
}

// In rough units of time for one group: its products, and then the operands that it reads.
double cost_of(const Product& product, bool chained) {
  const auto [along_batch, along_m, along_n] = product.grid;
  if (product.unit == Unit::wgmma && (product.m % (64 * along_m) != 0 || product.n % (8 * along_n) != 0)) {
    return std::numeric_limits<double>::infinity();
  }
  const double batches = ceil_div(std::max(product.batch, 1), along_batch);
  const double rows = round_up(ceil_div(product.m, along_m), product.step_m());
  const double columns = round_up(ceil_div(product.n, along_n), product.step_n());
  const double reading = chained || product.unit == Unit::wgmma ? rows : rows + columns;
  // Groups that would only hold padding had better repeat the work of others.
  return batches * (rows * columns + reading * 4) + 1e-6 * (along_batch + along_m + 2 * along_n);
}

}  // namespace

Product::Product(const Op& op, int warps)
    : a(op.operands[0]->type.element), b(op.operands[1]->type.element), sum(op.result()->type.element), warps(warps) {
  const Shape& shape = op.result()->type.shape;
  batch = shape.size() == 3 ? shape[0] : 0;
  m = shape[shape.size() - 2];
  n = shape.back();
  k = op.operands[0]->type.shape.back();
  unit = static_cast<Unit>(std::ranges::find(unit_names, op.attributes.text("unit", "fma")) - unit_names.begin());
  if (op.attributes.find("grid")) std::ranges::copy(op.attributes.list("grid"), grid.begin());
  pairs_terms =
      a == DType::float32 && op.attributes.flag("automatic") && op.operands[0]->type.kind != Type::Kind::shared;
}

const char* Product::wgmma_needs() const {
  if (warps % warpgroup_warps != 0) return "whole warpgroups of 4 warps";
  if (batch != 0) return "tiles of two axes";
  if (m % 64 != 0 || n % 8 != 0) return "an m that is a multiple of 64, and an n that is a multiple of 8";
  if (k * size_of(a) % depth_bytes != 0) return "a k that is a multiple of 32 bytes";
  return nullptr;
}

void Product::choose_unit(int compute_capability, bool may_round) {
  const bool has_instruction = sum == DType::int32 ? size_of(a) == 1 && a != DType::boolean
                                                   : sum == DType::float32 && (size_of(a) < 4 || may_round);
  if (!has_instruction || compute_capability < 80 || k < 8) {
    unit = Unit::fma;
  } else {
    unit = compute_capability == 90 && !wgmma_needs() ? Unit::wgmma : Unit::mma_sync;
  }
}

void Product::choose_grid(bool chained) {
  const int groups = warps * warp_size / group_threads(unit);
  // So that no warp is split unevenly, threads are dealt out in powers of two.
  const auto divides = [&](int count) {
    return groups % count == 0 && (unit != Unit::fma || (count & (count - 1)) == 0);
  };
  Product trial = *this;
  double least = std::numeric_limits<double>::infinity();
  for (int along_batch = 1; along_batch <= std::min(groups, std::max(batch, 1)); ++along_batch) {
    for (int along_m = 1; along_batch * along_m <= groups; ++along_m) {
      for (int along_n = 1; along_batch * along_m * along_n <= groups; ++along_n) {
        if (!divides(along_batch * along_m * along_n)) continue;
        trial.grid = {along_batch, along_m, along_n};
        if (const double cost = cost_of(trial, chained && unit != Unit::fma); cost < least) {
          least = cost;
          grid = trial.grid;
        }
      }
    }
  }
}

void Product::record(Op& op) const {
  op.attributes.set("unit", std::string(unit_names[static_cast<int>(unit)]));
  op.attributes.set("grid", std::vector<int>(grid.begin(), grid.end()));
}

int Product::step_m() const {
  if (unit == Unit::fma) return 1;
  return unit == Unit::wgmma ? 64 : 16;
}

int Product::step_n() const {
  if (unit == Unit::fma) return n % (4 * grid[2]) == 0 ? 4 : 1;
  return unit == Unit::wgmma ? wgmma_width(n / grid[2], sum) : 8;
}

int Product::step_k() const { return unit == Unit::fma ? std::min(k, 16 / size_of(a)) : depth_bytes / size_of(a); }

std::vector<std::array<int, 2>> Product::instruction_values(int operand) const {
  const MmaLayouts atom = atom_of(*this);
  const ThreadValueLayout tile = std::array{atom.a, atom.b, atom.c}[operand];
  const Layout values = tile.layout.mode(1);
  std::vector<std::array<int, 2>> places;
  for (int value = 0; value < values.size(); ++value) {
    const int row = static_cast<int>(values(value) % tile.rows), column = static_cast<int>(values(value) / tile.rows);
    places.push_back(operand == 1 ? std::array{column, row} : std::array{row, column});
  }
  return places;
}

Distribution Product::sum_distribution() const { return distribute(*this, layouts_of(*this, step_k()).c, m, n); }

Distribution Product::a_distribution(int depth) const {
  return distribute(*this, layouts_of(*this, depth).a, m, depth);
}

Distribution Product::b_distribution(int depth) const {
  const Distribution by_column = distribute(*this, layouts_of(*this, depth).b, n, depth);
  return by_column.transposed(batch == 0 ? std::vector{1, 0} : std::vector{0, 2, 1});
}

bool Product::can_read(int operand, const Type& tile) const {
  return unit != Unit::wgmma || is_accepted([&] { const WgmmaOperand read(*this, operand, tile); });
}

WgmmaOperand::WgmmaOperand(const Product& product, int operand, const Type& tile) {
  const SwizzledLayout layout = layout_of(tile);
  const int bytes = size_of(tile.element), groups = product.grid[1 + operand];
  const Layout down = logical_divide(layout.layout.mode(operand), operand == 0 ? product.step_m() : product.step_n());
  const Layout along = logical_divide(layout.layout.mode(1 - operand), product.step_k());
  const MatrixDescriptor form = matrix_descriptor({layout.swizzle, make_layout(down.mode(0), along.mode(0))}, bytes);
  descriptor = form.bits();
  transposed = form.major == Major::column;

  const Layout part_starts = down.mode(1), step_starts = along.mode(1);
  if (groups > 1) group_stride = static_cast<int>(part_starts(1)) * bytes;
  for (int part = 0; part < part_starts.size(); part += groups) {
    parts.push_back(static_cast<int>(layout.offset + part_starts(part)) * bytes);
  }
  for (int step = 0; step < step_starts.size(); ++step) steps.push_back(static_cast<int>(step_starts(step)) * bytes);

  // An instruction starts in the first row of a core, and only along k may it start inside a span.
  const int core_bytes = form.span_bytes == 16 ? 16 : 8 * form.span_bytes;
  for (int part = 0; part < part_starts.size(); ++part) {
    const int start = static_cast<int>(layout.offset + part_starts(part)) * bytes;
    for (const int step : steps) {
      const int in_core = (start + step) % core_bytes;
      const bool aligned = in_core == 0 || (!transposed && in_core < form.span_bytes && in_core % depth_bytes == 0);
      if (!aligned || start != parts[part / groups] + part % groups * group_stride) {
        refuse("wgmma cannot use the tile ", layout, ": the parts that its instructions read must be evenly spaced, ",
               "and each must start a core of 8 rows of ", form.span_bytes, " bytes");
      }
    }
  }
}

}  // namespace stile::tile
