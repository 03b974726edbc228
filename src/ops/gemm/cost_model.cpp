#include "ops/gemm/cost_model.hpp"

#include <algorithm>
#include <cmath>

#include "ops/gemm/candidates.hpp"

namespace stile::ops {
namespace {

// Times are in nanoseconds, and depth in steps of 128 bytes of K, which cost the same for every type. These constants
// were fitted to 46 shapes, each timed with about ten schedules on an H100 SXM at 700 W.
constexpr double tensor_per_sum = 0.0172;  // a step of one sum, at the unthrottled clock
constexpr double promotion = 86;       // more for each step when sums are promoted, and twice that with one consumer
constexpr double fill_per_row = 1.13;  // bringing one row of a step into shared memory
constexpr double least_stage = 150;    // however small it is
constexpr double cluster_stage = 31;   // more when it is released across a cluster
constexpr double round_trip = 960;     // from a stage's release until it is full again
constexpr double slow_store_per_sum = 0.12;  // without TMA
// How long the power limit takes to pay for a step.
constexpr double energy_per_sum = 0.0138, energy_per_filled_row = 0.21, energy_per_l2_row = 0.47;
constexpr double memory_per_byte = 0.00028;
constexpr double kernel_launch = 1500, cluster_launch = 450;
constexpr double blend = 3;  // the norm that joins the three limits

// These were chosen to rank schedules as an H200 timed them, on about 100 shapes. It has the same SMs.
constexpr double store_per_sum = 0.04, store_per_piece = 82;
constexpr double heavy_per_output = 0.1;  // of an epilogue that does more than scale
constexpr double hidden_share = 0.8;      // of a late store
constexpr double lone_store = 1.3;        // times as long for the last tile in ping-pong, which one consumer stores
constexpr double swapped_pair = 1.05;     // times as long, for swapped tiles that pair up along N
constexpr double short_row = 1.6;         // fetching a row of half a step
constexpr double reduce_launch = 2200, reduce_per_split = 35;
constexpr double reduce_per_byte = 0.001;  // an H200 fits 0.0007, but an H100 then splits where it should not

// The work of one schedule, and the three things that may limit it.
class Estimate {
 public:
  Estimate(const GemmTraits& traits, const GemmSchedule& schedule, double reuse = 1)
      : traits_(traits),
        config_(hopper_config(traits, schedule)),
        splits_(schedule.splits),
        swapped_pair_(schedule.swap && schedule.cluster_m > 1),
        m_(schedule.swap ? traits.n : traits.m),
        n_(schedule.swap ? traits.m : traits.n),
        k_(traits.k),
        repeated_rows_(traits.m * (1 - 1 / reuse)) {
    // Groups are taken to be equal, and each to waste half a tile.
    if (traits.grouping == Grouping::rows) m_ = m_ / traits.batches + config_.tile_m / 2.0;
    if (traits.grouping == Grouping::depth) k_ /= traits.batches;
  }

  double nanoseconds() const {
    const double limits =
        std::pow(std::pow(busiest_sm(), blend) + std::pow(power(), blend) + std::pow(memory(), blend), 1 / blend);
    const double reduction =
        splits_ == 1 ? 0 : reduce_launch + reduce_per_split * splits_ + reduce_per_byte * part_bytes();
    return kernel_launch + (clustered() ? cluster_launch : 0) + limits * (swapped_pair_ ? swapped_pair : 1) + reduction;
  }

 private:
  bool clustered() const { return config_.cluster_blocks() > 1; }
  double sums() const { return config_.tile_m * config_.tile_n; }
  double pieces() const { return sums() / (config_.piece_rows * config_.piece_columns() * config_.b_parts); }
  double filled_rows() const { return config_.tile_m + config_.tile_n; }
  double l2_rows() const { return 1.0 * config_.tile_m / config_.cluster_n + 1.0 * config_.tile_n / config_.cluster_m; }
  double steps_per_stage() const { return config_.tile_k * size_of(config_.a) / 128.0; }
  double steps() const { return std::ceil(k_ / splits_ / config_.tile_k) * steps_per_stage(); }
  double outputs() const {
    return 1.0 * traits_.m * traits_.n * (traits_.grouping == Grouping::rows ? 1 : traits_.batches);
  }

  double part_bytes() const { return splits_ == 1 ? 0 : outputs() * sizeof(float) * splits_; }

  double tiles_per_sm() const {
    const auto along = [](double length, int tile, int cluster) {
      return std::ceil(length / tile / cluster) * cluster;
    };
    const double down =
        traits_.grouping == Grouping::rows ? m_ / config_.tile_m : along(m_, config_.tile_m, config_.cluster_m);
    return down * along(n_, config_.out_columns(), config_.cluster_n) * traits_.batches * splits_ / traits_.sm_count;
  }

  double step() const {
    // Below a width of 64, wgmma waits for shared memory to deliver a.
    double tensor = tensor_per_sum * config_.tile_m * std::max<double>(config_.tile_n, (64 + config_.tile_n) / 2.0);
    if (config_.summation != Summation::direct) tensor += promotion * 2 / config_.consumers;
    const double stage = std::max({least_stage + (clustered() ? cluster_stage : 0), round_trip / (config_.stages - 1),
                                   steps_per_stage() < 1 ? short_row * l2_rows() : 0});
    return std::max({tensor, fill_per_row * filled_rows(), stage / steps_per_stage()});
  }

  double busiest_sm() const {
    const double products = steps() * step(), waves = std::ceil(tiles_per_sm());
    const double store =
        config_.stores_by_tma() ? store_per_sum * sums() + store_per_piece * pieces() : slow_store_per_sum * sums();
    const double heavy = traits_.heavy_epilogue && splits_ == 1 ? heavy_per_output * sums() / config_.b_parts : 0;
    if (config_.ping_pong) return waves * std::max(products, store + heavy) + lone_store * (store + heavy);
    const double hidden = config_.stores_late() ? std::min(products, hidden_share * store) : 0;
    return waves * (products + store + heavy) - (waves - 1) * hidden;
  }

  double power() const {
    return tiles_per_sm() * steps() *
           (energy_per_sum * sums() + energy_per_filled_row * filled_rows() + energy_per_l2_row * l2_rows());
  }

  double memory() const {
    const double inputs = (m_ + n_ * config_.b_parts - repeated_rows_) * k_ * traits_.batches;
    return memory_per_byte * (inputs * size_of(config_.a) + outputs() * size_of(traits_.out));
  }

  const GemmTraits& traits_;
  GemmConfig config_;
  int splits_;
  bool swapped_pair_;
  double m_, n_, k_;      // of one batch or group, as the kernel sees them
  double repeated_rows_;  // of a, which L2 serves
};

}  // namespace

std::vector<RankedSchedule> rank_schedules(const GemmTraits& exact) {
  GemmTraits traits = exact;
  traits.m = representative_rows(exact);
  std::vector<RankedSchedule> ranked;
  for (const GemmSchedule& schedule : candidate_schedules(traits)) {
    ranked.push_back({schedule, Estimate(traits, schedule).nanoseconds() / 1000});
  }
  std::ranges::stable_sort(ranked, {}, &RankedSchedule::microseconds);
  return ranked;
}

double estimate_microseconds(const GemmTraits& traits, const GemmSchedule& schedule, double reuse) {
  return Estimate(traits, schedule, reuse).nanoseconds() / 1000;
}

}  // namespace stile::ops
