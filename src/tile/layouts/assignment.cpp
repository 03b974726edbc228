// Tiles that elementwise ops and loops connect form a family, which is held in one distribution. Families are decided
// from the largest tiles down, since a broadcast or a reduction tells the smaller tile what to be and not the larger.
#include "tile/layouts/assignment.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <queue>
#include <set>

#include "support/text.hpp"

#include "tile/ir/kinds.hpp"
#include "tile/passes/loops.hpp"
#include "tile/tensor/tensor.hpp"

namespace stile::tile {
namespace {

constexpr int most_values = 1024;    // of one tile in one thread; beyond 255 they spill
constexpr int longest_recipe = 200;  // of ops that are recomputed, which the emitter does by recursion

// Why a family would have a distribution, from the weakest reason.
enum class Reason : std::uint8_t { none, demanded, memory, neighbour, fixed };

struct Place {
  int threads = 0;
  int loops = 0;  // around it
  const Block* role = nullptr;

  double weight() const { return 1 << 3 * std::min(loops, 8); }
};

struct Family {
  int id = 0;
  Shape shape;
  int threads = 0;
  std::vector<const Value*> members;
  std::vector<const Op*> ops;  // those that work in its distribution
  Reason reason = Reason::none;
  std::vector<std::pair<Distribution, double>> wishes;  // for that reason, with their weights
  Distribution chosen;
};

bool is_access(const Op& op) { return op.code >= Opcode::load && op.code <= Opcode::compare_and_swap; }

class Assigner : public Constraints {
 public:
  Assigner(const Compilation& unit, const Facts& facts)
      : unit_(unit),
        facts_(facts),
        accesses_{facts, unit.card.compute_capability},
        group_(unit.group),
        values_(unit.function.value_count()) {
    result_.held.resize(values_.size());
  }

  Assignment run() {
    visit(unit_.function.body(), unit_.group);
    form_families();
    while (Family* next = next_family()) decide(*next);
    return std::move(result_);
  }

  const Compilation& unit() const override { return unit_; }
  const Facts& facts() const override { return facts_; }
  ThreadGroup group() const override { return group_; }

  void fix(const Value* result, const Distribution& distribution) override {
    requests_.push_back({result, distribution, Reason::fixed, place_});
  }

  void demand(const Value* operand, const Distribution& distribution) override {
    requests_.push_back({operand, distribution, Reason::demanded, place_});
  }

  void tie(const Value* result, const Value* operand) override {
    if (!is_tile(operand->type)) return;
    if (is_held(operand)) values_[root(operand->id)].parent = root(result->id);
    followers_.push_back({result, operand, place_});
  }

  void visit(const Block& block, ThreadGroup group) override {
    const ThreadGroup outer_group = std::exchange(group_, group);
    const Place outer = std::exchange(place_, {group.threads(), place_.loops, &block});
    visit_ops(block);
    group_ = outer_group;
    place_ = outer;
  }

 private:
  struct Note {
    const Value* value = nullptr;
    Place place;
    int recipe = 0;  // the longest chain of ops that recomputes it, or 0 if it is held
    int parent = -1;
    std::vector<const Op*> users = {};
  };
  struct Request {
    const Value* value;
    Distribution distribution;
    Reason reason;
    Place place;
  };
  struct Follower {
    const Value *leader, *value;  // the second is wanted as the first is held
    Place place;
  };

  bool is_held(const Value* value) const { return is_tile(value->type) && values_[value->id].recipe == 0; }

  int root(int id) {
    while (values_[id].parent != id) id = values_[id].parent = values_[values_[id].parent].parent;
    return id;
  }

  void define(const Value* value, int recipe, const Op& op) {
    values_[value->id] = {.value = value, .place = place_, .recipe = recipe, .parent = value->id};
    const int each = value->type.elements() / place_.threads;
    if (!is_tile(value->type) || each <= most_values) return;
    fail_at(op.location, text("a tile of {} is too big: each of {} threads would hold {} elements, and has 255 "
                              "registers; use smaller tiles or more warps",
                              to_string(value->type), place_.threads, each));
  }

  int recipe_of(const Op& op) const {
    const bool moves = op.code >= Opcode::constant && op.code <= Opcode::split;
    if ((!moves && effect_of(op.code) != Effect::elementwise) || has_side_effects(op)) return 0;
    int longest = 0;
    for (const Value* operand : op.operands) {
      if (is_held(operand) && op.code != Opcode::broadcast) return 0;
      longest = std::max(longest, values_[operand->id].recipe);
    }
    return longest < longest_recipe ? longest + 1 : 0;
  }

  void visit_ops(const Block& block) {
    for (const Op* op : block.ops) {
      places_[op] = place_;
      for (const Value* operand : op->operands) {
        if (is_held(operand) && values_[operand->id].place.role != place_.role) {
          fail_at(op->location, "a role cannot use a tile that other warps hold; pass it through shared memory");
        }
        values_[operand->id].users.push_back(op);
      }
      const int recipe = recipe_of(*op);
      for (const Value* result : op->results) define(result, is_tile(result->type) ? recipe : 0, *op);
      if (is_tensor_op(op->code)) {
        constrain_tensor_op(*this, *op);
      } else if (effect_of(op->code) == Effect::control) {
        visit_control(*op);
      } else if (recipe == 0 || !is_tile(op->result()->type)) {
        visit_op(*op);
      }
    }
  }

