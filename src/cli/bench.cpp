#include "stile/detail/bench.hpp"

#include "cli/command.hpp"
#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile::cli {
namespace {

class Bench final : public Command {
 public:
  std::vector<Option> options() override {
    return {
        {"OP", &op_, "The op to time: matmul", true},
        {"SIZES", &sizes_, "M N K"},
        {"--dtype", &dtype_, "bfloat16 or float16"},
        {"--layout", &layout_, "For each operand, n if it is row-major and t if transposed"},
        {"--device", &device_, "The card: cuda, or cuda:1"},
        {"--gemm-schedule", &schedule_, "In place of the cost model's choice, such as 'tile_m=128 tile_n=192'"},
        {"--tune", &context_.tune, "Measure the cost model's best few choices first, and keep the fastest"},
    };
  }

  Status run() override {
    if ((op_ != "matmul" && op_ != "gemm") || sizes_.size() != 3)
      fail<InvalidArgument>("cannot time '{}' with {} sizes; give matmul M N K", op_, sizes_.size());
    if (!schedule_.empty()) context_.gemm_schedule = GemmSchedule::parse(schedule_);
    const detail::GemmBenchmark problem{sizes_[0], sizes_[1], sizes_[2], parse_dtype(dtype_), layout_};
    const Device card = Device::parse(device_);
    const detail::GemmTimes times = detail::bench_gemm(card, problem, context_);

    const double operations = 2.0 * static_cast<double>(problem.m * problem.n) * static_cast<double>(problem.k);
    const auto line = [&](std::string_view name, double microseconds) {
      return text("{:<7} {:>10.1f} us {:>7.1f} TFLOP/s\n", name, microseconds, operations / microseconds / 1e6);
    };
    print(text("{} x {} x {}, {}, {}, on {}\n", problem.m, problem.n, problem.k, dtype_, layout_, card.info().name));
    print(line("Stile", times.stile_microseconds));
    if (const auto& cublas = times.cublas_microseconds) {
      print(line("cuBLAS", *cublas) + text("ratio   {:>10.3f}\n", *cublas / times.stile_microseconds));
    } else {
      print("cuBLAS  is not installed (libcublas.so.13)\n");
    }
    print(text("Stile's host time: {:.1f} ms for the first call, {:.1f} us for a warm one\n",
               times.first_call_milliseconds, times.host_microseconds));
    return Status::fine;
  }

 private:
  std::string op_, dtype_ = "bfloat16", layout_ = "nt", device_ = "cuda", schedule_;
  std::vector<std::int64_t> sizes_;
  Context context_;
};

const Registration<Bench> bench_command("bench", "Time a matrix product on a card, beside cuBLAS");

}  // namespace
}  // namespace stile::cli
