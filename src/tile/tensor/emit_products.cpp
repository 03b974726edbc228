#include "stile/layout/swizzle.hpp"
#include "support/text.hpp"
#include "tile/emit/numbers.hpp"
#include "tile/emit/shared_tiles.hpp"
#include "tile/passes/rewriting.hpp"
#include "tile/tensor/emit.hpp"
#include "tile/tensor/pipeline.hpp"
#include "tile/tensor/product.hpp"
#include "tile/tensor/shared_types.hpp"

namespace stile::tile {
namespace {

std::string_view operand_type(DType dtype) {
  switch (dtype) {
    case DType::float32: return "tf32";
    case DType::float8_e4m3fn: return "e4m3";
    case DType::float8_e5m2: return "e5m2";
    case DType::int8: return "s8";
    case DType::uint8: return "u8";
    default: return ptx_type(dtype);
  }
}

Operand accumulates_of(Emitter& emitter, const Op& mma) {
  return mma.operands.size() > 3 && mma.operands[3]->type.is_scalar() ? emitter.scalar(mma.operands[3]) : always;
}

// A thread's share of a tile, from which instructions take their registers.
struct Fragments {
  Distribution held;
  Operands elements;
  std::vector<std::array<int, 2>> instruction;

  // The values of the instruction that starts at these value coordinates.
  std::vector<int> values(int batch, int row, int column) const {
    std::vector<int> found;
    for (const auto& [down, across] : instruction) {
      const std::array place{batch, row + down, column + across};
      found.push_back(held.value_at(std::span(place).last(held.rank())));
    }
    return found;
  }

  Operands at(int batch, int row, int column) const {
    Operands found;
    for (const int value : values(batch, row, column)) found.push_back(elements[value]);
    return found;
  }
};

// With zeros in the padding of k, which would reach every sum.
Fragments a_in_registers(Emitter& emitter, const Product& product, const Value* a) {
  Fragments fragments{product.a_distribution(product.k), {}, product.instruction_values(0)};
  fragments.elements = emitter.get(a, fragments.held);
  for (int value = 0; value < fragments.held.values(); ++value) {
    Operand& element = fragments.elements[value];
    element = emitter.ptx.select(emitter.is_inside(fragments.held, value, a->type.rank() - 1), element,
                                 immediate(0, element.width));
  }
  return fragments;
}

// mma.sync and fma, which read a step of k from shared memory at a time.
class ProductInRegisters {
 public:
  ProductInRegisters(Emitter& emitter, const Op& op, const Product& product)
      : emitter_(emitter), op_(op), product_(product) {}

  void emit() {
    Fragments sum{product_.sum_distribution(), {}, product_.instruction_values(2)};
    sum.elements = emitter_.get(op_.operands[2], sum.held);
    for (Operand& element : sum.elements) {
      element = emitter_.ptx.select(accumulates_of(emitter_, op_), element, immediate(0, element.width));
    }
    const bool a_is_shared = op_.operands[0]->type.kind == Type::Kind::shared;
    Fragments a = a_is_shared ? Fragments{} : a_in_registers(emitter_, product_, op_.operands[0]), b;
    for (int k = 0; k < product_.k; k += product_.step_k()) {
      if (a_is_shared) read(a, 0, k);
      read(b, 1, k);
      add_step(sum, a, b, a_is_shared ? 0 : k);
    }
    emitter_.set(op_.result(), sum.elements, sum.held);
  }

 private:
  void read(Fragments& fragments, int operand, int k) const {
    const Type& tile = op_.operands[operand]->type;
    const int axis = tile.rank() - 1 - operand, depth = std::min(product_.step_k(), product_.k - k);
    Shape shape = tile.shape;
    std::vector<int> origin(shape.size());
    shape[axis] = depth;
    origin[axis] = k;
    if (!fragments.held || fragments.held.shape() != shape) {
      fragments = {operand == 0 ? product_.a_distribution(depth) : product_.b_distribution(depth),
                   {},
                   product_.instruction_values(operand)};
    }
    fragments.elements = load_shared(emitter_, fragments.held, emitter_.scalar(op_.operands[operand]),
                                     layout_of(sliced_type(tile, origin, shape)), size_of(tile.element));
    if (product_.unit != Product::Unit::fma) return;
    fragments.elements =
        convert(emitter_.ptx, emitter_.compute_capability(), fragments.elements, tile.element, product_.sum);
  }

