// One call of an op: its operands, its stream, its workspace and its launches.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "ops/kernel_cache.hpp"
#include "stile/context.hpp"
#include "stile/tensor_map.hpp"
#include "stile/tensor_view.hpp"
#include "support/host_loans.hpp"

namespace stile::ops {

struct Operand {
  enum Role {
    input,
    input_in_place,  // each element is read just before the output's is written, so it may be the output itself
    output,
  };

  std::string_view name;
  TensorView* view;
  Role role = input;
  void* host = nullptr;  // set by Call: the view's first address, if it has been lent to the simulator
};

// How widely the kernels that a backend chooses must apply. Only bundles ask for more than `fitted`; see bundled.hpp.
// With batch_invariant, the last two must give the same bits.
enum class Generality {
  fitted,       // the fastest for this very problem
  any_extents,  // the same for all problems whose operands are laid out as these are
  any_layout,   // the same for all extents, strides and alignments
};

class Call {
 public:
  // Refuses operands that are malformed, lie on different devices or overlap an output. Views of host memory are
  // rewritten to point into the simulator for as long as the call lives. The views must live as long.
  Call(std::string_view op, std::span<const Operand> operands, const Context& context);
  // With no operands, on the stream that the context names.
  Call(std::string_view op, const Context& context) : op_(op), context_(context), stream_(context.stream.value()) {}
  Call(Call&&) = default;

  std::string_view op() const { return op_; }
  const Context& context() const { return context_; }
  const Stream& stream() const { return stream_; }
  // What to plan for. In a dry run it may be a card that this machine lacks, so never ask the stream's device.
  const DeviceInfo& card() const {
    return context_.dry_run && context_.dry_run->card ? *context_.dry_run->card : stream_.device().info();
  }
  std::span<const Operand> operands() const {
    return {many_operands_.empty() ? few_operands_.data() : many_operands_.data(), operand_count_};
  }

  // Empty until the call is dispatched.
  std::string_view backend() const { return backend_; }
  void set_backend(std::string_view name) { backend_ = name; }
  // A backend has taken the op's arguments as the caller gave them, so later parts of the op have nothing to do.
  bool served_whole() const { return served_whole_; }
  void set_served_whole() { served_whole_ = true; }

  Generality generality() const { return generality_; }
  bool general() const { return generality_ != Generality::fitted; }
  bool any_layout() const { return generality_ == Generality::any_layout; }
  void set_generality(Generality generality) { generality_ = generality; }
  // In a dry run, hears of each kernel in place of the plan.
  void set_listener(std::function<void(const KernelRecipe&)> listener) { listener_ = std::move(listener); }

  // For explain. An op that multiplies matrices counts its work before it dispatches.
  void count_flops(double flops, DType dtype) { flops_ = flops, flops_dtype_ = dtype; }
  // Adds this call to a dry run's plan.
  Plan::Choice& open_choice();
  // Where a backend may note its config and its estimate. Null except in a dry run.
  Plan::Choice* choice() const { return choice_ ? &context_.dry_run->choices[*choice_] : nullptr; }

  // Carves the call's workspace into aligned parts of these sizes; doing so again reuses the memory. A part of no
  // bytes gets a null pointer.
  template <std::size_t N>
  std::array<void*, N> workspace(const std::array<std::size_t, N>& bytes) {
    std::array<void*, N> parts{};
    carve_workspace(bytes, parts);
    return parts;
  }

  TensorMap tensor_map(const TensorMapSpec& spec) const;

  template <class Parameters>
  void launch(const KernelRecipe& recipe, const LaunchConfig& config, const Parameters& parameters) const {
    static_assert(std::is_trivially_copyable_v<Parameters>);
    launch_with(recipe, config, std::array{Argument{&parameters, sizeof(Parameters)}});
  }
  void launch_with(const KernelRecipe& recipe, const LaunchConfig& config, std::span<const Argument> arguments) const;

 private:
  void carve_workspace(std::span<const std::size_t> bytes, std::span<void*> parts);
  void* obtain_workspace(std::size_t bytes);
  void lend_to_simulator(std::span<Operand> operands);
  void record(const KernelRecipe& recipe, const LaunchConfig& config) const;

  std::string_view op_;
  std::array<Operand, 12> few_operands_{};  // so that a usual call allocates nothing for them
  std::vector<Operand> many_operands_;
  std::size_t operand_count_ = 0;
  std::string_view backend_;
  bool served_whole_ = false;
  Generality generality_ = Generality::fitted;
  std::function<void(const KernelRecipe&)> listener_;
  double flops_ = 0;
  DType flops_dtype_ = DType::float32;
  std::optional<std::size_t> choice_;
  const Context& context_;
  Stream stream_;
  Workspace workspace_;
  HostLoans loans_;
  std::vector<Buffer> held_;
  std::vector<std::shared_ptr<void>> zeroed_at_end_;  // last, so that it goes before the memory does
};

}  // namespace stile::ops
