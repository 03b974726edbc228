// Calls of each kind of op, with their inputs and the results that plain loops give.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "stile/context.hpp"
#include "stile/tensor_view.hpp"

namespace stile::testing {

// An op whose bfloat16 result has up to `rows` independent rows, so that one expected result serves many shapes.
struct Job {
  std::string name;
  int rows = 0;
  std::vector<float> expected = {};
  std::function<void(int rows, const Buffer& out, const Context&)> run = {};
  bool takes_workspace = false;
};

// Each seed gives other values. Large ones span many blocks, and their shapes need many different kernels.
std::vector<Job> make_jobs(Device device, unsigned seed, bool large = false);

// A job's output on a device, checked there so that the host never has to wait.
class CheckedOutput {
 public:
  CheckedOutput(Device device, const Job& job);

  const Buffer& buffer() const { return out_; }
  // Queues a check that the first rows are right and the others untouched, which then blanks them all again.
  void check(const Stream& stream, int rows) const;

  struct Tally {
    int checks = 0, wrong_elements = 0;
  };
  Tally tally() const;

 private:
  int row_elements_;
  Buffer out_, expected_, tally_;
  Kernel compare_;
};

}  // namespace stile::testing