  void visit_control(const Op& op) {
    place_.loops += is_loop(op) ? 1 : 0;
    for (const Block& block : op.blocks) {
      for (const Value* argument : block.arguments) define(argument, 0, op);
      visit_ops(block);
      for (std::size_t i = 0; i < op.results.size(); ++i) {
        if (!is_loop(op)) tie(op.results[i], block.results[i]);
        if (is_loop(op)) tie(op.results[i], Carried<const Op>{op, i}.argument_of(block));
      }
    }
    if (!is_loop(op)) return;
    for (const auto carried : carried_by(op)) tie(carried.result(), carried.next());
    --place_.loops;
    for (const auto carried : carried_by(op)) tie(carried.result(), carried.initial());
  }

  // Gives the op a family to work in: that of `leader`, or if that is recomputed, its own.
  void work_with(const Op& op, const Value* leader) {
    if (is_tile(leader->type)) workers_.emplace_back(&op, leader);
  }

  void visit_op(const Op& op) {
    const auto held = std::ranges::find_if(op.operands, [&](const Value* operand) { return is_held(operand); });
    const auto tie_operands = [&](const Value* leader) {
      for (const Value* operand : op.operands) {
        if (is_held(operand)) values_[root(operand->id)].parent = root(leader->id);
      }
    };
    if (is_access(op)) {
      const Value* leader = op.code == Opcode::store ? op.operands[1] : op.result();
      if (op.code != Opcode::load && op.code != Opcode::store) tie(leader, op.operands[1]);
      // Scattered accesses take any distribution, so theirs is that of their addresses.
      if (facts_.contiguous_axis(op.operands[0]) < 0 && held != op.operands.end()) {
        if (!is_held(leader)) leader = *held;
        tie_operands(leader);
      }
      work_with(op, leader);
    } else if (op.code == Opcode::reduce || op.code == Opcode::scan) {
      const Value* leader = op.code == Opcode::scan ? op.result() : held != op.operands.end() ? *held : op.operands[0];
      tie_operands(leader);
      work_with(op, leader);
    } else if (op.code == Opcode::pin) {
      const Distribution pinned = pinned_distribution(op, place_.threads);
      fix(op.result(), pinned);
      requests_.push_back({op.operands[0], pinned, Reason::neighbour, place_});
    } else if (op.code == Opcode::gather) {
      tie(op.result(), op.operands[1]);
    } else if (effect_of(op.code) == Effect::elementwise) {
      for (const Value* operand : op.operands) tie(op.result(), operand);
    }
    for (const Value* result : op.results) values_[root(result->id)].parent = root(op.result()->id);
  }

  Family& family_of(const Value* value) { return families_[root(value->id)]; }

  void form_families() {
    for (const Note& note : values_) {
      if (!note.value || !is_held(note.value)) continue;
      Family& family = family_of(note.value);
      family.shape = note.value->type.shape;
      family.threads = note.place.threads;
      family.members.push_back(note.value);
    }
    int own = static_cast<int>(values_.size());
    for (const auto& [op, leader] : workers_) {
      Family& family = is_held(leader) ? family_of(leader) : families_[own++];
      family.shape = leader->type.shape;
      family.threads = places_[op].threads;
      family.ops.push_back(op);
    }
    for (const Follower& follower : followers_) followers_of_[root(follower.leader->id)].push_back(follower);
    for (auto& [id, family] : families_) {
      family.id = id;
      enqueue(family);
      wish_for_memory(family);
    }
    for (const Request& request : requests_) {
      if (request.reason == Reason::fixed) {
        wish(family_of(request.value), request.distribution, Reason::fixed, request.place.weight());
      } else {
        want(request.value, request.distribution, request.reason, request.place);
      }
    }
  }

  // The accesses that run most often decide.
  void wish_for_memory(Family& family) {
    std::vector<const Op*> accesses;
    int deepest = 0;
    for (const Op* op : family.ops) {
      if (!is_access(*op) || facts_.contiguous_axis(op->operands[0]) < 0 || places_[op].loops < deepest) continue;
      if (std::exchange(deepest, places_[op].loops) < places_[op].loops) accesses.clear();
      accesses.push_back(op);
    }
    for (const Distribution& distribution : accesses_.wishes(accesses, family.threads))
      wish(family, distribution, Reason::memory, 1);
  }

  void wish(Family& family, const Distribution& distribution, Reason reason, double weight) {
    if (family.chosen || reason < family.reason) return;
    if (std::exchange(family.reason, reason) < reason) {
      family.wishes.clear();
      enqueue(family);
    }
    const auto same = std::ranges::find(family.wishes, distribution, &std::pair<Distribution, double>::first);
    (same != family.wishes.end() ? *same : family.wishes.emplace_back(distribution, 0)).second += weight;
  }

