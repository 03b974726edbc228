#include "sim/special_registers.hpp"

#include "sim/cluster.hpp"
#include "sim/h100.hpp"

namespace stile::sim {
namespace {

const Launch& launch_of(const Warp& warp) { return warp.cluster().launch; }
const LaunchConfig& config_of(const Warp& warp) { return launch_of(warp).config(); }

// Axis 3 is .w, which is always 0.
unsigned along(Dim3 dim, std::uint64_t axis) { return axis == 0 ? dim.x : axis == 1 ? dim.y : axis == 2 ? dim.z : 0; }

struct VectorRegister {
  std::string_view name;
  Dim3 (*value)(const Warp&);
};

constexpr VectorRegister vector_registers[] = {
    {"%ntid", [](const Warp& warp) { return config_of(warp).block; }},
    {"%ctaid", [](const Warp& warp) { return warp.block().index; }},
    {"%nctaid", [](const Warp& warp) { return config_of(warp).grid; }},
    {"%clusterid", [](const Warp& warp) { return divided(warp.block().index, config_of(warp).cluster); }},
    {"%nclusterid", [](const Warp& warp) { return divided(config_of(warp).grid, config_of(warp).cluster); }},
    {"%cluster_ctaid", [](const Warp& warp) { return position_in(config_of(warp).cluster, warp.block().rank); }},
    {"%cluster_nctaid", [](const Warp& warp) { return config_of(warp).cluster; }},
};

struct ScalarRegister {
  std::string_view name;
  std::uint64_t (*value)(const Warp&, unsigned lane);
};

template <std::uint64_t value>
std::uint64_t always(const Warp& /*warp*/, unsigned /*lane*/) {
  return value;
}

std::uint64_t lanes_below(unsigned lane) { return (std::uint64_t{1} << lane) - 1; }

// Shared memory is handed out in units of 128 bytes.
std::uint64_t allocated_shared_bytes(const Warp& warp, unsigned /*lane*/) {
  return align_up(launch_of(warp).shared_end(), 128) - h100::reserved_shared_bytes;
}

std::uint64_t sm_of(const Warp& warp, unsigned /*lane*/) {
  return (warp.cluster().index * warp.cluster().blocks.size() + warp.block().rank) % h100::sm_count;
}

constexpr ScalarRegister scalar_registers[] = {
    {"%laneid", [](const Warp&, unsigned lane) -> std::uint64_t { return lane; }},
    {"%lanemask_eq", [](const Warp&, unsigned lane) { return lanes_below(lane) + 1; }},
    {"%lanemask_lt", [](const Warp&, unsigned lane) { return lanes_below(lane); }},
    {"%lanemask_le", [](const Warp&, unsigned lane) { return lanes_below(lane + 1); }},
    {"%lanemask_ge", [](const Warp&, unsigned lane) { return ~lanes_below(lane); }},
    {"%lanemask_gt", [](const Warp&, unsigned lane) { return ~lanes_below(lane + 1); }},
    {"%warpid", [](const Warp& warp, unsigned) -> std::uint64_t { return warp.index(); }},
    {"%nwarpid", always<h100::warps_per_sm>},
    {"%smid", sm_of},
    {"%nsmid", always<h100::sm_count>},
    {"%gridid", always<1>},
    {"%cluster_ctarank", [](const Warp& warp, unsigned) -> std::uint64_t { return warp.block().rank; }},
    {"%cluster_nctarank", [](const Warp& warp, unsigned) { return volume(config_of(warp).cluster); }},
    {"%is_explicit_cluster", [](const Warp& warp, unsigned) -> std::uint64_t { return launch_of(warp).has_clusters; }},
    {"%dynamic_smem_size", [](const Warp& warp, unsigned) -> std::uint64_t { return config_of(warp).shared_bytes; }},
    {"%aggr_smem_size", [](const Warp& warp, unsigned) -> std::uint64_t { return launch_of(warp).shared_end(); }},
    {"%total_smem_size", allocated_shared_bytes},
    {"%reserved_smem_offset_begin", always<0>},
    {"%reserved_smem_offset_end", always<288>},
    {"%reserved_smem_offset_cap", always<h100::reserved_shared_bytes>},
    {"%reserved_smem_offset_0", always<0>},
    {"%reserved_smem_offset_1", always<0>},
    {"%current_graph_exec", always<0>},
};

void fill_thread_index(const Warp& warp, std::uint64_t axis, PerLane<std::uint32_t>& values) {
  const Dim3* indices = &launch_of(warp).thread_indices[warp.index() * warp_size];
  for (unsigned lane = 0; lane < warp_size; ++lane) values[lane] = along(indices[lane], axis);
}

void fill_vector(const Warp& warp, std::uint64_t entry_and_axis, PerLane<std::uint32_t>& values) {
  values.fill(along(vector_registers[entry_and_axis / 4].value(warp), entry_and_axis % 4));
}

void fill_scalar(const Warp& warp, std::uint64_t entry, PerLane<std::uint32_t>& values) {
  for (unsigned lane = 0; lane < warp_size; ++lane) values[lane] = scalar_registers[entry].value(warp, lane);
}

}  // namespace

std::optional<Special> find_special_register(std::string_view name) {
  for (std::size_t entry = 0; entry < std::size(scalar_registers); ++entry) {
    if (scalar_registers[entry].name == name) return Special{fill_scalar, entry};
  }
  const std::size_t axis = std::string_view("xyzw").find(name.back());
  if (axis == std::string_view::npos || name.rfind('.') != name.size() - 2) return std::nullopt;
  name.remove_suffix(2);
  if (name == "%tid") return Special{fill_thread_index, axis};
  for (std::size_t entry = 0; entry < std::size(vector_registers); ++entry) {
    if (vector_registers[entry].name == name) return Special{fill_vector, entry * 4 + axis};
  }
  return std::nullopt;
}

void fill_shared_address(const Warp& warp, std::uint64_t offset, PerLane<std::uint32_t>& values) {
  values.fill(warp.shared_event_address(0) + offset);
}

}  // namespace stile::sim