  void add_step(Fragments& sum, const Fragments& a, const Fragments& b, int k) const {
    const Shape& padded = sum.held.padded();
    const auto [along_batch, along_m, along_n] = product_.grid;
    const int rows = along_m * product_.step_m(), columns = along_n * product_.step_n();
    for (int batch = 0; batch < std::max(product_.batch, 1); batch += along_batch) {
      for (int column = 0; column < padded.back(); column += columns) {
        const Operands right = b.at(batch, 0, column);
        for (int row = 0; row < padded[padded.size() - 2]; row += rows) {
          const Operands left = a.at(batch, row, k), before = sum.at(batch, row, column);
          const Operands after =
              product_.unit == Product::Unit::fma ? fma(left, right, before) : mma(left, right, before);
          const std::vector<int> values = sum.values(batch, row, column);
          for (std::size_t i = 0; i < values.size(); ++i) sum.elements[values[i]] = after[i];
        }
      }
    }
  }

  Operands fma(const Operands& row, const Operands& columns, Operands sums) const {
    const std::string opcode =
        text("{}.{}", Type{product_.sum}.is_real() ? "fma.rn" : "mad.lo", ptx_type(product_.sum));
    for (std::size_t i = 0; i < columns.size(); ++i) {
      Operand& sum = sums[i % sums.size()];
      sum = emitter_.ptx.compute(sum.width, opcode, {row[i / sums.size()], columns[i], sum});
    }
    return sums;
  }

  Operands mma(const Operands& a, const Operands& b, const Operands& sums) const {
    Operands inputs = emitter_.ptx.pack(a, size_of(product_.a));
    std::ranges::copy(emitter_.ptx.pack(b, size_of(product_.b)), std::back_inserter(inputs));
    inputs.insert(inputs.end(), sums.begin(), sums.end());
    const std::string pattern =
        text("mma.sync.aligned.m16n8k{0}.row.col.{1}.{2}.{3}.{1} {4}, {5}, {6}, {7}", product_.step_k(),
             ptx_type(product_.sum), operand_type(product_.a), operand_type(product_.b), vector_pattern(0, 4),
             vector_pattern(4, 4), vector_pattern(8, 2), vector_pattern(10, 4));
    return emitter_.ptx.compute(std::vector(4, Width::b32), pattern, inputs);
  }

  Emitter& emitter_;
  const Op& op_;
  const Product& product_;
};

class Descriptors {
 public:
  Descriptors(Emitter& emitter, const Product& product, int operand, const Value* tile)
      : ptx_(emitter.ptx), form_(product, operand, tile->type) {
    const Operand warpgroup = ptx_.divide(uniform_warp(emitter), warpgroup_warps);
    const Operand group =
        ptx_.remainder(ptx_.divide(warpgroup, operand == 0 ? 1 : product.grid[1]), product.grid[1 + operand]);
    // In a cluster, a block's shared addresses carry its rank in their high bits.
    const Operand address = ptx_.bit_and(ptx_.divide(emitter.scalar(tile), 16), immediate(0x3FFF));
    low_word_ = ptx_.add(ptx_.add(address, ptx_.multiply(group, form_.group_stride / 16)),
                         static_cast<std::int64_t>(form_.descriptor & 0xFFFFFFFF));
  }

  bool transposed() const { return form_.transposed; }

  // Made where it is used: lifted out of a loop, the many descriptors would not fit in uniform registers.
  Operand at(int part, int step) const {
    const Operand descriptor = ptx_.variable(Width::b64);
    ptx_.emit(text("{{ .reg .b32 low; add.s32 low, $1, {}; mov.b64 $0, {{low, {}}}; }}",
                   (form_.parts[part] + form_.steps[step]) / 16, form_.descriptor >> 32),
              {descriptor}, {low_word_});
    return descriptor;
  }

