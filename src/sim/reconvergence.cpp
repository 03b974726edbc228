#include "sim/reconvergence.hpp"

#include <queue>
#include <string_view>
#include <utility>

namespace stile::sim {
namespace {

using Node = std::uint32_t;
using Graph = std::vector<std::vector<Node>>;

Graph successors_in(const ptx::Function& function) {
  Graph successors(function.body.size());
  for (Node node = 0; node < successors.size(); ++node) {
    const ptx::Instruction& instruction = function.body[node];
    const std::string_view name = instruction.name();
    const bool leaves = name == "bra" || name == "brx" || name == "ret" || name == "exit" || name == "trap";
    if (!leaves || instruction.guard) successors[node].push_back(node + 1);
    if (name != "bra" && name != "brx") continue;
    const ptx::Label& label = function.labels[instruction.operands.back().value];
    if (name == "bra") successors[node].push_back(label.position);
    for (const std::uint32_t target : label.targets) successors[node].push_back(function.labels[target].position);
  }
  return successors;
}

// A depth-first search from the entry, which splits the edges into those that close a loop and the rest.
struct Search {
  explicit Search(const Graph& successors)
      : forward(successors.size()),
        predecessors(successors.size()),
        latches(successors.size()),
        entered(successors.size()),
        left(successors.size()) {
    unsigned time = entered[0] = 1;
    std::vector<std::pair<Node, std::size_t>> path{{0, 0}};
    while (!path.empty()) {
      const Node node = path.back().first;
      const std::size_t edge = path.back().second++;
      if (edge == successors[node].size()) {
        left[node] = ++time;
        path.pop_back();
        continue;
      }
      const Node next = successors[node][edge];
      predecessors[next].push_back(node);
      if (entered[next] != 0 && left[next] == 0) {
        latches[next].push_back(node);
        continue;
      }
      forward[node].push_back(next);
      if (entered[next] != 0) continue;
      entered[next] = ++time;
      path.emplace_back(next, 0);
    }
  }

  bool is_below(Node node, Node ancestor) const {
    return entered[node] > entered[ancestor] && left[node] < left[ancestor];
  }

  Graph forward, predecessors;
  Graph latches;                        // for a loop's header, the nodes that jump back to it
  std::vector<unsigned> entered, left;  // 0 for a node that cannot be reached
};

// How many loops hold each node. A header does not count as inside its own loop.
std::vector<int> loop_depths(const Search& search) {
  std::vector<int> depths(search.forward.size());
  std::vector<Node> counted_for(depths.size(), UINT32_MAX);
  for (Node header = 0; header < depths.size(); ++header) {
    std::vector<Node> pending = search.latches[header];
    while (!pending.empty()) {
      const Node node = pending.back();
      pending.pop_back();
      if (!search.is_below(node, header) || std::exchange(counted_for[node], header) == header) continue;
      ++depths[node];
      pending.insert(pending.end(), search.predecessors[node].begin(), search.predecessors[node].end());
    }
  }
  return depths;
}

}  // namespace

// A topological sort that always takes the deepest node on offer, and so finishes a loop before it leaves it.
std::vector<std::uint32_t> reconvergence_order(const ptx::Function& function) {
  const Search search(successors_in(function));
  const std::vector<int> depths = loop_depths(search);
  std::vector<unsigned> unplaced_predecessors(depths.size());
  for (const std::vector<Node>& successors : search.forward) {
    for (const Node next : successors) ++unplaced_predecessors[next];
  }

  const auto goes_later = [&](Node a, Node b) { return std::pair(-depths[a], a) > std::pair(-depths[b], b); };
  std::priority_queue<Node, std::vector<Node>, decltype(goes_later)> offered(goes_later, {0});
  std::vector<Node> order;
  while (!offered.empty()) {
    order.push_back(offered.top());
    offered.pop();
    for (const Node next : search.forward[order.back()]) {
      if (--unplaced_predecessors[next] == 0) offered.push(next);
    }
  }
  return order;
}

}  // namespace stile::sim
