// What can be learnt or done ahead of a call.
#include "c_api/call.hpp"
#include "stile/explain.hpp"
#include "stile/warmup.hpp"

using namespace stile;
using c_api::required, c_api::status_of;

stile_status stile_plan_create(const char* card, stile_plan** plan) {
  return status_of([&] {
    *required("stile_plan_create", "plan", plan) = nullptr;
    Plan empty;
    if (card) empty.card = named_card(card);
    *plan = new stile_plan{empty};
  });
}

void stile_plan_destroy(stile_plan* plan) { delete plan; }

stile_status stile_plan_workspace_bytes(const stile_plan* plan, size_t* bytes) {
  return status_of([&, function = __func__] {
    *required(function, "bytes", bytes) = required(function, "plan", plan)->plan.workspace_bytes;
  });
}

stile_status stile_explain(stile_plan* plan, const char** json) {
  return status_of([&, function = __func__] {
    if (!required(function, "plan", plan)->plan.card) {
      throw InvalidArgument("stile_explain: the plan has no card; create it with a name, or \"\" for this machine's");
    }
    plan->explanation = Explanation{plan->plan}.json();
    *required(function, "json", json) = plan->explanation.c_str();
  });
}

stile_status stile_warmup(const stile_plan* plan, int threads) {
  return status_of([&] { warmup(required("stile_warmup", "plan", plan)->plan, {.threads = threads}); });
}
