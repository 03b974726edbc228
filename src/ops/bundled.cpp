#include "ops/bundled.hpp"

#include <fmt/ranges.h>

#include <utility>

#include "support/text.hpp"

namespace stile::ops {
namespace {

// With no listener, the kernels go to the recordings, as those of any dry run do.
void rehearse(const Call& call, Generality generality, const Work& work,
              std::function<void(const KernelRecipe&)> listener = {}) {
  Plan plan;
  Context context = call.context();
  if (context.dry_run) plan.card = context.dry_run->card;
  context.dry_run = &plan;
  context.stream = call.stream();
  Call dry(call.op(), context);
  dry.set_backend(call.backend());
  dry.set_generality(generality);
  dry.set_listener(std::move(listener));
  work(dry);
}

std::string run_from_bundles(Call& call, const Work& work) {
  std::set<std::string> missing;
  for (const Generality generality : {Generality::fitted, Generality::any_extents, Generality::any_layout}) {
    // Fitted kernels would serve some batch sizes and general ones the rest, with other bits.
    if (generality == Generality::fitted && call.context().batch_invariant) continue;
    call.set_generality(generality);
    missing = missing_kernels(call, work);
    if (!missing.empty()) continue;
    work(call);
    return {};
  }
  return text(
      "no verified bundle has {} for these types and options; record such a call with this version of Stile and bundle "
      "it",
      fmt::join(missing, " or "));
}

}  // namespace

std::set<std::string> missing_kernels(const Call& call, const Work& work) {
  std::set<std::string> missing;
  rehearse(call, call.generality(), work, [&](const KernelRecipe& recipe) {
    if (!is_bundled(call.stream().device(), recipe)) missing.emplace(recipe.name);
  });
  return missing;
}

std::string try_run_with_bundles(Call& call, const Work& work) {
  if (in_production()) return run_from_bundles(call, work);
  work(call);
  rehearse(call, Generality::any_extents, work);
  rehearse(call, Generality::any_layout, work);
  return {};
}

void may_launch(const Call& call, const KernelRecipe& recipe) {
  if (call.general() && !in_production()) call.launch_with(recipe, {}, {});
}

}  // namespace stile::ops
