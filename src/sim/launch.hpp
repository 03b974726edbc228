// What all the clusters of one launch share. While they run, only the scheduler changes it, between their turns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sim/executable.hpp"
#include "sim/memory.hpp"
#include "sim/observer.hpp"
#include "stile/error.hpp"
#include "stile/simulator.hpp"
#include "support/extents.hpp"

namespace stile::sim {

class KernelFault : public DeviceError {
 public:
  // `where` is the kernel or the line, which a report gives by itself.
  KernelFault(const std::string& where, event::Fault fault)
      : DeviceError(where + ": " + fault.message), fault(std::move(fault)) {}

  event::Fault fault;
};

class Launch final : public LaunchView {
 public:
  // Throws InvalidArgument for a configuration that the kernel's directives forbid.
  Launch(const Executable& executable, const LaunchConfig& config, std::span<const Argument> arguments,
         SimulatorOptions options, GlobalMemory memory = {});

  const ptx::Program& program() const override { return executable.module->program; }
  const std::string& kernel_name() const override { return executable.kernel->function->name; }
  const LaunchConfig& config() const override { return config_; }
  std::span<const Argument> arguments() const override { return arguments_; }
  std::uint32_t shared_end() const override { return executable.dynamic_shared_begin + config_.shared_bytes; }
  std::string describe(event::Space space, std::uint64_t address) const override;
  const Placed* shared_array(std::size_t variable) const override;

  // "kernel.cu:12", or "tile.hpp:7 (inlined at kernel.cu:12)".
  std::string position_of(const ptx::Instruction& instruction) const;

  const Executable& executable;
  const SimulatorOptions options;
  const GlobalMemory memory;
  const unsigned warps_per_block;
  bool has_clusters = false;
  std::optional<std::uint64_t> only_cluster;  // when set, the others never start
  std::vector<std::byte> parameters;
  std::vector<Dim3> thread_indices;  // for every lane of every warp of a block

  // Advances after each round in which some cluster changed anything.
  std::uint64_t epoch = 0;
  // The latest clock of any cluster when the round began.
  std::uint64_t time = 0;
  // Every thread has polled in vain for so long that any time limit has passed. Loops that read a clock can now repeat.
  bool time_stands_still = false;

 private:
  void check_directives() const;

  LaunchConfig config_;
  std::span<const Argument> arguments_;
};

}  // namespace stile::sim
