#include "ops/call.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "runtime/compiler/compiler.hpp"
#include "runtime/device_impl.hpp"
#include "runtime/trust.hpp"
#include "sim/memory_observer.hpp"
#include "stile/error.hpp"
#include "support/extension.hpp"
#include "support/overlap.hpp"
#include "support/text.hpp"

namespace stile::ops {
namespace {

constexpr std::size_t workspace_alignment = 256;

std::string place_of(const TensorView& view) { return view.device ? "on " + view.device->name() : "in host memory"; }

// Sizes that wrapped round would pass for an empty tensor, or for a small one.
bool is_countable(const TensorView& view) {
  double elements = 1, reach = 0;
  for (int axis = 0; axis < view.rank(); ++axis) {
    const auto extent = static_cast<double>(view.shape[axis]);
    elements *= extent;
    reach += (extent - 1) * std::abs(static_cast<double>(view.strides[axis]));
  }
  return elements == 0 || std::max(elements, reach * size_of(view.dtype)) < 0x1p63;
}

void check_view(std::string_view op, const Operand& operand, bool dry_run) {
  const TensorView& view = *operand.view;
  if (view.strides.rank() != view.rank() || std::ranges::any_of(view.shape, [](auto extent) { return extent < 0; })) {
    fail<InvalidArgument>("{}: {} has shape {} and strides {}; give one stride per axis and no negative extent", op,
                          operand.name, to_string(view.shape), to_string(view.strides));
  }
  if (!is_countable(view)) {
    fail<InvalidArgument>(
        "{}: {} has shape {} and strides {}; it must have fewer than 2^63 elements, within 2^63 bytes", op,
        operand.name, to_string(view.shape), to_string(view.strides));
  }
  if (view.data == nullptr && !dry_run && view.elements() != 0) {
    fail<InvalidArgument>("{}: {} has shape {} but a null pointer; only an empty tensor may have one", op, operand.name,
                          to_string(view.shape));
  }
  if (reinterpret_cast<std::uintptr_t>(view.data) % size_of(view.dtype) != 0) {
    fail<InvalidArgument>("{}: {} is at address {}, which is not a multiple of the {} bytes of a {}; copy it first", op,
                          operand.name, view.data, size_of(view.dtype), name_of(view.dtype));
  }
}

void check_output(std::string_view op, const Operand& output, std::span<const Operand> operands) {
  if (may_overlap_itself(*output.view)) {
    fail<InvalidArgument>("{}: {} has shape {} and strides {}, so its elements may share memory; pass a dense tensor",
                          op, output.name, to_string(output.view->shape), to_string(output.view->strides));
  }
  for (const Operand& other : operands) {
    if (&other == &output || !may_overlap(*output.view, *other.view)) continue;
    if (other.role == Operand::input_in_place && same_elements(*output.view, *other.view)) continue;
    fail<InvalidArgument>("{}: {} (at {}) overlaps {} (at {}); give it memory of its own", op, output.name,
                          output.view->data, other.name, other.view->data);
  }
}

Stream stream_for(std::string_view op, std::span<const Operand> operands, const Context& context) {
  const Operand& first = operands.front();
  for (const Operand& operand : operands) {
    if (operand.view->device == first.view->device) continue;
    fail<InvalidArgument>("{}: {} is {} but {} is {}; move them to one device", op, first.name, place_of(*first.view),
                          operand.name, place_of(*operand.view));
  }
  const Device device = first.view->device ? *first.view->device : Device::sim();
  if (!context.stream) return Stream(device);
  if (context.stream->device() != device) {
    fail<InvalidArgument>("{}: the context's stream is on {} but {} is {}; pass a stream of the tensors' device", op,
                          context.stream->device().name(), first.name, place_of(*first.view));
  }
  return *context.stream;
}

std::size_t aligned(std::size_t bytes) { return (bytes + workspace_alignment - 1) & ~(workspace_alignment - 1); }

}  // namespace

Call::Call(std::string_view op, std::span<const Operand> operands, const Context& context)
    : op_(op), context_(context), stream_(stream_for(op, operands, context)) {
  for (const Operand& operand : operands) check_view(op, operand, context.dry_run != nullptr);
  for (const Operand& operand : operands) {
    if (operand.role == Operand::output) check_output(op, operand, operands);
  }
  if (operands.size() > few_operands_.size()) many_operands_.resize(operands.size());
  const std::span kept(many_operands_.empty() ? few_operands_.data() : many_operands_.data(), operands.size());
  std::ranges::copy(operands, kept.begin());
  operand_count_ = kept.size();
  if (!context.dry_run && !kept.front().view->device) lend_to_simulator(kept);
}

Plan::Choice& Call::open_choice() {
  Plan& plan = *context_.dry_run;
  Plan::Choice choice{std::string(op_), {}};
  for (const Operand& operand : operands()) {
    const TensorView& view = *operand.view;
    choice.operands += text("{}{} {} {}", choice.operands.empty() ? "" : ", ", operand.name, name_of(view.dtype),
                            to_string(view.shape));
    double bytes = view.elements() == 0 ? 0 : size_of(view.dtype);
    for (int axis = 0; axis < view.rank(); ++axis) {
      if (view.strides[axis] != 0) bytes *= static_cast<double>(view.shape[axis]);
    }
    choice.bytes += bytes;
  }
  choice.flops = flops_, choice.dtype = flops_dtype_, choice.first_launch = plan.launches.size();
  choice_ = plan.choices.size();
  return plan.choices.emplace_back(std::move(choice));
}

void Call::lend_to_simulator(std::span<Operand> operands) {
  for (const Operand& operand : operands) loans_.expect(operand.name, *operand.view);
  for (Operand& operand : operands) {
    operand.host = operand.view->data;
    if (!operand.view->device) *operand.view = loans_.lend(operand.name, *operand.view);
  }
}

void Call::carve_workspace(std::span<const std::size_t> bytes, std::span<void*> parts) {
  std::size_t total = 0;
  for (const std::size_t part : bytes) total += aligned(part);
  if (total == 0) return;
  if (total > workspace_.bytes) {
    workspace_ = {obtain_workspace(total), total};
    if ((context_.private_mode || !context_.tenant.empty()) && !context_.dry_run) {
      zeroed_at_end_.push_back(detail::zeroed_on_release(stream_, {std::shared_ptr<void>(), workspace_.data}, total));
    }
  }
  char* next = static_cast<char*>(workspace_.data);
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    if (bytes[i] != 0) parts[i] = next;
    next += aligned(bytes[i]);
  }
}

