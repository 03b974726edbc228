#include "audit/witness.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "sim/check/geometry.hpp"
#include "sim/scheduler.hpp"
#include "support/text.hpp"

namespace stile::audit {
namespace {

constexpr std::size_t most_constants = 4, most_copied_buffers = 2;
// All the runs together get a quarter of the launch's warp instructions, or this many if that is more.
constexpr std::uint64_t least_budget = 40'000;

// The first few are valid as indices, and as floats of either sign in every width.
const std::vector<std::vector<std::uint8_t>> patterns{
    {0x00},
    {0x01, 0x00, 0x00, 0x00},
    {0x01, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00},
    {0x80, 0x3f},
    {0x80, 0xbf},
    {0xff},
    {0x9e, 0x37, 0x79, 0xb9, 0x7f, 0x4a, 0x7c, 0x15, 0xf3, 0x9c, 0xc0, 0x60, 0x5c},
};

// Writes `bytes` of the endless repetition of `pattern`, starting `phase` bytes in.
void repeat(std::byte* to, std::size_t bytes, HostBytes pattern, std::size_t phase) {
  std::size_t done = std::min(bytes, pattern.size());
  for (std::size_t i = 0; i < done; ++i) to[i] = pattern[(phase + i) % pattern.size()];
  for (; done < bytes; done *= 2) std::memcpy(to + done, to, std::min(done, bytes - done));
}

// The bytes of the integer that the nearest setp of a sighting's guard compares with, if there is one.
std::vector<std::uint8_t> constant_compared(std::span<const sim::Instruction> code, const Sighting& sighting) {
  for (std::size_t pc = sighting.cause == Sighting::Cause::guard ? sighting.pc : 0; pc-- > 0;) {
    if (std::ranges::count(code[pc].writes, code[sighting.pc].guard.low) == 0) continue;
    const ptx::Instruction& setter = *code[pc].source;
    if (setter.name() != "setp" || setter.operands[2].kind != ptx::Operand::Kind::integer) break;
    std::vector<std::uint8_t> bytes(ptx::bytes_of(code[pc].operands->sources[0].type));
    std::memcpy(bytes.data(), &setter.operands[2].value, bytes.size());
    return bytes;
  }
  return {};
}

std::string describe(const sim::Launch& launch, const Suspect& suspect, const Trace::Difference& difference) {
  const std::string thread =
      sim::check::Geometry(launch.config()).thread_name(suspect.cluster, difference.warp, difference.lane);
  const auto [first, second] = difference.values;
  switch (suspect.sighting.cause) {
    case Sighting::Cause::address:
      return text("{} reaches {} with the first, and {} with the second", thread, sim::describe_generic(launch, first),
                  sim::describe_generic(launch, second));
    case Sighting::Cause::guard: return text("{} runs it only with the {}", thread, first != 0 ? "first" : "second");
    default: return text("{} gives {:#x} with the first, and {:#x} with the second", thread, first, second);
  }
}

std::vector<AccessGrid> overlaid(const Trace& first, const Trace& second) {
  AccessMap both = first.accesses;
  for (const auto& [slot, grid] : second.accesses.grids) {
    both.grids.try_emplace(slot, AccessGrid{grid.memory, grid.threads, grid.threads_per_row})
        .first->second.overlay(grid, 2);
  }
  return std::move(both).take_grids();
}

bool shows_difference(const std::vector<AccessGrid>& grids) {
  const auto in_one_run = [](std::uint8_t marks) {
    return AccessGrid::in_first_run(marks) != AccessGrid::in_second_run(marks);
  };
  return std::any_of(grids.begin(), grids.end(), [&](const AccessGrid& grid) {
    return std::any_of(grid.cells.begin(), grid.cells.end(), in_one_run);
  });
}

}  // namespace

std::vector<const sim::Region*> buffers_given_to(const sim::Launch& launch, const sim::GlobalMemory& memory) {
  std::vector<const sim::Region*> buffers;
  for (std::size_t at = 0; at + sizeof(std::uint64_t) <= launch.parameters.size(); at += sizeof(std::uint64_t)) {
    std::uint64_t address = 0;
    std::memcpy(&address, &launch.parameters[at], sizeof address);
    const sim::Region* region = &memory.region_near(address);
    if (region->bytes != 0 && std::find(buffers.begin(), buffers.end(), region) == buffers.end())
      buffers.push_back(region);
  }
  return buffers;
}

Replay::Replay(const sim::Launch& launch, const HostShadow& shadow, std::span<const Label> parameters)
    : launch_(launch), memory_(launch.memory.private_copy()), parameters_(parameters) {
  for (const sim::Region& region : launch.memory.regions()) {
    shadow.for_each_run({region.host, region.bytes}, [&](HostBytes run, Label label) {
      if (is_secret(label))
        secret_ranges_.push_back({region.address + (run.data() - region.host), static_cast<std::uint32_t>(run.size())});
    });
  }
}

// A comparison with a constant or a public value seldom differs until the secret equals it.
std::vector<Replay::Guess> Replay::guesses(std::span<const Sighting> watched) const {
  std::vector<Guess> all;
  const auto add = [&](std::span<const std::uint8_t> pattern) {
    const HostBytes bytes = std::as_bytes(pattern);
    all.push_back({text("{:02x}", fmt::join(pattern, "")), {bytes.begin(), bytes.end()}});
  };
  for (const auto& pattern : patterns) add(pattern);
  for (const Sighting& sighting : watched) {
    const std::vector<std::uint8_t> constant = constant_compared(launch_.executable.code, sighting);
    if (!constant.empty() && all.size() < patterns.size() + most_constants) add(constant);
  }
  const std::size_t most = all.size() + most_copied_buffers;
  for (const sim::Region* region : buffers_given_to(launch_, memory_)) {
    const auto is_inside = [&](const sim::event::Range& run) { return region->find(run.address, 1) != nullptr; };
    if (std::any_of(secret_ranges_.begin(), secret_ranges_.end(), is_inside)) continue;
    if (all.size() == most) break;
    all.push_back(
        {"a copy of " + memory_.allocation_near(region->address)->name, {region->host, region->host + region->bytes}});
  }
  return all;
}

Trace Replay::run(const Guess& guess, std::uint32_t cluster, std::span<const Sighting> watched,
                  std::uint64_t limit) const {
  sim::Launch again(launch_.executable, launch_.config(), launch_.arguments(),
                    {.step_limit = launch_.options.step_limit, .host_threads = 1, .print = [](std::string_view) {}},
                    memory_.private_copy());
  again.only_cluster = cluster;
  for (const sim::event::Range range : secret_ranges_) {
    const sim::Region& region = again.memory.region_near(range.address);
    repeat(region.find(range.address, range.bytes), range.bytes, guess.pattern, range.address - region.address);
  }
  for (const sim::Placed& parameter : launch_.executable.parameters) {
    const std::size_t start = parameter.address - sim::kernel_parameter_base;
    for (std::size_t i = 0; i < parameter.bytes && !parameters_.empty(); ++i) {
      if (is_secret(parameters_[start + i])) again.parameters[start + i] = guess.pattern[i % guess.pattern.size()];
    }
  }
  Trace trace(launch_, watched, limit);
  try {
    sim::run(again, &trace);
  } catch (const Error&) {
    // It reached its budget, or the made-up secret made it fault. What it did until then is still a trace.
    return trace;
  }
  return trace;
}

void Replay::search_cluster(std::span<Suspect* const> suspects, std::uint64_t& budget, Pictures& pictures) const {
  std::vector<Sighting> watched;
  for (const Suspect* suspect : suspects) watched.push_back(suspect->sighting);
  const std::uint32_t cluster = suspects.front()->cluster;
  const std::vector<Guess> all = guesses(watched);
  const auto spend = [&](const Trace& trace) { budget -= std::min(budget, trace.instructions()); };
  const Trace first = run(all.front(), cluster, watched, budget / 2);
  spend(first);
  for (const Guess& guess : std::span(all).subspan(1)) {
    if (budget == 0) return;
    const Trace second = run(guess, cluster, watched, budget);
    spend(second);
    budget -= std::min(budget, memory_.total_bytes() / copied_bytes_per_instruction);
    std::vector<AccessGrid> both = overlaid(first, second);
    for (std::size_t index = 0; index < suspects.size(); ++index) {
      const std::optional<Trace::Difference> difference = first.difference(second, index);
      if (!difference) continue;
      Suspect& suspect = *suspects[index];
      const bool draws =
          !pictures.witness || (!shows_difference(pictures.accesses) && shows_difference(both) && !second.faulted);
      if (draws || !suspect.witness)
        suspect.witness = {all.front().name, guess.name, describe(launch_, suspect, *difference)};
      if (!draws) continue;
      pictures.witness = suspect.witness;
      pictures.block = sim::check::Geometry(launch_.config()).block_name(cluster, first.accesses.rank());
      pictures.accesses = both;
    }
    // Neighbouring addresses share a cell of the picture, so a wider difference is worth another run.
    const auto is_settled = [&](const Suspect* each) {
      return each->witness && (each->sighting.cause != Sighting::Cause::address || shows_difference(pictures.accesses));
    };
    if (std::all_of(suspects.begin(), suspects.end(), is_settled)) return;
  }
}

void Replay::find_witnesses(std::span<Suspect> suspects, std::uint64_t work, Pictures& pictures) const {
  std::uint64_t budget = std::max(least_budget, work / 4);
  std::map<std::uint32_t, std::vector<Suspect*>> by_cluster;
  for (Suspect& suspect : suspects) {
    // Two runs must get that far.
    if (suspect.sighting.cause <= Sighting::Cause::operand && 2 * suspect.sighting.instructions <= budget)
      by_cluster[suspect.cluster].push_back(&suspect);
  }
  for (const auto& [cluster, some] : by_cluster) {
    if (budget > 0) search_cluster(some, budget, pictures);
  }
}

}  // namespace stile::audit
