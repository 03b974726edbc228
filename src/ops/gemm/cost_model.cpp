#include "ops/gemm/cost_model.hpp"

#include <algorithm>
#include <cmath>

#include "ops/gemm/l2_requests.hpp"

namespace stile::ops {
namespace {

// Times are in nanoseconds, and depth in steps of 128 bytes of K, which cost the same for every type. The constants
// are fitted to about 100 shapes, each timed with some 30 schedules on an H100 SXM at 700 W.
constexpr double tensor_per_sum = 0.0218;  // a step of one sum
constexpr double promotion = 109;      // more for each step when sums are promoted, and twice that with one consumer
constexpr double fill_per_row = 0.96;  // bringing one row of a step into shared memory
constexpr double fill_per_extra_row = 2.3;  // for what misalignment adds to the rows asked for
constexpr double short_row = 1.6;           // fetching a row of half a step
constexpr double zeros_per_row = 2;         // writing a row past the edge
constexpr double least_stage = 113;         // however small it is
constexpr double cluster_stage = 19;        // more when it is released across a cluster
constexpr double round_trip = 960;          // from a stage's release until it is full again

constexpr double store_per_sum = 0.04, store_per_piece = 82;
constexpr double slow_store_per_sum = 0.12;  // without TMA
constexpr double heavy_per_output = 0.1;     // of an epilogue that does more than scale
constexpr double hidden_share = 0.8;         // of a late store
constexpr double lone_store = 1.3;           // times as long for the last tile in ping-pong, which one consumer stores

// How long the power limit takes to pay for a step.
constexpr double energy_per_sum = 0.0138, energy_per_a_row = 0.035;
constexpr double energy_per_filled_row = 0.21, energy_per_l2_row = 0.47;

constexpr double memory_per_byte = 0.000293;
constexpr double l2_per_row = 0.0176;   // for the whole card
constexpr double l2_per_memory = 0.21;  // the share of memory's time that L2 spends taking it in

constexpr double swapped = 1.01, unshared_misalignment = 1.12;  // times as long
constexpr double kernel_launch = 1560, cluster_launch = 200, placed_launch = 750;
constexpr double reduce_launch = 1610, reduce_per_split = 35, reduce_per_byte = 0.0004;

// Joins limits into a little more than the greatest. A higher power adds less.
template <int Power>
double norm(std::initializer_list<double> limits) {
  double sum = 0;
  for (const double limit : limits) {
    double term = 1;
    for (int i = 0; i < Power; ++i) term *= limit;
    sum += term;
  }
  return std::pow(sum, 1.0 / Power);
}

// The work of one schedule, and the four things that may limit it.
class Estimate {
 public:
  Estimate(const GemmTraits& traits, const GemmSchedule& schedule, double reuse)
      : traits_(traits),
        schedule_(schedule),
        config_(hopper_config(traits, schedule)),
        m_(schedule.swap ? traits.n : traits.m),
        n_(schedule.swap ? traits.m : traits.n),
        k_(traits.k),
        repeated_rows_(traits.m * (1 - 1 / reuse)) {
    // Groups are taken to be equal, and each to waste half a tile.
    if (traits.grouping == Grouping::rows) m_ = m_ / traits.batches + config_.tile_m / 2.0;
    if (traits.grouping == Grouping::depth) k_ /= traits.batches;
    const double down = m_ / config_.tile_m / config_.cluster_m,
                 across = n_ / config_.out_columns() / config_.cluster_n;
    tiles_ = (traits.grouping == Grouping::rows ? down : std::ceil(down)) * std::ceil(across) *
             config_.cluster_blocks() * traits.batches * schedule.splits;
    steps_ = std::ceil(k_ / schedule.splits / config_.tile_k) * steps_per_stage();
    rows_ = l2_requests(traits, schedule, config_, down, across);
  }

  double nanoseconds() const {
    const double limits = norm<6>({norm<3>({busiest_sm(), memory()}), power(), l2()});
    const double slowdown = (schedule_.swap ? swapped : 1) * (rows_.unshared_misalignment ? unshared_misalignment : 1);
    const double reduction =
        is_split() ? reduce_launch + (reduce_per_split + reduce_per_byte * outputs() * sizeof(float)) * schedule_.splits
                   : 0;
    return start() + limits * slowdown + reduction;
  }

