// The launch checks, which both devices share.
#include <fmt/ranges.h>

#include <cstdint>

#include "runtime/device_impl.hpp"
#include "stile/error.hpp"
#include "stile/module.hpp"
#include "support/extents.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

using detail::KernelSignature;

constexpr Dim3 max_grid = {0x7fffffff, 65535, 65535};
constexpr Dim3 max_block = {1024, 1024, 64};
constexpr unsigned max_cluster_blocks = 16;

void check_extents(const KernelSignature& kernel, std::string_view what, Dim3 dim, Dim3 limit) {
  if (dim.x == 0 || dim.y == 0 || dim.z == 0 || dim.x > limit.x || dim.y > limit.y || dim.z > limit.z) {
    fail<InvalidArgument>("{}: {} is {}; it must be from (1, 1, 1) to {}", kernel.name, what, to_string(dim),
                          to_string(limit));
  }
}

void check_cluster(const KernelSignature& kernel, const LaunchConfig& config, const DeviceInfo& info) {
  const Dim3 cluster = config.cluster == Dim3{} ? kernel.cluster : config.cluster;
  if (cluster == Dim3{}) return;
  if (kernel.cluster != Dim3{} && cluster != kernel.cluster) {
    fail<InvalidArgument>("{}: cluster is {}, but the kernel declares {}; leave it unset", kernel.name,
                          to_string(cluster), to_string(kernel.cluster));
  }
  check_extents(kernel, "cluster", cluster, {max_cluster_blocks, max_cluster_blocks, max_cluster_blocks});
  if (const unsigned limit = info.compute_capability >= 90 ? max_cluster_blocks : 1; volume(cluster) > limit) {
    fail<InvalidArgument>("{}: cluster is {}, or {} blocks; {} allows at most {}", kernel.name, to_string(cluster),
                          volume(cluster), info.name, limit);
  }
  if (config.grid.x % cluster.x != 0 || config.grid.y % cluster.y != 0 || config.grid.z % cluster.z != 0) {
    fail<InvalidArgument>("{}: grid is {}; it must be a multiple of the cluster, {}", kernel.name,
                          to_string(config.grid), to_string(cluster));
  }
}

void check_config(const KernelSignature& kernel, const LaunchConfig& config, const DeviceInfo& info) {
  check_extents(kernel, "grid", config.grid, max_grid);
  check_extents(kernel, "block", config.block, max_block);
  if (volume(config.block) > static_cast<std::uint64_t>(kernel.max_threads)) {
    fail<InvalidArgument>("{}: block is {}, or {} threads; this kernel allows at most {}", kernel.name,
                          to_string(config.block), volume(config.block), kernel.max_threads);
  }
  check_cluster(kernel, config, info);
  const int budget = info.shared_bytes_per_block - kernel.static_shared_bytes;
  if (config.shared_bytes < 0 || config.shared_bytes > budget) {
    fail<InvalidArgument>("{}: shared_bytes is {}; it must be 0 to {}, since the kernel declares {} of a block's {}",
                          kernel.name, config.shared_bytes, budget, kernel.static_shared_bytes,
                          info.shared_bytes_per_block);
  }
}

void check_arguments(const KernelSignature& kernel, std::span<const Argument> arguments) {
  const auto& sizes = kernel.parameter_bytes;
  if (arguments.size() != sizes.size()) {
    fail<InvalidArgument>("{}: got {} arguments; the kernel takes {}, of [{}] bytes", kernel.name, arguments.size(),
                          sizes.size(), fmt::join(sizes, ", "));
  }
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    if (arguments[i].bytes != sizes[i]) {
      fail<InvalidArgument>("{}: argument {} is {} bytes, but its parameter is {}; pass the parameter's own type",
                            kernel.name, i, arguments[i].bytes, sizes[i]);
    }
    if (!arguments[i].data)
      fail<InvalidArgument>("{}: argument {} has null data; point it at the value", kernel.name, i);
  }
}

}  // namespace

std::string to_string(Dim3 dim) { return text("({}, {}, {})", dim.x, dim.y, dim.z); }

void Kernel::launch_with(const Stream& stream, const LaunchConfig& config, std::span<const Argument> arguments) const {
  const KernelSignature& signature = impl_->signature();
  if (stream.device() != device_) {
    fail<InvalidArgument>("{}: stream is on {}, but the kernel is on {}; load the module on the stream's device",
                          signature.name, stream.device().name(), device_.name());
  }
  check_config(signature, config, device_.info());
  check_arguments(signature, arguments);
  impl_->launch(stream, config, arguments);
}

const std::string& Kernel::name() const { return impl_->signature().name; }

std::span<const std::size_t> Kernel::parameter_bytes() const { return impl_->signature().parameter_bytes; }

}  // namespace stile
