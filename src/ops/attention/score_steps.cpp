#include "ops/attention/score_steps.hpp"

#include <algorithm>

#include "ops/gemm/matrix.hpp"
#include "ops/spelling.hpp"
#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile::ops {
namespace {

int take_slot(int& count, std::string_view kind) {
  if (count == ScoreArguments::slots) {
    fail<InvalidArgument>("score_change: a call can take {} {} in all, counting its mask and softcap; pass fewer",
                          ScoreArguments::slots, kind);
  }
  return count++;
}

}  // namespace

std::string ScoreSteps::scalar(float value) {
  const int slot = take_slot(scalar_count_, "numbers");
  arguments_.scalars[slot] = value;
  return text("Scalar<{}>", slot);
}

std::string ScoreSteps::tensor(const ScoreTensor& tensor, DType dtype) {
  const int slot = take_slot(tensor_count_, "tensors");
  arguments_.tensors[slot] = tensor;
  arguments_.dense_keys = std::min(arguments_.dense_keys, tensor.column_stride == 1 ? tensor.last_column + 1 : 0);
  return text("Tensor<{}, {}>", slot, dtype == DType::boolean ? "unsigned char" : element_source(dtype));
}

void ScoreSteps::add(std::string_view function, const std::vector<std::string>& operands) {
  chain_ += text("{}Step<{}", chain_.empty() ? "" : ", ", function);
  for (const std::string& operand : operands) chain_ += ", " + operand;
  chain_ += ">";
}

void ScoreSteps::add_custom(std::string_view source, const std::vector<std::string>& operands) {
  custom_source_ = source;
  add("::Custom", operands);
}

std::string ScoreSteps::source() const {
  // The caller's text comes first and by itself, so that its errors carry its own line numbers. `score_slope` is
  // looked up only if a kernel asks for the slope, by way of the tag's namespace.
  constexpr const char* custom = R"(#line 1 "score_change"
{}

#line 1 "generated.cu"
struct Custom {{
  struct Place : stile::ScorePlace {{}};
  template <class... Floats>
  __device__ float operator()(float x, stile::ScorePlace at, Floats... values) const {{
    return x == stile::hidden ? x : ::score(x, at, values...);
  }}
  template <class X, class... Floats>
  __device__ float slope(X x, stile::ScorePlace at, Floats... values) const {{
    return x == stile::hidden ? 0 : score_slope(x, Place{{at}}, values...);
  }}
}};
)";
  return text("{}namespace stile::scores {{\nusing Fused = Chain<{}>;\n}}\n",
              custom_source_.data() == nullptr ? "" : text(custom, custom_source_), chain_);
}

}  // namespace stile::ops
