#include "sim/linker.hpp"

#include <algorithm>

#include "sim/dataflow.hpp"
#include "sim/decoder.hpp"
#include "sim/h100.hpp"
#include "sim/memory.hpp"
#include "sim/reconvergence.hpp"
#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile::sim {

using Kind = ptx::Operand::Kind;

std::shared_ptr<const Executable> link(std::shared_ptr<const LoadedModule> module, std::size_t kernel) {
  const auto executable = std::make_shared<Executable>();
  executable->module = std::move(module);
  Linker(*executable).link(kernel);
  return executable;
}

void Linker::link(std::size_t kernel) {
  executable_.rows = carry_row + 1;
  executable_.shared_begin = h100::reserved_shared_bytes;
  executable_.routines.resize(program_.functions.size());
  place_kernel_parameters(program_.functions[kernel]);
  executable_.kernel = &reach(kernel);
  // Decoding a call adds to the list.
  for (std::size_t decoded = 0; decoded != layouts_.size();) decode(*layouts_[decoded++]);
  place_shared_variables();
  executable_.steering_rows = find_steering_rows(executable_.code, executable_.rows);
}

void Linker::decode(const Layout& layout) {
  current_ = &layout;
  const ptx::Function& function = *layout.routine->function;
  for (const ptx::Instruction& instruction : function.body) {
    executable_.code.push_back(Decoder(*this, instruction).decode());
  }
  std::uint32_t rank = layout.routine->entry;
  for (const std::uint32_t position : reconvergence_order(function)) {
    executable_.code[layout.routine->entry + position].rank = rank++;
  }
}

const Routine& Linker::reach(std::size_t index) {
  if (executable_.routines[index]) return *executable_.routines[index];
  const ptx::Function& function = program_.functions[index];
  Routine& routine = *(executable_.routines[index] = std::make_unique<Routine>());
  Layout& layout = *layouts_.emplace_back(std::make_unique<Layout>());
  layout.routine = &routine;
  routine.function = &function;
  routine.entry = code_size_;
  code_size_ += function.body.size();

  routine.first_row = executable_.rows;
  for (const Type type : function.registers) layout.rows.push_back(add_rows((ptx::bits_of(type) + 31) / 32));
  if (!function.is_kernel) routine.frame.low = add_rows(1);
  routine.end_row = executable_.rows;

  for (const ptx::Operand& operand : function.parameters) place_in_frame(layout, operand);
  for (const ptx::Operand& operand : function.results) place_in_frame(layout, operand);
  for (const ptx::Instruction& instruction : function.body) {
    for (const ptx::Operand& operand : instruction.operands) place_in_frame(layout, operand);
  }
  executable_.static_stack_bytes += routine.frame_bytes + routine.frame_alignment;
  if (routine.frame_bytes > 0) use_stack();
  if (function.is_kernel) return routine;
  for (const ptx::Operand& operand : function.parameters) routine.parameters.push_back(slot_in(layout, operand));
  for (const ptx::Operand& operand : function.results) routine.results.push_back(slot_in(layout, operand));
  return routine;
}

void Linker::reach_functions_whose_address_is_taken() {
  if (std::exchange(reached_addresses_, true)) return;
  const auto visit = [&](const ptx::Operand& operand) {
    if (operand.kind != Kind::function) return;
    const std::size_t index = function_at(module().address_of(operand));
    if (program_.functions[index].defined && !program_.functions[index].is_kernel) reach(index);
  };
  for (const ptx::Variable& variable : program_.variables) {
    for (const ptx::Variable::Relocation& relocation : variable.relocations) visit(relocation.symbol);
  }
  for (const ptx::Function& function : program_.functions) {
    for (const ptx::Instruction& instruction : function.body) {
      if (instruction.opcode.starts_with("call")) continue;
      std::for_each(instruction.operands.begin(), instruction.operands.end(), visit);
    }
  }
}

Row Linker::add_rows(unsigned count) { return std::exchange(executable_.rows, executable_.rows + count); }

Register Linker::preset(SpecialRegister special, std::uint64_t value) {
  const auto [entry, is_new] = presets_.try_emplace({reinterpret_cast<std::uintptr_t>(special), value});
  if (is_new) {
    entry->second.low = add_rows(1);
    if (special == nullptr && value >> 32 != 0) entry->second.high = add_rows(1);
    executable_.presets.push_back({entry->second, value, special});
  }
  return entry->second;
}

Register Linker::immediate(std::uint64_t bits) { return bits == 0 ? Register{} : preset(nullptr, bits); }

std::optional<Register> Linker::special_register(std::string_view name) {
  if (name == "%envreg1" || name == "%envreg2") {
    std::shared_ptr<void>& workspace = executable_.grid_workspace;
    if (!workspace) workspace = allocate_global(Executable::grid_workspace_bytes, "grid_barrier");
    const auto address = reinterpret_cast<std::uintptr_t>(workspace.get());
    return immediate(static_cast<std::uint32_t>(name == "%envreg1" ? address >> 32 : address));
  }
  const std::optional<Special> special = find_special_register(name);
  if (!special) return std::nullopt;
  if (name.starts_with("%reserved_smem")) executable_.shared_begin = 0;  // cooperative groups keep scratch there
  return preset(special->fill, special->argument);
}

