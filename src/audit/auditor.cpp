#include <algorithm>
#include <cstdlib>

#include "audit/session.hpp"
#include "runtime/trust.hpp"
#include "sim/stream.hpp"
#include "stile/audit.hpp"
#include "stile/error.hpp"
#include "support/overlap.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

using audit::HostBytes;

// From the first byte of a tensor to its last.
HostBytes host_bytes_of(const TensorView& view, const std::string& name) {
  if (view.device && !view.device->is_sim()) {
    fail<InvalidArgument>("audit: {} is on {}; an audit runs on the simulator, so pass host memory", name,
                          view.device->name());
  }
  if (view.strides.rank() != view.rank()) fail<InvalidArgument>("audit: {} needs one stride for each axis", name);
  if (view.elements() <= 0) return {};
  const auto [begin, end] = byte_range(view);
  const std::byte* first = static_cast<const std::byte*>(view.data) + begin;
  const auto bytes = static_cast<std::size_t>(end - begin);
  return {view.device ? sim::host_range(first, bytes) : first, bytes};
}

// The elements alone, so that other columns of the same matrix stay public.
std::vector<HostBytes> runs_of(const TensorView& view, const std::string& name) {
  const HostBytes all = host_bytes_of(view, name);
  if (all.empty()) return {};
  std::vector<std::pair<std::size_t, std::size_t>> axes;  // the stride in bytes, and the extent
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] > 1) axes.emplace_back(std::abs(view.strides[axis]) * size_of(view.dtype), view.shape[axis]);
  }
  std::sort(axes.begin(), axes.end());
  std::vector<HostBytes> runs{all.first(size_of(view.dtype))};
  for (const auto& [stride, extent] : axes) {
    const std::size_t count = runs.size();
    if (count == 1 && stride <= runs[0].size()) {
      runs[0] = all.first(runs[0].size() + stride * (extent - 1));
      continue;
    }
    for (std::size_t index = 0; index < count * (extent - 1); ++index)
      runs.emplace_back(runs[index].data() + stride, runs[index].size());
  }
  return runs;
}

TensorView view_of(const Buffer& buffer) {
  return TensorView::of(buffer, DType::uint8, {static_cast<std::int64_t>(buffer.bytes())});
}

SimulatorOptions without_printing(SimulatorOptions options) {
  options.print = [](std::string_view) {};
  return options;
}

}  // namespace

Auditor::Auditor(std::optional<Policy> policy, SimulatorOptions options)
    : session_(std::make_shared<audit::Session>(std::move(policy))),
      stream_(sim::observed_stream(without_printing(std::move(options)), session_)) {
  detail::refuse_in_production("an audit");
  sim::watch_memory(session_);
}

void Auditor::mark_secret(const TensorView& tensor, const std::string& name) const {
  session_->mark_secret(runs_of(tensor, name), name, text("{} {}", name_of(tensor.dtype), to_string(tensor.shape)));
}

void Auditor::mark_secret(const Buffer& buffer, const std::string& name) const {
  session_->mark_secret(runs_of(view_of(buffer), name), name, text("{} bytes", buffer.bytes()));
}

void Auditor::mark_secret(Parameter parameter, const std::string& name) const {
  session_->mark_secret(std::move(parameter), name);
}

void Auditor::mark_workspace(const TensorView& tensor, const std::string& name) const {
  session_->mark_workspace(host_bytes_of(tensor, name), name);
}

void Auditor::mark_workspace(const Buffer& buffer, const std::string& name) const {
  mark_workspace(view_of(buffer), name);
}

void Auditor::mark_output(const Buffer& buffer, const std::string& name) const {
  if (buffer.bytes() != 0) session_->mark_output(host_bytes_of(view_of(buffer), name), name);
}

AuditReport Auditor::report() const { return session_->report(); }

}  // namespace stile
