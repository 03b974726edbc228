// Loops and branches. A value that they leave unchanged is not carried, so that the passes see it as it is.
#include <algorithm>

#include "tile/language/rules.hpp"
#include "tile/passes/loops.hpp"

namespace stile::tile::language {
namespace {

// Sends ops to a block for as long as it lives. The location stays when an error passes.
class Inside {
 public:
  explicit Inside(Block& block) : builder_(builder()), outer_(std::exchange(builder_.block, &block)) {}
  Inside(const Inside&) = delete;
  ~Inside() { builder_.block = outer_; }

 private:
  Builder& builder_;
  Block* outer_;
};

// Adds to a block, and comes back to the line from which it was asked.
void extend(Block& block, const std::function<void()>& body) {
  const Location* line = builder().location;
  const Inside inside(block);
  body();
  builder().location = line;
}

Tile scalar_condition(const Tile& condition) {
  if (condition.type().elements() != 1) {
    refuse("a condition must be a scalar, not {}; use where, or reduce it", describe(condition));
  }
  return cast(reshape(condition, {}), DType::boolean);
}

Tiles new_arguments(Block& block, const Tiles& like) {
  Values added;
  for (const Tile& tile : like) added.push_back(builder().function->new_value(tile.type()));
  block.arguments.insert(block.arguments.end(), added.begin(), added.end());
  return tiles_of(added);
}

// The results of a block, which must be as `expected` are. A weak number takes the type.
void set_results(Block& block, const Tiles& results, const Tiles& expected, std::string_view what) {
  if (results.size() != expected.size()) refuse("{} gives {} values, not {}", what, results.size(), expected.size());
  extend(block, [&] {
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Tile& wanted = expected[i];
      const Tile result = results[i].is_weak() ? promote(what, results[i], wanted).first : results[i];
      if (result.type() != wanted.type()) {
        refuse("{} gives {} in place of {}", what, describe(result), describe(wanted));
      }
      block.results.push_back(result.value());
    }
  });
}

Op* place(Opcode code, Values operands, std::vector<Block> blocks, Attributes attributes = {}) {
  std::vector<Type> types;
  for (const Value* result : blocks.back().results) types.push_back(result->type);
  Op* op = builder().op(code, std::move(operands), types, std::move(attributes));
  op->blocks = std::move(blocks);
  return op;
}

// The last block is the body. Each block's arguments end with the carried values.
Tiles place_loop(Opcode code, Values operands, const Tiles& initial, std::vector<Block> blocks,
                 Attributes attributes = {}) {
  Block& body = blocks.back();
  const std::size_t count = initial.size();
  const Values starts = values_of(initial), next = body.results;
  const Values carried(body.arguments.end() - count, body.arguments.end());
  ValueMap unchanged;
  body.results.clear();
  for (std::size_t i = 0; i < count; ++i) {
    if (next[i] == carried[i]) {
      for (Block& block : blocks) unchanged[block.arguments[block.arguments.size() - count + i]] = starts[i];
    } else {
      operands.push_back(starts[i]);
      body.results.push_back(next[i]);
    }
  }
  for (Block& block : blocks) {
    std::erase_if(block.arguments, [&](const Value* argument) { return unchanged.contains(argument); });
    if (!unchanged.empty()) replace_uses(block, unchanged);
  }
  auto result = place(code, std::move(operands), std::move(blocks), std::move(attributes))->results.begin();
  Tiles after;
  for (std::size_t i = 0; i < count; ++i) after.push_back(next[i] == carried[i] ? initial[i] : Tile(*result++));
  return after;
}

Tiles all_strong(Tiles tiles) {
  for (Tile& tile : tiles) tile = strong(tile);
  return tiles;
}

struct Range {
  Tiles bounds;  // start, end and step, as scalars of one type
  DType index;
};

Range loop_range(const Tile& start, const Tile& end, const Tile& step) {
  Tiles bounds = all_strong({start, end, step});
  Tile index = strong(0);
  for (Tile& bound : bounds) {
    if (!is_whole(bound.type()) || bound.type().elements() != 1) {
      refuse("a range takes integer scalars, not {}", describe(bound));
    }
    bound = reshape(bound, {});
    index = promote("range", index, cast(0, bound.dtype())).first;
  }
  const auto* stride = std::get_if<std::int64_t>(step.literal());
  if (stride && *stride == 0) refuse("the step of a range must not be 0");
  // An unsigned index would turn a negative bound or step into a huge one.
  const auto may_be_negative = [](const Tile& bound) { return !is_plainly_not_negative(bound.value()); };
  const bool needs_sign = !index.type().is_signed() && std::ranges::any_of(bounds, may_be_negative);
  for (Tile& bound : bounds) bound = cast(bound, needs_sign ? DType::int64 : index.dtype());
  return {bounds, index.dtype()};
}

}  // namespace

