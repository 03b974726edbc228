// A call's masks and score changes, as the host assembles them from the types in kernels/attention/scores.hpp.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "stile/kernels/attention/arguments.hpp"
#include "stile/layout/dtype.hpp"

namespace stile::ops {

class ScoreSteps {
 public:
  // Each returns the operand as source spells it. A tensor's place in memory is filled in later, in last_tensor().
  std::string scalar(float value);
  std::string tensor(const ScoreTensor& tensor, DType dtype);
  ScoreTensor& last_tensor() { return arguments_.tensors[tensor_count_ - 1]; }

  // `function` is a type in stile::scores.
  void add(std::string_view function, const std::vector<std::string>& operands);
  // Ends with the function `score` that `source` defines. The backward pass also needs `score_slope` from it.
  void add_custom(std::string_view source, const std::vector<std::string>& operands);
  void set_scale(float scale) { arguments_.scale = scale; }

  bool empty() const { return chain_.empty(); }
  bool has_tensors() const { return tensor_count_ != 0; }
  const ScoreArguments& arguments() const { return arguments_; }
  // Fixes source(), and is cheap when there are no steps.
  std::string key() const { return chain_ + std::string(custom_source_); }
  // Defines the type stile::scores::Fused. It goes after the kernel's #include.
  std::string source() const;

 private:
  std::string chain_;
  std::string_view custom_source_;
  ScoreArguments arguments_;
  int tensor_count_ = 0, scalar_count_ = 0;
};

}  // namespace stile::ops
