#include "tile/tensor/tensor.hpp"

#include "tile/ir/kinds.hpp"
#include "tile/passes/passes.hpp"
#include "tile/tensor/dots.hpp"
#include "tile/tensor/explicit_level.hpp"
#include "tile/tensor/pipeline.hpp"

namespace stile::tile {

// Stages go last, since a kernel loses most with them.
bool SharedBudget::tighten() {
  if (stores_by_tma && std::exchange(stores_span_tiles, false)) return true;
  if (std::exchange(loads_span_tiles, false) || std::exchange(stores_by_tma, false)) return true;
  return --most_stages > 0;
}

void lower_tensor_ops(Compilation& unit, const StageObserver& observe, SharedBudget& budget) {
  bool has_work = false;
  walk(unit.function.body(),
       [&](const Op& op) { has_work = has_work || is_tensor_op(op.code) || op.attributes.find("stages"); });
  if (!has_work) {
    budget = {false, false, false, 1};
    return;
  }
  const auto show = [&](std::string_view stage) {
    if (observe) observe(stage, to_string(unit.function));
  };
  plan_explicit_ops(unit);
  plan_dots(unit);
  show("planned");
  pipeline_loops(unit, budget);
  lower_stores_to_tma(unit, budget);
  plan_explicit_copies(unit);
  show("pipelined");
  lower_dots(unit);
  show("staged");
}

}  // namespace stile::tile
