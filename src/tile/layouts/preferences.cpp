#include "tile/layouts/preferences.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

#include "stile/layout_tools.hpp"
#include "support/text.hpp"

namespace stile::tile {
namespace {

// The widest vector that leaves something for every thread.
int vector_for_all(int vector, int elements, int threads) {
  return std::min<int>(vector, std::bit_ceil(static_cast<unsigned>(ceil_div(elements, threads))));
}

// How many neighbours along `axis` the lanes of a warp take with one vector each.
int warp_span(const Distribution& distribution, int axis) {
  int span = distribution.run(axis), lanes = 1;
  for (const Digit digit : distribution.thread_digits()) {
    lanes *= digit.extent;
    if (lanes <= warp_size && digit.axis == axis && digit.step == span) span *= digit.extent;
  }
  return span;
}

}  // namespace

Distribution plain_distribution(const Shape& shape, int threads) {
  int axis = static_cast<int>(shape.size()) - 1;
  while (axis > 0 && shape[axis] == 1) --axis;
  // Pairs stay in one thread, for join and split.
  return Distribution::coalesced(shape, threads, axis, shape.size() > 1 && shape.back() == 2 ? 2 : 1);
}

Distribution in_runs(const Distribution& distribution, int axis, int longest) {
  std::vector<Digit> threads = distribution.thread_digits(), values = distribution.value_digits();
  const auto repeats = std::ranges::find(values, axis, &Digit::axis);
  if (distribution.run(axis) > 1 || std::ranges::count(values, axis, &Digit::axis) != 1) return distribution;
  const int run = std::gcd(repeats->extent, longest);
  for (Digit& digit : threads) digit.step *= digit.axis == axis && digit.step < repeats->step ? run : 1;
  *repeats = {repeats->extent / run, axis, repeats->step * run};
  values.insert(repeats, {run, axis, 1});
  return {distribution.shape(), threads, values};
}

Distribution coalesced_access(const Facts& facts, const Value* pointers, const Value* mask, int threads, int longest) {
  const Type& type = pointers->type;
  const int axis = facts.contiguous_axis(pointers);
  if (axis < 0) return plain_distribution(type.shape, threads);
  const int vector = std::min(facts.vector_length(pointers, mask, axis), longest);
  return Distribution::coalesced(type.shape, threads, axis, vector_for_all(vector, type.elements(), threads));
}

int longest_atomic(const Op& atomic, int compute_capability) {
  const DType element = atomic.result()->type.element;
  if (atomic.code != Opcode::atomic || atomic.attributes.text("operation") != "add") return 1;
  if (element != DType::float16 && element != DType::bfloat16 && element != DType::float32) return 1;
  return compute_capability >= 90 ? 16 / size_of(element) : element == DType::float16 ? 2 : 1;
}

Distribution pinned_distribution(const Op& pin, int threads) {
  const Shape& shape = pin.result()->type.shape;
  try {
    const LayoutValue value = evaluate_layout(pin.attributes.text("layout"));
    const auto* tile = std::get_if<ThreadValueLayout>(&value);
    const Layout* layout = tile ? &tile->layout : std::get_if<Layout>(&value);
    if (!layout) refuse("it is not a thread-value layout");
    const Distribution pinned(shape, shape, *layout);
    if (pinned.threads() != threads) refuse("it has ", pinned.threads(), " threads, and ", threads, " run this code");
    return pinned;
  } catch (const InvalidArgument& error) {
    fail_at(pin.location, text("a tile of {} cannot be held in the layout {}: {}", to_string(pin.result()->type),
                               pin.attributes.text("layout"), error.what()));
  }
}

std::optional<Distribution> operand_distribution(const Op& op, const Distribution& result) {
  switch (op.code) {
    case Opcode::broadcast: return result.collapsed(op.operands[0]->type.shape);
    case Opcode::expand_dims: {
      const int axis = static_cast<int>(op.attributes.integer("axis"));
      return result.padded()[axis] == 1 ? std::optional(result.sliced(axis)) : std::nullopt;
    }
    case Opcode::reshape: return result.reshaped(op.operands[0]->type.shape);
    case Opcode::transpose: {
      const std::vector<int>& order = op.attributes.list("order");
      std::vector<int> inverse(order.size());
      for (int axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
      return result.transposed(inverse);
    }
    case Opcode::join: {
      const int last = result.rank() - 1;
      return result.run(last) == 2 && result.padded()[last] == 2 ? std::optional(result.sliced(last)) : std::nullopt;
    }
    case Opcode::split: return result.joined();
    default: return result;
  }
}

std::optional<Distribution> result_distribution(const Op& op, const Distribution& operand) {
  const int last = operand.rank() - 1;
  switch (op.code) {
    case Opcode::expand_dims:
    case Opcode::reshape: return operand.reshaped(op.result()->type.shape);
    case Opcode::transpose: return operand.transposed(op.attributes.list("order"));
    case Opcode::join: return operand.joined();
    case Opcode::split: return operand.run(last) == 2 ? std::optional(operand.sliced(last)) : std::nullopt;
    case Opcode::reduce: return operand.sliced(static_cast<int>(op.attributes.integer("axis")));
    default: return std::nullopt;
  }
}

int AccessPreferences::vector_length(const Op& access, int axis) const {
  const int vector = facts.vector_length(access.operands[0], mask_of(access), axis);
  if (access.code == Opcode::load || access.code == Opcode::store) return vector;
  return std::min(vector, longest_atomic(access, compute_capability));
}

// The longest vector along an axis leads, as far as it leaves the others coalesced. Loads have the cache to help them.
std::vector<Distribution> AccessPreferences::wishes(std::span<const Op* const> accesses, int threads) const {
  std::map<int, int> longest, limit;
  for (const Op* access : accesses) {
    const int axis = facts.contiguous_axis(access->operands[0]);
    const int most = (access->code == Opcode::load ? 32 : 16) / size_of(access->operands[0]->type.element);
    longest[axis] = std::max(longest[axis], vector_length(*access, axis));
    limit[axis] = limit.contains(axis) ? std::min(limit[axis], most) : most;
  }
  std::vector<Distribution> wanted;
  for (const Op* access : accesses) {
    const int axis = facts.contiguous_axis(access->operands[0]);
    if (vector_length(*access, axis) < longest[axis]) continue;
    wanted.push_back(
        coalesced_access(facts, access->operands[0], mask_of(*access), threads, std::min(limit[axis], longest[axis])));
  }
  return wanted;
}

// An access goes without a conversion if it then uses whole sectors, or is too small to matter. Stores reach L2 as they
// are made, and there lone sectors are slow.
Distribution AccessPreferences::distribution(const Op& access, const Distribution& held) const {
  constexpr int sector_bytes = 32, few_values = 64;
  const Value* pointers = access.operands[0];
  const int axis = facts.contiguous_axis(pointers);
  if (axis < 0 || pointers->type.elements() <= held.threads()) return held;
  const int span = warp_span(held, axis);
  const int sectors = access.code == Opcode::store ? 2 : 1;
  if (span * size_of(pointers->type.element) >= sectors * sector_bytes) return held;
  if (access.code == Opcode::load && held.has_replicas() && held.values() <= few_values) return held;
  const Distribution own =
      coalesced_access(facts, pointers, mask_of(access), held.threads(), vector_length(access, axis));
  return span >= std::min(warp_span(own, axis), facts[pointers].axes[axis].contiguous) ? held : own;
}

}  // namespace stile::tile
