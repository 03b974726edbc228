// Modules and kernels on a CUDA card. They are the driver's context-independent libraries, so that one loaded kernel
// runs in whichever context its caller has.
#include <algorithm>
#include <array>
#include <vector>

#include "runtime/cuda/card.hpp"
#include "runtime/parameters.hpp"
#include "runtime/trust.hpp"

namespace stile::cuda {
namespace {

class CudaKernel final : public detail::KernelImpl {
 public:
  CudaKernel(const Card& card, std::shared_ptr<void> library, std::string_view name, std::size_t parameters)
      : card_(card), library_(std::move(library)) {
    const SetupScope scope(card);
    signature_.name = name;
    check(driver().kernel(&handle_, library_.get(), signature_.name.c_str()), name);
    signature_.parameter_bytes.resize(parameters);
    for (std::size_t i = 0, offset = 0; i < parameters; ++i) {
      check(driver().kernel_parameter(handle_, i, &offset, &signature_.parameter_bytes[i]), name);
    }
    signature_.max_threads = attribute(KernelAttribute::max_threads);
    signature_.static_shared_bytes = attribute(KernelAttribute::static_shared_bytes);
    // Opting in to the limits once keeps launches free of shared state.
    set_attribute(KernelAttribute::max_dynamic_shared_bytes,
                  card.info().shared_bytes_per_block - signature_.static_shared_bytes);
    if (card.info().compute_capability >= 90) {
      set_attribute(KernelAttribute::allow_large_cluster, 1);
      const auto extent = [this](KernelAttribute axis) { return std::max<unsigned>(attribute(axis), 1); };
      signature_.cluster = {extent(KernelAttribute::cluster_x), extent(KernelAttribute::cluster_y),
                            extent(KernelAttribute::cluster_z)};
    }
  }

  const detail::KernelSignature& signature() const override { return signature_; }

  void launch(const Stream& stream, const LaunchConfig& config, std::span<const Argument> arguments) const override {
    std::array<LaunchAttribute, 3> attributes;
    unsigned count = 0;
    if (config.cluster != Dim3{}) {
      attributes[count++] = {LaunchAttribute::Id::cluster, {config.cluster.x, config.cluster.y, config.cluster.z}};
    }
    if (config.dependent_launch && card_.info().compute_capability >= 90) {
      attributes[count++] = {LaunchAttribute::Id::dependent_launch, {1}};
    }
    if (config.cooperative) attributes[count++] = {LaunchAttribute::Id::cooperative, {1}};
    const Launch launch{.grid = {config.grid.x, config.grid.y, config.grid.z},
                        .block = {config.block.x, config.block.y, config.block.z},
                        .shared_bytes = static_cast<unsigned>(config.shared_bytes),
                        .stream = stream.native(),
                        .attributes = attributes.data(),
                        .attribute_count = count};

    std::array<void*, 32> few;
    std::vector<void*> many(arguments.size() > few.size() ? arguments.size() : 0);
    void** values = many.empty() ? few.data() : many.data();
    for (std::size_t i = 0; i < arguments.size(); ++i) values[i] = const_cast<void*>(arguments[i].data);

    const ContextScope scope(card_);
    check(driver().launch(&launch, handle_, values, nullptr), signature_.name);
  }

 private:
  int attribute(KernelAttribute which) const {
    int value = 0;
    check(driver().kernel_attribute(&value, which, handle_, card_.handle()), signature_.name);
    return value;
  }

  void set_attribute(KernelAttribute which, int value) const {
    check(driver().set_kernel_attribute(which, value, handle_, card_.handle()), signature_.name);
  }

  const Card& card_;
  std::shared_ptr<void> library_;
  Handle handle_ = nullptr;
  detail::KernelSignature signature_;
};

class CudaModule final : public detail::ModuleImpl {
 public:
  CudaModule(const Card& card, std::string ptx, std::string_view name, const Assembly& assembly)
      : card_(card), ptx_(std::move(ptx)) {
    for (const KernelResources& kernel : assembly.kernels) kernel_names_.push_back(kernel.name);
    const SetupScope scope(card);
    Handle library = nullptr;
    check(driver().load_library(&library, assembly.cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0), name);
    library_ = own(card, library, driver().unload_library);
  }

  const std::string& ptx() const override { return ptx_; }
  std::vector<std::string> kernel_names() const override { return kernel_names_; }

  std::shared_ptr<const detail::KernelImpl> kernel(std::string_view name) const override {
    // The driver tells the count only by failing one past the end, which compute-sanitizer reports as an error.
    return std::make_shared<CudaKernel>(card_, library_, name, detail::parameter_kinds(ptx_, name).size());
  }

 private:
  const Card& card_;
  std::string ptx_;
  std::vector<std::string> kernel_names_;
  std::shared_ptr<void> library_;
};

}  // namespace

std::shared_ptr<const detail::ModuleImpl> load_module(const Card& card, std::string ptx, std::string_view name,
                                                      std::string_view target) {
  const auto bundled = detail::find_bundled(detail::ptx_source(ptx, name), target);
  const Assembly assembly = bundled ? bundled->assembly : assemble(ptx, target, name);
  return std::make_shared<CudaModule>(card, std::move(ptx), name, assembly);
}

}  // namespace stile::cuda
