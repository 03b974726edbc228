#include "audit/session.hpp"

#include <algorithm>
#include <functional>

#include "audit/launch_audit.hpp"
#include "audit/witness.hpp"
#include "stile/error.hpp"
#include "support/sha256.hpp"
#include "support/text.hpp"

namespace stile::audit {
namespace {

constexpr std::size_t launches_drawn = 32;

HostBytes overlap(HostBytes a, HostBytes b) {
  const std::byte *begin = std::max(a.data(), b.data(), std::less()),
                  *end = std::min(a.data() + a.size(), b.data() + b.size(), std::less());
  return std::less()(begin, end) ? HostBytes(begin, end) : HostBytes();
}

bool is_same(HostBytes a, HostBytes b) { return a.data() == b.data() && a.size() == b.size(); }

InliningChain line_of(const Leak& leak) { return leak.parties.empty() ? InliningChain() : leak.parties.front().where; }

template <class T, class Alike = std::equal_to<T>>
void add_once(std::vector<T>& items, T item, Alike alike = {}) {
  if (std::ranges::none_of(items, [&](const T& other) { return alike(item, other); })) items.push_back(std::move(item));
}

void add_once(std::vector<Leak>& findings, Leak leak) {
  add_once(findings, std::move(leak), [](const Leak& a, const Leak& b) {
    return a.kind == b.kind && a.kernel == b.kernel && line_of(a) == line_of(b) &&
           (!a.parties.empty() || a.message == b.message);
  });
}

bool has_same_extents(const AuditedLaunch& a, const AuditedLaunch& b) {
  return a.kernel == b.kernel && a.config.grid == b.config.grid && a.config.block == b.config.block &&
         a.config.cluster == b.config.cluster && a.config.shared_bytes == b.config.shared_bytes &&
         a.buffers == b.buffers;
}

// The parameter's position, or one past the last.
std::size_t position_of(const Auditor::Parameter& parameter, const sim::Launch& launch) {
  const std::vector<sim::Placed>& all = launch.executable.parameters;
  if (const auto* index = std::get_if<std::size_t>(&parameter.which)) return std::min(*index, all.size());
  const auto& name = std::get<std::string>(parameter.which);
  const auto is_named = [&](const sim::Placed& each) {
    return each.name == name || each.name == parameter.kernel + "_param_" + name;
  };
  return std::find_if(all.begin(), all.end(), is_named) - all.begin();
}

}  // namespace

void Session::mark_secret(std::vector<HostBytes> ranges, const std::string& name, const std::string& extent) {
  if (ranges.empty()) return;
  const std::lock_guard lock(mutex_);
  const Label label = paths.add_secret(name);
  for (const HostBytes range : ranges) shadow.fill(range, label);
  secrets_.push_back({name, label, std::move(ranges)});
  add_once(report_.secrets, text("{}: {}", name, extent));
}

void Session::mark_secret(Auditor::Parameter parameter, const std::string& name) {
  const std::lock_guard lock(mutex_);
  add_once(report_.secrets, text("{}: a value passed to {}", name, parameter.kernel));
  secrets_.push_back({name, paths.add_secret(name), {}, std::move(parameter)});
}

void Session::mark_workspace(HostBytes bytes, const std::string& name) {
  const std::lock_guard lock(mutex_);
  const auto holds = [&](const Named& known) { return is_same(overlap(known.bytes, bytes), bytes); };
  if (std::none_of(workspaces_.begin(), workspaces_.end(), holds)) workspaces_.push_back({bytes, name});
}

void Session::mark_output(HostBytes bytes, const std::string& name) {
  const std::lock_guard lock(mutex_);
  outputs_.push_back({bytes, name, bytes.size()});
}

const KernelRules& Session::rules_for(const sim::Executable& executable) {
  const auto [entry, is_new] =
      rules_.try_emplace({executable.module.get(), executable.kernel->function->name}, executable, paths);
  if (is_new) add_once(report_.modules, sha256(executable.module->ptx));
  return entry->second;
}

std::vector<Label> Session::parameter_labels(const sim::Launch& launch) {
  std::vector<Label> labels;
  for (Secret& secret : secrets_) {
    if (!secret.parameter || secret.parameter->kernel != launch.kernel_name()) continue;
    const std::size_t position = position_of(*secret.parameter, launch);
    if (position == launch.executable.parameters.size()) continue;
    const sim::Placed& placed = launch.executable.parameters[position];
    if (secret.parameter->offset >= placed.bytes) continue;
    labels.resize(launch.parameters.size());
    std::fill_n(&labels[placed.address - sim::kernel_parameter_base + secret.parameter->offset],
                std::min<std::size_t>(secret.parameter->bytes, placed.bytes - secret.parameter->offset), secret.label);
    secret.reached = true;
  }
  return labels;
}

void Session::note_reached(HostBytes bytes) {
  for (Secret& secret : secrets_) {
    secret.reached = secret.reached || std::any_of(secret.ranges.begin(), secret.ranges.end(),
                                                   [&](HostBytes range) { return !overlap(range, bytes).empty(); });
  }
}

std::unique_ptr<sim::LaunchObserver> Session::begin_launch(const sim::LaunchView& view) {
  const auto& launch = dynamic_cast<const sim::Launch&>(view);
  std::unique_lock lock(mutex_);
  ++report_.launches;
  if (!unseen_launch_.empty()) add_once(report_.no_verdict, unseen_launch_);
  for (const sim::Region* region : buffers_given_to(launch, launch.memory)) note_reached({region->host, region->bytes});
  try {
    const KernelRules& rules = rules_for(launch.executable);
    std::vector<Label> parameters = parameter_labels(launch);
    lock.unlock();
    return audit_launch(*this, launch, rules, std::move(parameters));
  } catch (const std::exception& error) {
    if (!lock) lock.lock();
    report_.no_verdict.emplace_back(error.what());
    throw;
  }
}

void Session::follow_copy(HostBytes to, const std::byte* from) {
  note_reached({from, to.size()});
  // The two may overlap, so all is read before any is written.
  std::vector<std::pair<HostBytes, Label>> runs;
  shadow.for_each_run({from, to.size()}, [&](HostBytes run, Label label) {
    if (is_secret(label)) runs.emplace_back(to.subspan(run.data() - from, run.size()), label);
  });
  shadow.fill(to, untouched);
  for (const Secret& secret : secrets_) {
    for (const HostBytes range : secret.ranges) shadow.fill(overlap(range, to), secret.label);
  }
  for (const auto& [run, label] : runs) shadow.fill(run, label);
}

void Session::forget(HostBytes bytes) {
  const auto is_inside = [&](HostBytes range) { return !overlap(range, bytes).empty(); };
  for (const Named& workspace : workspaces_) {
    if (is_inside(workspace.bytes)) find_leftovers(workspace, report_.findings);
  }
  std::erase_if(workspaces_, [&](const Named& workspace) { return is_inside(workspace.bytes); });
  for (Secret& secret : secrets_) std::erase_if(secret.ranges, is_inside);
  for (Named& output : outputs_) {
    if (is_inside(output.bytes)) output.bytes = {static_cast<const std::byte*>(nullptr), output.bytes.size()};
  }
  shadow.fill(bytes, untouched);
}

void Session::changed(const sim::MemoryChange& change) {
  using Kind = sim::MemoryChange::Kind;
  if (change.kind == Kind::workspace) return mark_workspace(change.bytes, "an op's workspace");
  const std::lock_guard lock(mutex_);
  if (change.kind == Kind::filled) shadow.fill(change.bytes, untouched);
  if (change.kind == Kind::copied) follow_copy(change.bytes, change.source);
  if (change.kind == Kind::freed) forget(change.bytes);
}

void Session::launching(const sim::Launch& launch, const sim::Observer* watcher) {
  if (watcher == this) return;
  const std::lock_guard lock(mutex_);
  for (const sim::Region* region : buffers_given_to(launch, launch.memory)) {
    shadow.for_each_run({region->host, region->bytes}, [&](HostBytes, Label label) {
      if (!is_secret(label) || !unseen_launch_.empty()) return;
      unseen_launch_ = text("{} was given '{}' on another stream, so what it wrote was not followed; use the audit's",
                            launch.kernel_name(), paths.secret_of(label));
    });
  }
}

void Session::count_unwritten(HostBytes bytes, const std::string& name) {
  const auto overlaps = [&](const Named& workspace) { return !overlap(workspace.bytes, bytes).empty(); };
  if (std::any_of(workspaces_.begin(), workspaces_.end(), overlaps)) return;
  std::uint64_t unwritten = 0;
  shadow.for_each_run(bytes, [&](HostBytes run, Label label) { unwritten += was_written(label) ? 0 : run.size(); });
  std::erase_if(outputs_, [&](const Named& output) { return is_same(output.bytes, bytes); });
  if (unwritten != 0) outputs_.push_back({bytes, name, unwritten});
}

void Session::add(LaunchOutcome outcome) {
  const std::lock_guard lock(mutex_);
  for (Leak& leak : outcome.findings) add_once(report_.findings, std::move(leak));
  for (Declassification& line : outcome.declassified) {
    add_once(report_.declassified, std::move(line), [](const Declassification& a, const Declassification& b) {
      return a.kernel == b.kernel && a.where == b.where;
    });
  }
  for (std::string& note : outcome.notes) add_once(report_.notes, std::move(note));
  if (!outcome.no_verdict.empty()) report_.no_verdict.push_back(outcome.no_verdict);
  for (const LaunchOutcome::Used& buffer : outcome.used) {
    note_reached(buffer.bytes);
    if (buffer.was_written) count_unwritten(buffer.bytes, buffer.name);
  }

  std::vector<AuditedLaunch>& extents = report_.extents;
  const auto known = std::find_if(extents.begin(), extents.end(),
                                  [&](const AuditedLaunch& each) { return has_same_extents(each, outcome.launch); });
  if (known != extents.end()) {
    ++known->times;
  } else {
    if (extents.size() >= launches_drawn && outcome.findings.empty()) outcome.launch.pictures = nullptr;
    extents.push_back(std::move(outcome.launch));
  }
  steered_ = steered_ || outcome.steered;
  read_a_secret_ = read_a_secret_ || outcome.read_a_secret;
  copying_credit_ =
      std::min(most_copied_bytes, copying_credit_ + outcome.warp_instructions * copied_bytes_per_instruction);
}

bool Session::has_found(const std::string& kernel, FindingKind kind, const InliningChain& where) const {
  const std::lock_guard lock(mutex_);
  return std::any_of(report_.findings.begin(), report_.findings.end(), [&](const Leak& leak) {
    return leak.kind == kind && leak.kernel == kernel && line_of(leak) == where;
  });
}

bool Session::is_steered() const {
  const std::lock_guard lock(mutex_);
  return steered_;
}

bool Session::may_copy(std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (bytes > copying_credit_) return false;
  copying_credit_ -= bytes;
  return true;
}

Leak Session::leak(FindingKind kind, const Site& site, Label label, std::string message) const {
  return {{kind, site.kernel, std::move(message), {site.party}}, paths.secret_of(label), paths.steps_of(label)};
}

void Session::find_leftovers(const Named& workspace, std::vector<Leak>& findings) const {
  std::vector<Label> labels;
  shadow.for_each_run(workspace.bytes, [&](HostBytes, Label label) {
    if (is_secret(label)) add_once(labels, label);
  });
  for (const Label label : labels) {
    const Site* site = paths.last_site_of(label);
    Leak found =
        leak(FindingKind::secret_in_workspace, site != nullptr ? *site : Site{}, label,
             text("bytes made from '{}' are left in {}, for whoever gets that memory next. Zero it after its last use.",
                  paths.secret_of(label), workspace.name));
    if (site == nullptr) found.parties.clear();
    add_once(findings, std::move(found));
  }
}

AuditReport Session::report() const {
  const std::lock_guard lock(mutex_);
  if (secrets_.empty()) {
    throw InvalidArgument(
        "audit: nothing is marked secret, so nothing could be found; mark an input that has elements");
  }
  AuditReport report = report_;
  for (const Named& workspace : workspaces_) find_leftovers(workspace, report.findings);
  for (Leak& leak : report.findings) leak.fails = !report.policy || report.policy->fails(name_of(leak.kind));
  if (report.launches == 0) return report;

  for (const Secret& secret : secrets_) {
    if (secret.reached) continue;
    report.no_verdict.push_back(text("no kernel was given '{}'; {}", secret.name,
                                     secret.parameter ? "check the kernel's name and its parameters in the PTX"
                                                      : "pass it to one or, if the host made a copy, mark the copy"));
  }
  if (!read_a_secret_) report.notes.emplace_back("no kernel read a secret.");
  for (const Named& output : outputs_) {
    add_once(report.notes, steered_
                               ? text("with these secrets, some of the {} bytes of '{}' were never written.",
                                      output.bytes.size(), output.name)
                               : text("{} of the {} bytes of '{}' were never written, and hold what was there before.",
                                      output.unwritten, output.bytes.size(), output.name));
  }
  return report;
}

}  // namespace stile::audit
