#include "sim/launch.hpp"

#include <cstdlib>

#include "support/text.hpp"

namespace stile::sim {
namespace {

std::string with_offset(std::string_view name, std::uint64_t address, std::uint64_t start) {
  return text("{}{:+}", source_name(name), static_cast<std::int64_t>(address - start));
}

// By the last variable that starts at or before the address, or else the first.
std::string among(std::span<const Placed> variables, std::string_view space, std::uint64_t address) {
  if (variables.empty()) return text("{} address {:#x}", space, address);
  const Placed* nearest = &variables.front();
  for (const Placed& variable : variables) {
    if (variable.address <= address) nearest = &variable;
  }
  return with_offset(nearest->name, address, nearest->address);
}

}  // namespace

Launch::Launch(const Executable& executable, const LaunchConfig& config, std::span<const Argument> arguments,
               SimulatorOptions options, GlobalMemory memory)
    : executable(executable),
      options(std::move(options)),
      memory(std::move(memory)),
      warps_per_block((volume(config.block) + warp_size - 1) / warp_size),
      config_(config),
      arguments_(arguments) {
  const ptx::Function& kernel = *executable.kernel->function;
  if (kernel.required_cluster) config_.cluster = as_dim3(*kernel.required_cluster);
  has_clusters = kernel.required_cluster || config_.cluster != Dim3{};
  check_directives();

  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::uint64_t offset = executable.parameters[i].address - kernel_parameter_base;
    const auto* bytes = static_cast<const std::byte*>(arguments[i].data);
    parameters.resize(offset);
    parameters.insert(parameters.end(), bytes, bytes + arguments[i].bytes);
  }
  for (unsigned thread = 0; thread < warps_per_block * warp_size; ++thread) {
    thread_indices.push_back(position_in(config.block, thread));
  }
}

void Launch::check_directives() const {
  const ptx::Function& kernel = *executable.kernel->function;
  if (kernel.required_threads && config_.block != as_dim3(*kernel.required_threads)) {
    fail<InvalidArgument>("{}: block is {}; the kernel's .reqntid requires {}", kernel.name, to_string(config_.block),
                          to_string(as_dim3(*kernel.required_threads)));
  }
  if (kernel.max_cluster_blocks && volume(config_.cluster) > *kernel.max_cluster_blocks) {
    fail<InvalidArgument>("{}: cluster is {}; the kernel's .maxclusterrank allows at most {} blocks", kernel.name,
                          to_string(config_.cluster), *kernel.max_cluster_blocks);
  }
}

std::string Launch::position_of(const ptx::Instruction& instruction) const {
  const std::vector<ptx::SourceLine> chain = program().source_of(instruction);
  const std::string innermost = text("{}:{}", chain.front().file, chain.front().line);
  return chain.size() == 1 ? innermost : text("{} (inlined at {}:{})", innermost, chain.back().file, chain.back().line);
}

std::string Launch::describe(event::Space space, std::uint64_t address) const {
  switch (space) {
    case event::Space::global: {
      const Allocation* buffer = memory.allocation_near(address);
      return buffer != nullptr ? with_offset(buffer->name, address, buffer->region.address) : text("{:#x}", address);
    }
    case event::Space::shared: return among(executable.shared_variables, "shared", offset_of(address));
    case event::Space::constant: return among(executable.module->constant_variables, "constant", address);
    case event::Space::parameter: return among(executable.parameters, "parameter", address);
    case event::Space::local: break;
  }
  return among({}, "local", address);
}

const Placed* Launch::shared_array(std::size_t variable) const {
  const auto found = executable.static_shared_indices.find(variable);
  return found != executable.static_shared_indices.end() ? &executable.shared_variables[found->second] : nullptr;
}

}  // namespace stile::sim