  // An op at `place` will ask for the value in this distribution.
  void want(const Value* value, const Distribution& distribution, Reason reason, const Place& place) {
    if (!is_tile(value->type) || !wanted_.emplace(value->id, place.loops, distribution.name()).second) return;
    if (is_held(value)) {
      wish(family_of(value), distribution, reason, place.weight());
      if (place.loops > values_[value->id].place.loops) result_.early[value].push_back(distribution);
    } else {
      want_operands(*value->definition, distribution, reason, place);
    }
  }

  void want_operands(const Op& op, const Distribution& result, Reason reason, const Place& place) {
    if (op.operands.empty() || op.code == Opcode::splat) return;
    const std::optional<Distribution> needed = operand_distribution(op, result);
    if (!needed) return;
    for (const Value* operand : op.operands) {
      want(operand, *needed, op.code == Opcode::broadcast ? Reason::neighbour : reason, place);
    }
  }

  // Again whenever its reason grows.
  void enqueue(const Family& family) {
    const int elements = std::accumulate(family.shape.begin(), family.shape.end(), 1, std::multiplies());
    undecided_.emplace(elements, family.reason, -family.id);
  }

  Family* next_family() {
    for (; !undecided_.empty(); undecided_.pop()) {
      if (Family& family = families_.at(-std::get<2>(undecided_.top())); !family.chosen) return &family;
    }
    return nullptr;
  }

  // Whether it is worked on in a loop, and loaded and stored only outside.
  bool is_seldom_accessed(const Family& family) const {
    int deepest = 0;
    for (const Value* member : family.members) deepest = std::max(deepest, values_[member->id].place.loops);
    return deepest > 0 && std::ranges::none_of(family.ops, [&](const Op* op) {
             return is_access(*op) && places_.at(op).loops >= deepest;
           });
  }

  Distribution choice_for(const Family& family) const {
    const auto favourite = std::ranges::max_element(family.wishes, {}, &std::pair<Distribution, double>::second);
    Distribution chosen = family.wishes.empty() ? plain_distribution(family.shape, family.threads) : favourite->first;
    if (family.reason != Reason::none && family.reason != Reason::memory) return chosen;
    // Memory does not mind which rows a thread holds. With neighbours, a scan is mostly within threads, and a column
    // that is broadcast over the tile is loaded in vectors.
    const int across = chosen.rank() - 1;
    for (const Op* op : family.ops) {
      const auto axis = static_cast<int>(op->code == Opcode::scan ? op->attributes.integer("axis") : across);
      if (axis != across) chosen = in_runs(chosen, axis, most_values);
    }
    const bool wants_vectors = is_seldom_accessed(family);
    for (int axis = 0; wants_vectors && axis < across; ++axis) chosen = in_runs(chosen, axis, 8);
    return chosen;
  }

  void decide(Family& family) {
    const Distribution chosen = family.chosen = choice_for(family);
    for (const Op* op : family.ops) {
      const Distribution& used = result_.accesses[op] = is_access(*op) ? accesses_.distribution(*op, chosen) : chosen;
      for (const Value* operand : op->operands) want(operand, used, Reason::neighbour, places_[op]);
      if (op->code == Opcode::reduce) suggest_result(*op, used);
    }
    if (family.members.empty()) return;
    for (const Follower& follower : followers_of_[root(family.members[0]->id)]) {
      want(follower.value, chosen, Reason::neighbour, follower.place);
    }
    for (const Value* member : family.members) {
      result_.held[member->id] = chosen;
      const Op* op = member->definition;
      if (op && op->code <= Opcode::split) want_operands(*op, chosen, Reason::neighbour, places_[op]);
      for (const Op* user : values_[member->id].users) {
        if (user->code != Opcode::reduce) suggest_result(*user, chosen);
      }
    }
  }

  void suggest_result(const Op& op, const Distribution& operand) {
    if (op.results.empty() || !is_held(op.result()) || family_of(op.result()).chosen) return;
    if (const auto result = result_distribution(op, operand)) {
      wish(family_of(op.result()), *result, Reason::neighbour, places_[&op].weight());
    }
  }

  const Compilation& unit_;
  const Facts& facts_;
  AccessPreferences accesses_;
  ThreadGroup group_;
  Place place_;
  std::vector<Note> values_;
  std::unordered_map<const Op*, Place> places_;
  std::vector<Request> requests_;
  std::vector<Follower> followers_;
  std::unordered_map<int, std::vector<Follower>> followers_of_;
  std::vector<std::pair<const Op*, const Value*>> workers_;
  std::map<int, Family> families_;
  std::priority_queue<std::tuple<int, Reason, int>> undecided_;
  std::set<std::tuple<int, int, std::string>> wanted_;
  Assignment result_;
};

}  // namespace

Assignment assign_distributions(const Compilation& unit, const Facts& facts) { return Assigner(unit, facts).run(); }

}  // namespace stile::tile
