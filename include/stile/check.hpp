// Finding races, async hazards and other faults in kernels, on the simulator.
//
//   Checker checker;
//   kernel.launch(checker.stream(), config, ...);  // or any op, with Context{.stream = checker.stream()}
//   checker.report().require_clean();
#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "stile/device.hpp"
#include "stile/simulator.hpp"

namespace stile {

struct SourceLine {
  std::string file;
  int line = 0;
  auto operator<=>(const SourceLine&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads it
};

// A line, then each call that it was inlined into. PTX with no line numbers gives its own lines.
using InliningChain = std::vector<SourceLine>;

enum class FindingKind : std::uint8_t {
  race,
  async_hazard,
  uninitialized_read,
  out_of_bounds,
  misaligned,
  deadlock,
  trap,  // also a failed assert, and whatever else the card would refuse at run time

  // Those that an audit finds.
  secret_address,
  secret_branch,
  residue,
  secret_in_workspace,
  secret_printed,
};

// As reports spell it: "async-hazard".
std::string_view name_of(FindingKind kind);

struct Finding {
  struct Party {
    std::string opcode;
    InliningChain where;
  };

  FindingKind kind = FindingKind::race;
  std::string kernel;
  std::string message;         // the threads, the address and what to add
  std::vector<Party> parties;  // in the order of the message
};

// A request is one instruction of one warp.
struct Traffic {
  std::uint64_t shared_requests = 0;
  std::uint64_t shared_wavefronts = 0;
  std::uint64_t bank_conflicts = 0;  // wavefronts beyond those that the accesses' width needs
  std::uint64_t global_requests = 0;
  std::uint64_t global_bytes_used = 0;
  std::uint64_t sectors_fetched = 0;  // of 32 bytes

  Traffic& operator+=(const Traffic& other);
  bool operator==(const Traffic&) const = default;
};

struct LineTraffic {
  std::string kernel;
  InliningChain where;
  Traffic traffic;
};

enum class Verdict : std::uint8_t {
  clean,     // at least one launch was checked, each to its end, and nothing was found
  findings,  // every launch ran to its end or to a fault
  none,      // nothing ran, or a launch was cut short; what it found until then is still listed
};

// "clean", "findings" or "none".
std::string_view name_of(Verdict verdict);

struct CheckReport {
  std::vector<Finding> findings = {};        // one for each kernel, kind and pair of lines
  std::vector<LineTraffic> lines = {};       // by kernel and line
  std::vector<std::string> no_verdict = {};  // why each launch that was cut short was
  std::vector<std::string> notes = {};
  std::uint64_t launches = 0;
  std::uint64_t warp_instructions = 0;

  // Ask this, not whether `findings` is empty.
  Verdict verdict() const;
  // Throws DeviceError for findings and NoVerdict for no verdict, with the text as the message.
  void require_clean() const;

  // It shows the lines that waste shared or global bandwidth; the JSON has them all.
  std::string text() const;
  std::string json() const;
};

// Checks every launch on its stream, each by itself. A launch that faults or deadlocks still throws DeviceError, and
// one that is cut short NoVerdict; the report has them too. Copies share one stream and one report.
class Checker {
 public:
  explicit Checker(SimulatorOptions options = default_simulator_options());

  // On Device::sim().
  const Stream& stream() const { return stream_; }
  // Of the launches so far.
  CheckReport report() const;

 private:
  class Collector;

  std::shared_ptr<Collector> collector_;
  Stream stream_;
};

}  // namespace stile