 private:
  Ptx& ptx_;
  WgmmaOperand form_;
  Operand low_word_;
};

// Only 16-bit types can be transposed, and integers take no signs.
std::string wgmma_options(const Product& product, const std::optional<Descriptors>& a, const Descriptors& b) {
  std::string options = product.sum == DType::int32 ? "" : ", 1, 1";
  if (size_of(product.a) != 2) return options;
  if (a) options += a->transposed() ? ", 1" : ", 0";
  return options + (b.transposed() ? ", 1" : ", 0");
}

void emit_wgmma(Emitter& emitter, const Op& op, const Product& product) {
  Ptx& ptx = emitter.ptx;
  const Value* c = op.operands[2];
  const int rows = product.grid[1] * product.step_m(), columns = product.grid[2] * product.step_n();
  const int steps = product.k / product.step_k(), parts = product.m / rows;

  const Descriptors b(emitter, product, 1, op.operands[1]);
  std::optional<Descriptors> a;
  std::vector<Operands> a_words;
  if (op.operands[0]->type.kind == Type::Kind::shared) {
    a.emplace(emitter, product, 0, op.operands[0]);
  } else {
    const Fragments fragments = a_in_registers(emitter, product, op.operands[0]);
    for (int i = 0; i < steps * parts; ++i) {
      a_words.push_back(ptx.pack(fragments.at(0, i % parts * rows, i / parts * product.step_k()), size_of(product.a)));
      // No register may be written once the batch has begun.
      for (Operand& word : a_words.back()) word = word.is_constant() || word.offset != 0 ? ptx.copy_of(word) : word;
    }
  }

  Fragments sum{product.sum_distribution(), {}, product.instruction_values(2)};
  const Operand accumulates = is_zero(c) ? never : accumulates_of(emitter, op);
  sum.elements = emitter.get(c, sum.held);
  if (const Value* home = op.operands.back(); op.operands.size() > 3 && !home->type.is_scalar()) {
    const Operands registers = emitter.get(home, sum.held);
    ptx.assign(registers, std::exchange(sum.elements, registers));
  } else if (!op.attributes.flag("in_place")) {
    for (Operand& element : sum.elements) {
      element = accumulates == never ? ptx.variable(Width::b32) : ptx.copy_of(element);
    }
  }

  ptx.emit("wgmma.fence.sync.aligned");
  const std::string name = text("wgmma.mma_async.sync.aligned.m64n{}k{}.{}.{}.{}", product.step_n(), product.step_k(),
                                ptx_type(product.sum), operand_type(product.a), operand_type(product.b));
  for (int i = 0; i < steps * parts; ++i) {
    const int step = i / parts, part = i % parts;
    for (int column = 0; column < product.n; column += columns) {
      const Operands outputs = sum.at(0, part * rows, column);
      const int count = static_cast<int>(outputs.size());
      Operands inputs{b.at(column / columns, step), step > 0 ? always : accumulates};
      std::ranges::copy(a ? Operands{a->at(part, step)} : a_words[i], std::back_inserter(inputs));
      const std::string adds = inputs[1].is_constant() ? text("{}", inputs[1].offset) : text("${}", count + 1);
      ptx.emit(
          text("{} {}, {}, ${}, {}{}", name, vector_pattern(0, count),
               a ? text("${}", count + 2) : vector_pattern(count + 2, 4), count, adds, wgmma_options(product, a, b)),
          outputs, inputs);
    }
  }
  ptx.emit("wgmma.commit_group.sync.aligned");
  if (!stays_in_place(emitter.assignment, op, product.warps)) ptx.emit("wgmma.wait_group.sync.aligned 0");
  emitter.set(op.result(), sum.elements, sum.held);
}

}  // namespace

void emit_mma(Emitter& emitter, const Op& op) {
  const Product product(op, emitter.group().warps);
  if (product.unit == Product::Unit::wgmma) return emit_wgmma(emitter, op, product);
  ProductInRegisters(emitter, op, product).emit();
}

}  // namespace stile::tile
