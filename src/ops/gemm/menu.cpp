#include "ops/gemm/menu.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <set>

#include "ops/gemm/cost_model.hpp"
#include "ops/kernel_cache.hpp"
#include "ops/recent_choices.hpp"

namespace stile::ops {
namespace {

constexpr std::size_t most_kernels = 21;  // so 24, with one that adds splits and two that align operands
constexpr double least_gain = 0.005;      // of one sample's time, which is worth a compilation
constexpr int longest_sample = 1 << 17;
constexpr double unserved = 1e6;

struct Sample {
  GemmTraits traits;
  double weight;
};

int step_from(int m) {
  const int power = static_cast<int>(std::bit_floor(static_cast<unsigned>(m)));
  if (m < 128) return std::max(power / 2, m < 16 ? 8 : 16);
  if (m < 4096) return m < 320 ? 32 : m < 768 ? 64 : m < 2560 ? 128 : 256;
  return m < 8192 ? 1024 : 3 * m;
}

// A kernel that suits one of these also suits the lengths just below it. Powers of two are the most used.
std::vector<Sample> samples_of(GemmTraits traits) {
  std::vector<Sample> samples;
  for (int m = 8; m <= longest_sample; m += step_from(m)) {
    traits.m = m;
    samples.push_back({traits, std::has_single_bit(static_cast<unsigned>(m)) ? 3.0 : 1.0});
    if (traits.a_major == Major::row || m > 2048) continue;
    samples.push_back({traits, 0.5});
    samples.back().traits.a_alignment = 16;
  }
  return samples;
}

// The weighted logarithm of each sample's time.
std::vector<double> costs_of(const Candidate& candidate, const std::vector<Sample>& samples) {
  std::vector<double> costs;
  std::vector<GemmSchedule> schedules;
  for (const auto& [traits, weight] : samples) {
    schedules.clear();
    add_schedules(candidate, traits, schedules);
    double least = unserved;
    for (const GemmSchedule& schedule : schedules)
      least = std::min(least, weight * std::log(estimate_microseconds(traits, schedule)));
    costs.push_back(least);
  }
  return costs;
}

// Takes the candidate that saves most, again and again. No split serves the longest sample, so some candidate
// without one is always taken.
std::vector<Candidate> compose(const GemmTraits& traits) {
  const std::vector<Sample> samples = samples_of(traits);
  const std::vector<Candidate> candidates = candidates_for(traits);
  std::vector<std::vector<double>> costs;
  costs.reserve(candidates.size());
  for (const Candidate& candidate : candidates) costs.push_back(costs_of(candidate, samples));

  std::vector<double> least(samples.size(), unserved);
  std::vector<std::size_t> servers(samples.size());  // for each sample, its best candidate so far
  const auto gain = [&](const std::vector<double>& own) {
    double sum = 0;
    for (std::size_t i = 0; i < own.size(); ++i) sum += std::max(0.0, least[i] - own[i]);
    return sum;
  };
  // A candidate that later ones beat everywhere gives up its place.
  std::set<std::size_t> taken;
  while (taken.size() < most_kernels) {
    const auto best = std::ranges::max_element(costs, {}, gain);
    if (gain(*best) < least_gain) break;
    for (std::size_t i = 0; i < samples.size(); ++i) {
      if ((*best)[i] < least[i]) least[i] = (*best)[i], servers[i] = best - costs.begin();
    }
    taken = {servers.begin(), servers.end()};
  }
  std::vector<Candidate> menu;
  menu.reserve(taken.size());
  for (const std::size_t index : taken) menu.push_back(candidates[index]);
  return menu;
}

int rounded_up(int number, int significant_bits) {
  const int dropped = std::max(0, static_cast<int>(std::bit_width(static_cast<unsigned>(number))) - significant_bits);
  return static_cast<int>(std::min<std::int64_t>(round_up(number, 1 << dropped), std::numeric_limits<int>::max()));
}

}  // namespace

std::vector<Candidate> menu_for(const GemmTraits& traits) {
  thread_local RecentChoices<std::vector<Candidate>> menus;
  // Composing one takes milliseconds, so neighbouring sizes share it.
  GemmTraits family = traits;
  family.m = 0;
  family.n = rounded_up(traits.n, 6), family.k = rounded_up(traits.k, 3),
  family.batches = rounded_up(traits.batches, 4);
  if (traits.a_major == Major::column) family.a_alignment = GemmTraits::aligned;
  std::string key;
  append_bytes(key, family);
  if (const auto* known = menus.find(key)) return *known;
  return menus.keep(std::move(key), compose(family));
}

}  // namespace stile::ops
