// Compiling, loading and launching kernels.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "stile/device.hpp"

namespace stile {

namespace detail {
class KernelImpl;
class ModuleImpl;
}  // namespace detail

// CUDA C++ source. It may include <stile/...> headers, which are embedded in the library.
struct Source {
  std::string text;
  std::string name = "kernel.cu";         // as messages and reports show it
  std::vector<std::string> options = {};  // for NVRTC: "-DTILE=64", "-I/some/folder"
  bool scrub = false;                     // each kernel overwrites its shared memory before it exits
};

// What ptxas says of one kernel.
struct KernelResources {
  std::string name;
  int registers = 0;
  int static_shared_bytes = 0;
  int stack_bytes = 0;
  int spill_bytes = 0;  // stores and loads together
};

struct Assembly {
  std::string cubin;
  std::vector<KernelResources> kernels;
  std::vector<std::string> warnings;  // ptxas's, such as C7510 for serialised wgmma
};

// Both steps need no GPU and go through the disk cache. `target` is such as "sm_90a". The PTX carries line numbers.
std::string compile_to_ptx(const Source& source, std::string_view target);
Assembly assemble(std::string_view ptx, std::string_view target, std::string_view name = "kernel.ptx");
// The SASS of a cubin, by nvdisasm. Throws Unavailable when that is not installed.
std::string disassemble(std::string_view cubin);
// The most capable target that `device` runs.
std::string target_of(Device device);

struct Dim3 {
  unsigned x = 1, y = 1, z = 1;
  bool operator==(const Dim3&) const = default;
};

// As "(2, 1, 1)".
std::string to_string(Dim3 dim);

struct LaunchConfig {
  Dim3 grid = {};
  Dim3 block = {};
  Dim3 cluster = {};     // left at one block, the kernel's own __cluster_dims__ holds
  int shared_bytes = 0;  // dynamic shared memory
  // The kernel may start before the one ahead of it ends, and orders itself with `griddepcontrol.wait`.
  bool dependent_launch = false;
  // All blocks are resident at once, as a grid barrier needs. A grid too large for that is refused.
  bool cooperative = false;
};

// The bytes of one kernel parameter.
struct Argument {
  const void* data;
  std::size_t bytes;
};

// What the PTX says of a parameter. A pointer is an integer; a struct or a __half is an aggregate.
enum class ParameterKind : std::uint8_t { integer, real, untyped, aggregate };

class Kernel {
 public:
  // Checks the configuration and the number and sizes of the arguments, then queues the kernel.
  void launch_with(const Stream& stream, const LaunchConfig& config, std::span<const Argument> arguments) const;

  template <class... Ts>
  void launch(const Stream& stream, const LaunchConfig& config, const Ts&... values) const {
    static_assert((std::is_trivially_copyable_v<Ts> && ...), "pass plain values: buffer.data(), not the buffer");
    const std::array<Argument, sizeof...(Ts)> arguments{Argument{&values, sizeof(Ts)}...};
    launch_with(stream, config, arguments);
  }

  Device device() const { return device_; }
  const std::string& name() const;
  std::span<const std::size_t> parameter_bytes() const;
  std::span<const ParameterKind> parameter_kinds() const { return parameter_kinds_; }

  Kernel(Device device, std::shared_ptr<const detail::KernelImpl> impl, std::vector<ParameterKind> parameter_kinds)
      : device_(device), impl_(std::move(impl)), parameter_kinds_(std::move(parameter_kinds)) {}

 private:
  Device device_;
  std::shared_ptr<const detail::KernelImpl> impl_;
  std::vector<ParameterKind> parameter_kinds_;
};

// Kernels loaded on one device. A kernel keeps its module alive. Keep one while a CUDA graph may launch it.
class Module {
 public:
  static Module compile(Device device, const Source& source);
  static Module from_ptx(Device device, std::string_view ptx, std::string_view name = "kernel.ptx");
  // A .cu or .ptx file.
  static Module from_file(Device device, const std::string& path);

  // By its name in the PTX, or in C++ if it is not `extern "C"`: "scale", "fill<float>".
  Kernel kernel(std::string_view name) const;
  Device device() const { return device_; }
  std::vector<std::string> kernel_names() const;
  const std::string& ptx() const;

 private:
  Module(Device device, std::shared_ptr<const detail::ModuleImpl> impl) : device_(device), impl_(std::move(impl)) {}

  Device device_;
  std::shared_ptr<const detail::ModuleImpl> impl_;
};

}  // namespace stile
