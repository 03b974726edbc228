// Which backend serves a call and why, for any card, with no GPU. See docs/dispatch.md.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stile/context.hpp"

namespace stile {

// "h100", "a100", "rtx4090" and so on.
std::vector<std::string> card_names();
// From its maker's specification. With no name, this machine's first card, or else the H100.
DeviceInfo named_card(std::string_view name = {});

// A call of an op on dense tensors of given sizes, which need no memory.
struct SampleCall {
  std::string op;
  std::vector<std::int64_t> sizes;  // as `stile explain --help` lists them
  std::string dtype = {};           // empty for the op's usual one
  std::string layout = "nt";        // for each of a product's operands, n if it is row-major and t if transposed
  std::string activation = "none";
  bool causal = false;
  bool tf32 = false;
};

// Every op that is dispatched.
std::vector<std::string> op_names();

struct Explanation {
  Plan plan;  // its card is set

  // Whether every call has a backend.
  bool served() const;
  // The time to move the operands once or to multiply, whichever is longer, at the card's specified rates.
  std::optional<double> roofline_microseconds(const Plan::Choice& choice) const;

  std::string text() const;
  std::string json() const;
};

// `calls` makes calls with the context that it is given, which is `context` as a dry run. One that no backend serves
// ends them, and is explained; any other error is thrown.
Explanation explain(const std::function<void(const Context&)>& calls, std::string_view card = {}, Context context = {});
Explanation explain(const SampleCall& call, std::string_view card = {}, const Context& context = {});

}  // namespace stile
