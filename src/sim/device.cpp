// The simulator as a Device. Its work is done by the time the call that queues it returns.
#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "runtime/device_impl.hpp"
#include "sim/h100.hpp"
#include "sim/linker.hpp"
#include "sim/memory.hpp"
#include "sim/memory_observer.hpp"
#include "sim/scheduler.hpp"
#include "sim/stream.hpp"
#include "sim/tensor_map.hpp"

namespace stile {
namespace sim {
namespace {

class SimKernel final : public detail::KernelImpl {
 public:
  explicit SimKernel(std::shared_ptr<const Executable> executable) : executable_(std::move(executable)) {
    const ptx::Function& function = *executable_->kernel->function;
    signature_.name = function.name;
    for (const Placed& parameter : executable_->parameters) signature_.parameter_bytes.push_back(parameter.bytes);
    signature_.static_shared_bytes = executable_->dynamic_shared_begin - h100::reserved_shared_bytes;
    if (function.max_threads) {
      signature_.max_threads = std::min<std::uint64_t>(volume(as_dim3(*function.max_threads)), h100::threads_per_block);
    }
    if (function.required_cluster) signature_.cluster = as_dim3(*function.required_cluster);
  }

  const detail::KernelSignature& signature() const override { return signature_; }

  void launch(const Stream& stream, const LaunchConfig& config, std::span<const Argument> arguments) const override {
    std::unique_lock lock(grid_workspace_mutex_, std::defer_lock);
    if (void* workspace = executable_->grid_workspace.get()) {
      lock.lock();
      stream.device().impl().fill(workspace, 0, Executable::grid_workspace_bytes);
    }
    Launch launch(*executable_, config, arguments, options_of(stream));
    announce_launch(launch, observer_of(stream));
    add_statistics(stream, run(launch, observer_of(stream)));
  }

 private:
  std::shared_ptr<const Executable> executable_;
  detail::KernelSignature signature_;
  mutable std::mutex grid_workspace_mutex_;
};

class SimModule final : public detail::ModuleImpl {
 public:
  SimModule(std::string ptx, std::string_view name) : module_(std::make_shared<LoadedModule>(std::move(ptx), name)) {}

  const std::string& ptx() const override { return module_->ptx; }

  std::vector<std::string> kernel_names() const override {
    std::vector<std::string> names;
    for (const ptx::Function& function : module_->program.functions) {
      if (function.is_kernel && function.defined) names.push_back(function.name);
    }
    return names;
  }

  // Decoded on demand, so that an instruction that we lack stops only the kernels that can reach it.
  std::shared_ptr<const detail::KernelImpl> kernel(std::string_view name) const override {
    const std::vector<ptx::Function>& functions = module_->program.functions;
    const auto named = [&](const ptx::Function& function) { return function.name == name; };
    const std::size_t index = std::find_if(functions.begin(), functions.end(), named) - functions.begin();
    const std::lock_guard lock(mutex_);
    std::shared_ptr<const SimKernel>& kernel = kernels_[index];
    if (!kernel) kernel = std::make_shared<SimKernel>(link(module_, index));
    return kernel;
  }

 private:
  std::shared_ptr<const LoadedModule> module_;
  mutable std::mutex mutex_;
  mutable std::map<std::size_t, std::shared_ptr<const SimKernel>> kernels_;
};

class SimDevice final : public detail::DeviceImpl {
 public:
  bool is_sim() const override { return true; }
  int ordinal() const override { return 0; }
  const DeviceInfo& info() const override { return info_; }

  std::shared_ptr<void> create_stream() override { return create_stream_state(); }
  void synchronize(const Stream& /*stream*/) override {}

  std::shared_ptr<void> allocate(std::size_t bytes, std::string_view name) override {
    return allocate_global(bytes, name);
  }
  std::shared_ptr<void> allocate_on(const Stream& /*stream*/, std::size_t bytes, std::string_view name) override {
    std::shared_ptr<void> scratch = allocate_global(bytes, name);
    announce_workspace(scratch.get(), bytes);
    return scratch;
  }
  // The host's range may overlap a borrowed buffer.
  void upload(void* address, const void* host, std::size_t bytes) override {
    copy(host_range(address, bytes), host, bytes);
  }
  void download(void* host, const void* address, std::size_t bytes) override {
    copy(host, host_range(address, bytes), bytes);
  }
  void fill(void* address, std::uint8_t value, std::size_t bytes) override {
    std::byte* host = host_range(address, bytes);
    std::memset(host, value, bytes);
    announce({.kind = MemoryChange::Kind::filled, .bytes = {host, bytes}});
  }

  void copy(const Stream& /*stream*/, void* to, const void* from, std::size_t bytes) override {
    copy(host_range(to, bytes), host_range(from, bytes), bytes);
  }
  void zero(const Stream& /*stream*/, void* address, std::size_t bytes) override { fill(address, 0, bytes); }

  TensorMap encode(const TensorMapSpec& spec) override { return encode_tensor_map(spec); }
  std::shared_ptr<const detail::ModuleImpl> load(std::string ptx, std::string_view name) override {
    return std::make_shared<SimModule>(std::move(ptx), name);
  }

 private:
  static void copy(void* to, const void* from, std::size_t bytes) {
    std::memmove(to, from, bytes);
    announce({MemoryChange::Kind::copied, {static_cast<std::byte*>(to), bytes}, static_cast<const std::byte*>(from)});
  }

  DeviceInfo info_{"Simulated H100", h100::compute_capability, h100::sm_count, h100::shared_bytes_per_block,
                   h100::l2_bytes};
};

}  // namespace
}  // namespace sim

Device Device::sim() {
  static sim::SimDevice& device = *new sim::SimDevice;
  return Device(device);
}

Buffer Buffer::borrow(void* host, std::size_t bytes, std::string_view name) {
  return {Device::sim(), sim::borrow_global(host, bytes, name), bytes};
}

}  // namespace stile