 private:
  bool clustered() const { return config_.cluster_blocks() > 1; }
  bool is_split() const { return schedule_.splits > 1; }
  double sums() const { return config_.tile_m * config_.tile_n; }
  double pieces() const { return sums() / (config_.piece_rows * config_.piece_columns() * config_.b_parts); }
  double steps_per_stage() const { return config_.tile_k * size_of(config_.a) / 128.0; }
  double outputs() const {
    return 1.0 * traits_.m * traits_.n * (traits_.grouping == Grouping::rows ? 1 : traits_.batches);
  }

  // Until every stage has them, TMA writes zeros for the rows that an operand lacks.
  double start() const {
    const double missing = std::max(0.0, config_.tile_m - m_) + std::max(0.0, config_.tile_n - n_ * config_.b_parts);
    const double zeros = zeros_per_row * missing * std::min(steps_, config_.stages * steps_per_stage());
    return kernel_launch + (clustered() ? cluster_launch : 0) + (schedule_.placed ? placed_launch : 0) + zeros;
  }

  double step() const {
    // Below a width of 64, wgmma waits for shared memory to deliver a.
    double tensor = tensor_per_sum * config_.tile_m * std::max<double>(config_.tile_n, (64 + config_.tile_n) / 2.0);
    if (config_.summation != Summation::direct) tensor += promotion * 2 / config_.consumers;
    const double stage = std::max({least_stage + (clustered() ? cluster_stage : 0), round_trip / (config_.stages - 1),
                                   steps_per_stage() < 1 ? short_row * rows_.issued : 0});
    const double fill = fill_per_row * rows_.filled + fill_per_extra_row * (rows_.asked - rows_.issued);
    return std::max({tensor, fill, stage / steps_per_stage()});
  }

  double busiest_sm() const {
    const double products = steps_ * step(), waves = std::ceil(tiles_ / traits_.sm_count);
    const double store =
        config_.stores_by_tma() ? store_per_sum * sums() + store_per_piece * pieces() : slow_store_per_sum * sums();
    const double heavy = traits_.heavy_epilogue && !is_split() ? heavy_per_output * sums() / config_.b_parts : 0;
    if (config_.ping_pong) return waves * std::max(products, store + heavy) + lone_store * (store + heavy);
    const double hidden = config_.stores_late() ? std::min(products, hidden_share * store) : 0;
    return waves * (products + store + heavy) - (waves - 1) * hidden;
  }

  double power() const {
    // Merging was not seen to save power over more than a wave.
    const double l2_rows = tiles_ > traits_.sm_count ? rows_.asked : (2 * rows_.asked + rows_.answered) / 3;
    return tiles_ / traits_.sm_count * steps_ *
           (energy_per_sum * sums() + energy_per_a_row * config_.tile_m + energy_per_filled_row * rows_.filled +
            energy_per_l2_row * l2_rows);
  }

  double l2() const { return l2_per_row * tiles_ * steps_ * rows_.answered + l2_per_memory * memory(); }

  double memory() const {
    // Neighbouring tiles both fetch what pads b, and the parts of a split are written back.
    const double b_rows = n_ * config_.b_parts * (n_ > config_.tile_n ? 1.0 * config_.b_rows() / config_.tile_n : 1);
    const double inputs = (m_ + b_rows - repeated_rows_) * k_ * traits_.batches;
    return memory_per_byte *
           (inputs * size_of(config_.a) + outputs() * (size_of(traits_.out) + (is_split() ? 4 * schedule_.splits : 0)));
  }

  const GemmTraits& traits_;
  const GemmSchedule& schedule_;
  GemmConfig config_;
  double m_, n_, k_;      // of one batch or group, as the kernel sees them
  double repeated_rows_;  // of a, which L2 serves
  double tiles_, steps_;
  L2Requests rows_{};
};

}  // namespace

std::vector<RankedSchedule> rank_schedules(const std::vector<Candidate>& candidates, const GemmTraits& traits) {
  std::vector<RankedSchedule> ranked;
  for (const GemmSchedule& schedule : schedules_of(candidates, traits))
    ranked.push_back({schedule, estimate_microseconds(traits, schedule)});
  std::ranges::stable_sort(ranked, {}, &RankedSchedule::microseconds);
  return ranked;
}

double estimate_microseconds(const GemmTraits& traits, const GemmSchedule& schedule, double reuse) {
  return Estimate(traits, schedule, reuse).nanoseconds() / 1000;
}

}  // namespace stile::ops
