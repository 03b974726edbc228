#include "stile/explain.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <span>
#include <sstream>

#include "ops/explain/cards.hpp"
#include "stile/detail/sample_call.hpp"
#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

using Json = nlohmann::ordered_json;

constexpr int json_version = 1;

std::span<const Plan::Launch> launches_of(const Plan& plan, const Plan::Choice& choice) {
  const std::size_t end = &choice == &plan.choices.back() ? plan.launches.size() : (&choice + 1)->first_launch;
  return std::span(plan.launches).subspan(choice.first_launch, end - choice.first_launch);
}

// The library's kernels are each instantiated from one constant, `constexpr stile::SomeConfig name{...};`.
std::string config_of(const Plan::Launch& launch) {
  const std::string& source = launch.source.text;
  const std::size_t begin = source.find('{', source.find("constexpr stile::")), end = source.find("};", begin);
  if (end == std::string::npos) return {};
  std::istringstream words(source.substr(begin + 1, end - begin - 1));
  std::string line;
  for (std::string word; words >> word;) {
    if (word.starts_with('.')) word.erase(0, 1);
    if (const std::size_t scope = word.find("stile::"); scope != std::string::npos) {
      word.erase(scope, word.rfind("::") + 2 - scope);
    }
    line += (line.empty() ? "" : " ") + word;
  }
  return line;
}

std::string_view outcome_of(const Plan::Verdict& verdict, const Plan::Choice& choice) {
  return !verdict.refusal.empty() ? "refused" : verdict.backend == choice.backend ? "chosen" : "able";
}

std::string cost_of(const Plan::Choice& choice, std::optional<double> roofline) {
  std::string cost = choice.microseconds ? text("{:.1f} us by the cost model; ", *choice.microseconds) : "";
  if (roofline) cost += text("roofline {:.1f} us for ", *roofline);
  if (choice.flops > 0)
    cost += text("{:.4g} GFLOP{} and ", choice.flops / 1e9,
                 roofline && choice.dtype == DType::float32 ? " at tf32's rate" : "");
  return cost + text("{:.4g} MB", choice.bytes / 1e6);
}

Json or_null(std::optional<double> value) { return value ? Json(*value) : Json(); }
Json extents(Dim3 dim) { return {dim.x, dim.y, dim.z}; }

}  // namespace

bool Explanation::served() const {
  return std::ranges::none_of(plan.choices, [](const Plan::Choice& choice) { return choice.backend.empty(); });
}

std::optional<double> Explanation::roofline_microseconds(const Plan::Choice& choice) const {
  return ops::roofline_microseconds(plan.card.value(), choice);
}

std::string Explanation::text() const {
  const DeviceInfo& card = plan.card.value();
  std::string lines =
      stile::text("{}: compute capability {:.1f}, {} SMs\n", card.name, card.compute_capability / 10.0, card.sm_count);
  if (plan.choices.empty()) lines += "no op has anything to do\n";
  for (const Plan::Choice& choice : plan.choices) {
    lines += stile::text("{}: {}\n", choice.op, choice.operands);
    for (const Plan::Verdict& verdict : choice.verdicts) {
      lines += stile::text("  {:9} {}{}{}\n", verdict.backend, outcome_of(verdict, choice),
                           verdict.refusal.empty() ? "" : ": ", verdict.refusal);
    }
    if (choice.backend.empty()) lines += "  no backend serves this call\n";
    if (!choice.config.empty()) lines += stile::text("  config: {}\n", choice.config);
    lines += stile::text("  cost: {}\n", cost_of(choice, roofline_microseconds(choice)));
    for (const Plan::Launch& launch : launches_of(plan, choice)) {
      const LaunchConfig& config = launch.config;
      lines +=
          stile::text("  launch {}: grid {}, block {}, cluster {}, {} bytes of shared memory\n", launch.kernel,
                      to_string(config.grid), to_string(config.block), to_string(config.cluster), config.shared_bytes);
      if (const std::string fields = config_of(launch); !fields.empty()) lines += stile::text("    {}\n", fields);
    }
  }
  return lines + stile::text("workspace: {} bytes\n", plan.workspace_bytes);
}

std::string Explanation::json() const {
  Json calls = Json::array();
  for (const Plan::Choice& choice : plan.choices) {
    Json verdicts = Json::array(), launches = Json::array();
    for (const Plan::Verdict& verdict : choice.verdicts) {
      verdicts.push_back(
          {{"backend", verdict.backend}, {"outcome", outcome_of(verdict, choice)}, {"refusal", verdict.refusal}});
    }
    for (const Plan::Launch& launch : launches_of(plan, choice)) {
      launches.push_back({{"kernel", launch.kernel},
                          {"config", config_of(launch)},
                          {"grid", extents(launch.config.grid)},
                          {"block", extents(launch.config.block)},
                          {"cluster", extents(launch.config.cluster)},
                          {"shared_bytes", launch.config.shared_bytes}});
    }
    calls.push_back({{"op", choice.op},
                     {"operands", choice.operands},
                     {"backend", choice.backend.empty() ? Json() : Json(choice.backend)},
                     {"config", choice.config},
                     {"microseconds", or_null(choice.microseconds)},
                     {"roofline_microseconds", or_null(roofline_microseconds(choice))},
                     {"flops", choice.flops},
                     {"bytes", choice.bytes},
                     {"verdicts", verdicts},
                     {"launches", launches}});
  }
  const Json all{{"version", json_version},
                 {"card", plan.card.value().name},
                 {"calls", calls},
                 {"workspace_bytes", plan.workspace_bytes}};
  return all.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

Explanation explain(const std::function<void(const Context&)>& calls, std::string_view card, Context context) {
  Explanation explanation;
  Plan& plan = explanation.plan;
  plan.card = named_card(card);
  context.dry_run = &plan;
  try {
    calls(context);
  } catch (const std::exception&) {
    // A choice has verdicts and no backend only if all refused, which is then what was thrown.
    if (plan.choices.empty() || !plan.choices.back().backend.empty() || plan.choices.back().verdicts.empty()) throw;
  }
  return explanation;
}

Explanation explain(const SampleCall& call, std::string_view card, const Context& context) {
  const auto calls = [&](const Context& planning) {
    if (!detail::plan_sample(call, planning))
      fail<InvalidArgument>("explain: op is '{}'; give one of {}", call.op, detail::sample_usage());
  };
  return explain(calls, card, context);
}

}  // namespace stile
