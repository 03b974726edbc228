// All that one audit knows between launches: which bytes are secret, and what has been found.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "audit/track/host_shadow.hpp"
#include "audit/track/rules.hpp"
#include "sim/launch.hpp"
#include "sim/memory_observer.hpp"
#include "stile/audit.hpp"

namespace stile::audit {

// What one launch adds to the report.
struct LaunchOutcome {
  struct Used {
    HostBytes bytes;  // a whole buffer
    std::string name;
    bool was_written = false;
  };

  AuditedLaunch launch;
  std::vector<Leak> findings = {};
  std::vector<Declassification> declassified = {};
  std::vector<Used> used = {};
  std::vector<std::string> notes = {};
  std::string no_verdict = {};
  bool steered = false;
  bool read_a_secret = false;
  std::uint64_t warp_instructions = 0;
};

class Session final : public sim::Observer, public sim::MemoryObserver {
 public:
  explicit Session(std::optional<Policy> policy) { report_.policy = std::move(policy); }

  void mark_secret(std::vector<HostBytes> ranges, const std::string& name, const std::string& extent);
  void mark_secret(Auditor::Parameter parameter, const std::string& name);
  void mark_workspace(HostBytes bytes, const std::string& name);
  void mark_output(HostBytes bytes, const std::string& name);
  AuditReport report() const;

  std::unique_ptr<sim::LaunchObserver> begin_launch(const sim::LaunchView& view) override;
  void changed(const sim::MemoryChange& change) override;
  void launching(const sim::Launch& launch, const sim::Observer* watcher) override;

  // For the launches.
  void add(LaunchOutcome outcome);
  bool has_found(const std::string& kernel, FindingKind kind, const InliningChain& where) const;
  // Whether a secret has chosen an address or a branch. Places and counts would then tell of it, so none is reported.
  bool is_steered() const;
  // A witness needs a copy of memory from before its launch. False if copying has cost too much beside simulating.
  bool may_copy(std::uint64_t bytes);
  Leak leak(FindingKind kind, const Site& site, Label label, std::string message) const;

  Paths paths;
  HostShadow shadow;

 private:
  struct Secret {
    std::string name;
    Label label = untouched;
    std::vector<HostBytes> ranges = {};
    std::optional<Auditor::Parameter> parameter = {};
    bool reached = false;  // some launch was given it, or used it
  };

  struct Named {
    HostBytes bytes;
    std::string name;
    std::uint64_t unwritten = 0;  // of an output
  };

  const KernelRules& rules_for(const sim::Executable& executable);
  std::vector<Label> parameter_labels(const sim::Launch& launch);
  void note_reached(HostBytes bytes);
  void follow_copy(HostBytes to, const std::byte* from);
  void forget(HostBytes bytes);
  void count_unwritten(HostBytes bytes, const std::string& name);
  void find_leftovers(const Named& workspace, std::vector<Leak>& findings) const;

  static constexpr std::uint64_t most_copied_bytes = 32 << 20;

  mutable std::mutex mutex_;
  AuditReport report_;
  std::vector<Secret> secrets_;
  std::vector<Named> workspaces_, outputs_;
  std::map<std::pair<const sim::LoadedModule*, std::string>, KernelRules> rules_;
  std::uint64_t copying_credit_ = most_copied_bytes;
  std::string unseen_launch_;  // why any later launch gets no verdict
  bool steered_ = false, read_a_secret_ = false;
};

}  // namespace stile::audit