void* Call::obtain_workspace(std::size_t bytes) {
  if (context_.dry_run) {
    context_.dry_run->workspace_bytes = std::max(context_.dry_run->workspace_bytes, bytes);
    return reinterpret_cast<void*>(workspace_alignment);  // planning looks only at its alignment
  }
  if (!context_.workspace) {
    const std::string name = context_.tenant.empty() ? "workspace" : "workspace of " + context_.tenant;
    return held_.emplace_back(Buffer::scratch(stream_, bytes, name)).data();
  }
  const Workspace lent = context_.workspace(bytes);
  if (lent.bytes < bytes || lent.data == nullptr ||
      reinterpret_cast<std::uintptr_t>(lent.data) % workspace_alignment != 0) {
    fail<InvalidArgument>("{}: the workspace has {} bytes at {}; this call needs {} bytes, aligned to {}", op_,
                          lent.bytes, lent.data, bytes, workspace_alignment);
  }
  const TensorView as_bytes{lent.data, DType::uint8, {static_cast<std::int64_t>(bytes)}, {1}};
  for (const Operand& operand : operands()) {
    if (may_overlap(as_bytes, *operand.view)) {
      fail<InvalidArgument>("{}: the workspace (at {}) overlaps {}; give it memory of its own", op_, lent.data,
                            operand.name);
    }
  }
  if (stream_.device().is_sim()) sim::announce_workspace(lent.data, bytes);
  return lent.data;
}

TensorMap Call::tensor_map(const TensorMapSpec& spec) const {
  return context_.dry_run ? TensorMap{} : make_tensor_map(stream_.device(), spec);
}

void Call::launch_with(const KernelRecipe& recipe, const LaunchConfig& config,
                       std::span<const Argument> arguments) const {
  const auto run = [&](const KernelRecipe& chosen) {
    if (detail::is_recording() && !listener_)
      detail::record_generated(chosen.source(), detail::target_for(card().compute_capability));
    if (context_.dry_run) return record(chosen, config);
    cached_kernel(stream_.device(), chosen).launch_with(stream_, config, arguments);
  };
  if (!context_.private_mode) return run(recipe);
  run({recipe.name, recipe.key + " scrub", [&] {
         Source source = recipe.source();
         source.scrub = true;
         if (!has_extension(source.name, ".ptx")) source.options.emplace_back("-DSTILE_OBLIVIOUS");
         return source;
       }});
}

void Call::record(const KernelRecipe& recipe, const LaunchConfig& config) const {
  if (listener_) return listener_(recipe);
  context_.dry_run->launches.push_back(
      {std::string(backend_), std::string(recipe.name), recipe.source(), config, stream_.device(), recipe.key});
}

}  // namespace stile::ops