Address Linker::address_of(const ptx::Operand& operand) {
  const ptx::Variable& variable = program_.variables[operand.value];
  if (variable.space == ptx::Space::shared) {
    const auto [use, is_new] = shared_uses_.try_emplace({operand.value, operand.offset});
    if (is_new) use->second.low = add_rows(1);
    return {Address::Space::shared, use->second};
  }
  if (variable.space == ptx::Space::global || variable.space == ptx::Space::constant) {
    if (variable.external) {
      fail<InvalidArgument>("{}:{}: `{}` is .extern and never defined; link its module into this one", program_.name,
                            variable.line, variable.name);
    }
    return {variable.space == ptx::Space::global ? Address::Space::global : Address::Space::constant,
            immediate(module().address_of(operand))};
  }
  if (const auto parameter = kernel_parameters_.find(operand.value); parameter != kernel_parameters_.end()) {
    return {Address::Space::parameter, immediate(parameter->second + static_cast<std::uint64_t>(operand.offset))};
  }
  const std::uint64_t offset = current_->frame_offsets.at(operand.value) + static_cast<std::uint64_t>(operand.offset);
  return {variable.space == ptx::Space::local ? Address::Space::local : Address::Space::parameter, routine().frame,
          static_cast<std::int64_t>(offset)};
}

std::uint32_t Linker::pc_of(std::uint64_t label) const {
  return routine().entry + routine().function->labels[label].position;
}

void Linker::place_in_frame(Layout& layout, const ptx::Operand& operand) {
  for (const ptx::Operand& element : operand.elements) place_in_frame(layout, element);
  if (operand.kind != Kind::variable || kernel_parameters_.contains(operand.value)) return;
  const ptx::Variable& variable = program_.variables[operand.value];
  if (variable.space != ptx::Space::local && variable.space != ptx::Space::parameter) return;

  Routine& routine = *layout.routine;
  // Compilers count on a .param being aligned for the widest vector that fits it.
  const std::uint64_t alignment = std::max<std::uint64_t>(variable.alignment, 16);
  const std::uint64_t offset = align_up(routine.frame_bytes, alignment);
  if (!layout.frame_offsets.emplace(operand.value, offset).second) return;
  if (offset + variable.bytes > h100::local_bytes_per_thread) {
    fail<InvalidArgument>("{}:{}: with `{}`, a thread needs {} bytes of local memory; the limit is {}", program_.name,
                          variable.line, variable.name, offset + variable.bytes, h100::local_bytes_per_thread);
  }
  routine.frame_bytes = offset + variable.bytes;
  routine.frame_alignment = std::max<std::uint64_t>(routine.frame_alignment, alignment);
}

CallSlot Linker::slot_in(const Layout& layout, const ptx::Operand& operand) const {
  const ptx::Function& function = *layout.routine->function;
  if (operand.kind == Kind::variable && layout.frame_offsets.contains(operand.value)) {
    return {true, layout.routine->frame, layout.frame_offsets.at(operand.value),
            static_cast<std::uint32_t>(program_.variables[operand.value].bytes)};
  }
  if (operand.kind != Kind::reg || ptx::bits_of(function.registers[operand.value]) > 64) {
    fail<NoVerdict>("{}:{}: in `{}`, the simulator passes only .param variables and scalar registers", program_.name,
                    function.line, function.name);
  }
  const Row row = layout.rows[operand.value];
  const unsigned bytes = ptx::bytes_of(function.registers[operand.value]);
  return {false, {row, bytes == 8 ? row + 1 : sink_row}, 0, bytes};
}

void Linker::place_kernel_parameters(const ptx::Function& kernel) {
  std::uint64_t end = 0;
  for (const ptx::Operand& parameter : kernel.parameters) {
    if (parameter.kind != Kind::variable) {
      fail<InvalidArgument>("{}:{}: a kernel's parameters must be .param", program_.name, kernel.line);
    }
    const ptx::Variable& variable = program_.variables[parameter.value];
    const std::uint64_t offset = align_up(end, variable.alignment);
    end = offset + variable.bytes;
    if (end > h100::parameter_bytes) {
      fail<InvalidArgument>("{}:{}: with `{}`, the parameters take {} bytes; the limit is {}", program_.name,
                            variable.line, variable.name, end, h100::parameter_bytes);
    }
    kernel_parameters_[parameter.value] = kernel_parameter_base + offset;
    executable_.parameters.push_back({variable.name, kernel_parameter_base + offset, variable.bytes});
  }
}

// Static variables come in the order of their declarations, and every .extern one starts where they end. As in ptxas,
// alignment counts from the end of the reserved bytes.
void Linker::place_shared_variables() {
  std::unordered_map<std::uint64_t, std::uint64_t> addresses;  // by variable
  std::uint64_t end = 0;
  for (const bool dynamic : {false, true}) {
    for (const auto& [use, reg] : shared_uses_) {
      const ptx::Variable& variable = program_.variables[use.first];
      if (variable.external != dynamic || addresses.contains(use.first)) continue;
      const std::uint64_t start =
          align_up(end, dynamic ? std::max<std::uint64_t>(variable.alignment, 16) : variable.alignment);
      end = start + (dynamic ? 0 : variable.bytes);
      if (end > h100::shared_bytes_per_block) {
        fail<InvalidArgument>("{}:{}: with `{}`, a block needs {} bytes of shared memory; the limit is {}",
                              program_.name, variable.line, variable.name, end, h100::shared_bytes_per_block);
      }
      if (dynamic) continue;
      addresses[use.first] = h100::reserved_shared_bytes + start;
      executable_.static_shared_indices[use.first] = executable_.shared_variables.size();
      executable_.shared_variables.push_back({variable.name, addresses[use.first], variable.bytes});
    }
  }
  executable_.dynamic_shared_begin = h100::reserved_shared_bytes + end;
  for (const auto& [use, reg] : shared_uses_) {
    const auto [entry, is_dynamic] = addresses.try_emplace(use.first, executable_.dynamic_shared_begin);
    if (is_dynamic) executable_.shared_variables.push_back({program_.variables[use.first].name, entry->second, 0});
    executable_.presets.push_back({reg, entry->second + use.second, fill_shared_address});
  }
}

}  // namespace stile::sim
