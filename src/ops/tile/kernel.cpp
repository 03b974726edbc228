#include "stile/tile/kernel.hpp"

#include "ops/bundled.hpp"
#include "ops/tile/tile_kernel.hpp"
#include "ops/tile/trial.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace stile::tile {
namespace {

// Calls `work` with a call whose operands are the tensors, and with the arguments as that call's device sees them.
template <class Work>
auto in_call(const Function& function, std::span<const Argument> given, const Context& context, const Work& work) {
  ops::check_argument_count(function, given.size());
  // Reused, so that a warm call allocates nothing. `work` must not come here again.
  thread_local std::pair<std::vector<Argument>, std::vector<ops::Operand>> own;
  std::vector<Argument>& arguments = own.first;
  std::vector<ops::Operand>& operands = own.second;
  arguments.assign(given.begin(), given.end());
  operands.clear();
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    // Arrays may overlap, so none is an output.
    if (auto* view = std::get_if<TensorView>(&arguments[i]))
      operands.push_back({function.body().arguments[i]->name, view});
  }
  std::optional<Context> placed;
  if (operands.empty() && !context.stream) placed.emplace(context).stream = Stream(Device::best());
  ops::Call call = operands.empty() ? ops::Call(function.name(), placed ? *placed : context)
                                    : ops::Call(function.name(), operands, context);
  call.set_backend("tile");
  return work(call, arguments);
}

}  // namespace

Kernel::Kernel(Function function) : impl_(std::make_shared<ops::TileKernel>(std::move(function))) {}

Kernel Kernel::from_file(const std::string& path) { return Kernel(parse(read_file(path), path)); }

const Function& Kernel::function() const { return impl_->function(); }

bool Kernel::writes(std::size_t parameter) const { return impl_->writes(parameter); }

const Compiled& Kernel::launch(Dim3 grid, std::span<const Argument> arguments, const Context& context) const {
  const Compiled* ran = nullptr;
  in_call(function(), arguments, context, [&](ops::Call& call, std::span<const Argument> placed) {
    if (context.dry_run) call.open_choice().backend = "tile";
    ops::run_or_refuse(call, [&](const ops::Call& on) { ran = &impl_->launch(grid, placed, on); });
  });
  return *ran;
}

Compiled Kernel::compile(std::span<const Argument> arguments, const Context& context,
                         const StageObserver& observe) const {
  Plan plan;
  Context dry = context;
  if (!dry.dry_run) dry.dry_run = &plan;
  // The observer hears afterwards, so that it is free to launch kernels.
  std::vector<std::pair<std::string, std::string>> stages;
  const StageObserver keep = [&](std::string_view stage, const std::string& ir) { stages.emplace_back(stage, ir); };
  Compiled compiled = in_call(function(), arguments, dry, [&](const ops::Call& call, std::span<const Argument> placed) {
    return impl_->compile(placed, call, observe ? keep : observe);
  });
  for (const auto& [stage, ir] : stages) observe(stage, ir);
  return compiled;
}

std::optional<double> Kernel::trial(Dim3 grid, std::span<const Argument> arguments, const Context& context) const {
  return in_call(function(), arguments, context, [&](ops::Call& call, std::span<const Argument> placed) {
    std::optional<double> cost;
    const std::string missing = ops::try_run(call, [&](const ops::Call& on) {
      const std::optional<double> found = ops::cost_of_launch(*impl_, grid, placed, on);
      if (&on == &call) cost = found;  // and not a rehearsal's
    });
    // Tuning passes over it, as over one that does not compile.
    if (!missing.empty()) fail<CompileError>("{}: {}", call.op(), missing);
    return cost;
  });
}

}  // namespace stile::tile
