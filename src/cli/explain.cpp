#include "stile/explain.hpp"

#include <fmt/ranges.h>

#include "cli/command.hpp"
#include "cli/sample_options.hpp"
#include "ops/registry.hpp"
#include "stile/detail/sample_call.hpp"
#include "support/text.hpp"

namespace stile::cli {
namespace {

class Explain final : public Command {
 public:
  std::vector<Option> options() override {
    return with_sample_options(
        call_,
        {
            {"OP", &call_.op, detail::sample_usage(), true},
            {"SIZES", &call_.sizes, "The op's sizes"},
            {"--card", &card_, text("{}; by default this machine's, or else h100", fmt::join(card_names(), ", "))},
            {"--backends", &backends_, "The backends to ask, in order, with commas between"},
            {"--batch-invariant", &context_.batch_invariant, "A row's bits must not depend on the other rows"},
            {"--deterministic", &context_.deterministic, "The bits must be the same on every run"},
            {"--json", &json_, "Print JSON"},
        });
  }

  Status run() override {
    context_.backends = ops::parse_backends(backends_);
    const Explanation explanation = explain(call_, card_, context_);
    print(json_ ? explanation.json() : explanation.text());
    return explanation.served() ? Status::fine : Status::bad_input;
  }

 private:
  SampleCall call_;
  Context context_;
  std::string card_, backends_;
  bool json_ = false;
};

const Registration<Explain> explain_command("explain", "Show which backend serves a call on some card, how, and why");

}  // namespace
}  // namespace stile::cli