Block record(const std::function<void()>& body) {
  Block block;
  extend(block, body);
  return block;
}

void append(const Block& recorded) {
  std::vector<Op*>& ops = builder().block->ops;
  ops.insert(ops.end(), recorded.ops.begin(), recorded.ops.end());
}

Tiles for_loop(const Tile& start, const Tile& end, const Tile& step, const Tiles& initial,
               const std::function<Tiles(const Tile&, const Tiles&)>& body, const LoopOptions& options) {
  const Range range = loop_range(start, end, step);
  const Tiles first = all_strong(initial);
  Block block;
  const Tile counter = new_arguments(block, {range.bounds[0]})[0];
  const Tiles carried = new_arguments(block, first);
  Tiles next;
  extend(block, [&] { next = body(cast(counter, range.index), carried); });
  set_results(block, next, first, "the loop's body");

  Attributes attributes;
  if (options.stages) attributes.set("stages", std::max(*options.stages, 1));
  if (options.unroll) attributes.set("unroll", std::max(*options.unroll, 1));
  if (options.flatten) attributes.set("flatten", 1);
  return place_loop(Opcode::for_loop, values_of(range.bounds), first, {std::move(block)}, attributes);
}

Tiles while_loop(const Tiles& initial, const std::function<Tile(const Tiles&)>& condition,
                 const std::function<Tiles(const Tiles&)>& body) {
  const Tiles first = all_strong(initial);
  Block test, work;
  Tiles next;
  extend(test, [&] { test.results = {scalar_condition(condition(new_arguments(test, first))).value()}; });
  extend(work, [&] { next = body(new_arguments(work, first)); });
  set_results(work, next, first, "the loop's body");
  return place_loop(Opcode::while_loop, {}, first, {std::move(test), std::move(work)});
}

Tiles branch(const Tile& condition, Block if_true, const Tiles& true_results, Block if_false,
             const Tiles& false_results) {
  Value* test = scalar_condition(condition).value();
  Tiles expected = all_strong(true_results);
  for (std::size_t i = 0; i < std::min(expected.size(), false_results.size()); ++i) {
    if (true_results[i].is_weak()) expected[i] = promote("a branch", true_results[i], false_results[i]).first;
  }
  set_results(if_true, expected, expected, "the first arm");
  set_results(if_false, false_results, expected, "the second arm");

  const Values left = std::exchange(if_true.results, {}), right = std::exchange(if_false.results, {});
  for (std::size_t i = 0; i < left.size(); ++i) {
    if (left[i] == right[i]) continue;
    if_true.results.push_back(left[i]);
    if_false.results.push_back(right[i]);
  }
  auto result = place(Opcode::branch, {test}, {std::move(if_true), std::move(if_false)})->results.begin();
  Tiles after;
  for (std::size_t i = 0; i < left.size(); ++i) after.emplace_back(left[i] == right[i] ? left[i] : *result++);
  return after;
}

Tiles branch(const Tile& condition, const std::function<Tiles()>& if_true, const std::function<Tiles()>& if_false) {
  Tiles left, right;
  Block first = record([&] { left = if_true(); });
  Block second = record([&] { right = if_false(); });
  return branch(condition, std::move(first), left, std::move(second), right);
}

void exit_program() { builder().op(Opcode::exit, {}); }

}  // namespace stile::tile::language
