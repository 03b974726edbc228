#include "audit/launch_audit.hpp"

#include <algorithm>
#include <set>

#include "audit/pictures.hpp"
#include "audit/track/residue.hpp"
#include "audit/track/tracker.hpp"
#include "audit/witness.hpp"
#include "sim/check/geometry.hpp"
#include "sim/check/report_parts.hpp"
#include "support/text.hpp"

namespace stile::audit {
namespace {

using Cause = Sighting::Cause;

std::string what_happens(const Sighting& sighting, const std::string& secret, const std::string& thread) {
  constexpr std::string_view for_address =
      "Caches and timing show which bytes are touched: touch every candidate, and keep one with a select.";
  constexpr std::string_view for_branch =
      "Timing shows the choice: do the same work either way, and keep one result with a select.";
  switch (sighting.cause) {
    case Cause::address:
      return text("{} computes an address in {} from '{}'. {}", thread, sighting.memory, secret, for_address);
    case Cause::tensor_map:
      return text("{} copies through a tensor map made from '{}'. {}", thread, secret, for_address);
    case Cause::guard: return text("'{}' decides whether {} runs this instruction. {}", secret, thread, for_branch);
    case Cause::mbarrier:
      return text("{} uses an mbarrier whose bytes were made from '{}'. Initialise it first.", thread, secret);
    case Cause::printed: return text("{} prints a value made from '{}'. Take the printf out.", thread, secret);
    default: break;
  }
  if (sighting.steering.kind == FindingKind::secret_address) {
    return text("{} computes a coordinate, stride, descriptor or other part of an address from '{}'. {}", thread,
                secret, for_address);
  }
  return text("{} takes a size, count, phase, mask or target from '{}'. {}", thread, secret, for_branch);
}

class LaunchAudit final : public sim::LaunchObserver {
 public:
  LaunchAudit(Session& session, const sim::Launch& launch, const KernelRules& rules, std::vector<Label> parameters)
      : session_(session),
        launch_(launch),
        rules_(rules),
        geometry_(launch.config()),
        parameters_(std::move(parameters)),
        uses_(launch.memory.regions().size()) {
    if (session.may_copy(launch.memory.total_bytes())) replay_.emplace(launch, session.shadow, parameters_);
    outcome_.launch = {launch.kernel_name(), launch.config(), {}};
  }

  bool watches_instructions() const override { return true; }

  std::unique_ptr<sim::ClusterObserver> begin_cluster(Dim3 first_block) override {
    return std::make_unique<ClusterAudit>(*this, geometry_.cluster_index(first_block));
  }

  void fault(const sim::event::Fault& fault) override { fault_ = fault; }

  void end(std::uint64_t warp_instructions, const std::string& no_verdict) override {
    // The lines after the first say which addresses the warps wait on.
    outcome_.no_verdict = no_verdict.substr(0, no_verdict.find('\n'));
    outcome_.warp_instructions = warp_instructions;
    outcome_.steered = outcome_.steered || session_.is_steered();
    list_buffers();
    if (outcome_.steered) pictures_.accesses.clear();
    report_sightings(/*finds_witnesses=*/no_verdict.empty());
    report_residue();
    const std::string hidden_fault = fault_ ? report_fault(*fault_) : "";
    outcome_.launch.pictures = std::make_shared<const Pictures>(std::move(pictures_));
    session_.add(std::move(outcome_));
    if (!hidden_fault.empty()) throw DeviceError(hidden_fault);
  }

 private:
  class ClusterAudit final : public Tracker {
   public:
    ClusterAudit(LaunchAudit& audit, std::uint32_t index)
        : Tracker(audit.launch_, audit.rules_, audit.session_.shadow, audit.parameters_), audit_(audit), index_(index) {
      if (index == 0) accesses.emplace(audit.launch_, 0);
    }

    void retire() override { audit_.absorb(*this, index_); }

   private:
    LaunchAudit& audit_;
    std::uint32_t index_;
  };

  struct Residue {
    Label label;
    std::uint32_t offset;
    std::string block;
    bool outlasted_a_scrub;
  };

  void absorb(Tracker& tracker, std::uint32_t cluster) {
    for (Sighting& sighting : tracker.sightings) {
      const bool is_new = sighted_.insert(Sighting::key_of(*sighting.site, sighting.steering, sighting.cause)).second;
      outcome_.steered = outcome_.steered || sighting.steers();
      if (is_new) suspects_.push_back({std::move(sighting), cluster});
    }
    outcome_.read_a_secret = outcome_.read_a_secret || tracker.memory.has_read_a_secret();
    for (std::size_t slot = 0; slot < uses_.size(); ++slot) uses_[slot] |= tracker.memory.uses()[slot];
    if (tracker.accesses) {
      pictures_.block = geometry_.block_name(cluster, 0);
      pictures_.accesses = std::move(*tracker.accesses).take_grids();
    }
    for (unsigned rank = 0; tracker.has_finished() && rank < geometry_.blocks_per_cluster(); ++rank) {
      const std::span<const Label> shared = tracker.memory.shared(rank);
      for (const std::uint32_t offset : first_of_each_secret_label(shared)) {
        const std::string block = geometry_.block_name(cluster, rank);
        if (!pictures_.residue) pictures_.residue = picture_residue(launch_, shared, block);
        if (left_labels_.insert(shared[offset]).second)
          residues_.push_back({shared[offset], offset, block, tracker.outlasted_a_scrub(shared[offset])});
      }
    }
  }

  void list_buffers() {
    for (std::size_t slot = 0; slot < uses_.size(); ++slot) {
      if (uses_[slot] == 0) continue;
      const sim::Region& region = launch_.memory.regions()[slot];
      const std::string& name = launch_.memory.allocation_near(region.address)->name;
      outcome_.launch.buffers.push_back({name, region.bytes});
      outcome_.used.push_back({{region.host, region.bytes}, name, (uses_[slot] & MemoryShadow::was_written) != 0});
    }
    // Slots are handed out in no order that means anything.
    std::sort(outcome_.launch.buffers.begin(), outcome_.launch.buffers.end(),
              [](const auto& a, const auto& b) { return std::tie(a.buffer, a.bytes) < std::tie(b.buffer, b.bytes); });
  }

  void report_sightings(bool finds_witnesses) {
    std::erase_if(suspects_, [&](const Suspect& suspect) {
      const Site& site = *suspect.sighting.site;
      if (suspect.sighting.cause != Cause::declassified)
        return session_.has_found(site.kernel, suspect.sighting.steering.kind, *site.line);
      outcome_.declassified.push_back({site.kernel, session_.paths.secret_of(suspect.sighting.label), *site.line});
      return true;
    });
    if (replay_ && finds_witnesses) {
      replay_->find_witnesses(suspects_, outcome_.warp_instructions, pictures_);
    } else if (!replay_ && outcome_.steered && !suspects_.empty()) {
      outcome_.notes.push_back(text("{} has too much memory to copy for a witness. Audit a smaller problem to get one.",
                                    launch_.kernel_name()));
    }
    for (Suspect& suspect : suspects_) {
      const Sighting& sighting = suspect.sighting;
      const std::string thread = geometry_.thread_name(suspect.cluster, sighting.warp, sighting.lane);
      outcome_.findings.push_back(
          session_.leak(sighting.steering.kind, *sighting.site, sighting.label,
                        what_happens(sighting, session_.paths.secret_of(sighting.label), thread)));
      outcome_.findings.back().witness = std::move(suspect.witness);
    }
  }

  void report_residue() {
    if (outcome_.steered && pictures_.residue) widen_to_variables(*pictures_.residue);
    for (const Residue& residue : residues_) {
      const std::string place = launch_.describe(sim::event::Space::shared, residue.offset);
      const std::string message = text(
          "bytes made from '{}' {} in shared memory, in '{}', when {} exits. The next kernel on that SM can read them: "
          "{}.",
          session_.paths.secret_of(residue.label), residue.outlasted_a_scrub ? "may still be" : "are still",
          place.substr(0, place.find_last_of("+-")), residue.block,
          residue.outlasted_a_scrub
              ? "what overwrites them may come first, so put a barrier, and a wait for any copy, before it"
              : "overwrite them after a barrier");
      outcome_.findings.push_back(
          session_.leak(FindingKind::residue, *session_.paths.last_site_of(residue.label), residue.label, message));
    }
  }

  // The simulator's own message names an address. If a secret may have chosen it, this gives one to throw instead.
  std::string report_fault(const sim::event::Fault& fault) {
    const FindingKind kind = sim::check::kind_of(fault.kind);
    const std::string hidden = "the launch stopped here. Secrets steered it, so only the checks give the details.";
    Leak leak{{kind, launch_.kernel_name(), outcome_.steered ? hidden : fault.message, {}}};
    for (std::size_t pc = 0; pc < rules_.size(); ++pc) {
      if (std::count(fault.where.begin(), fault.where.end(), rules_[pc].source) > 0)
        leak.parties.push_back(rules_.stop_of(rules_[pc]).site.load()->party);
    }
    outcome_.findings.push_back(std::move(leak));
    const std::string where = fault.where.empty() ? launch_.kernel_name() : launch_.position_of(*fault.where.front());
    return outcome_.steered ? text("{}: {}: {}", where, name_of(kind), hidden) : "";
  }

  Session& session_;
  const sim::Launch& launch_;
  const KernelRules& rules_;
  const sim::check::Geometry geometry_;
  const std::vector<Label> parameters_;
  std::optional<Replay> replay_;

  // Only for serial calls.
  std::vector<std::uint8_t> uses_;
  std::set<Sighting::Key> sighted_;
  std::vector<Suspect> suspects_;
  std::set<Label> left_labels_;
  std::vector<Residue> residues_;
  std::optional<sim::event::Fault> fault_;
  Pictures pictures_;
  LaunchOutcome outcome_;
};

}  // namespace

std::unique_ptr<sim::LaunchObserver> audit_launch(Session& session, const sim::Launch& launch, const KernelRules& rules,
                                                  std::vector<Label> parameters) {
  return std::make_unique<LaunchAudit>(session, launch, rules, std::move(parameters));
}

}  // namespace stile::audit
