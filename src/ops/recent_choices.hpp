// Choosing a schedule takes longer than a launch, so a backend keeps one of these in each thread.
#pragma once

#include <string>
#include <unordered_map>
#include <utility>

namespace stile::ops {

template <class Choice>
class RecentChoices {
 public:
  // Null if it was never kept, or has been forgotten.
  const Choice* find(const std::string& key) const {
    const auto found = choices_.find(key);
    return found == choices_.end() ? nullptr : &found->second;
  }

  const Choice& keep(std::string key, const Choice& choice) {
    if (choices_.size() == most_kept) choices_.clear();
    return choices_.emplace(std::move(key), choice).first->second;
  }

 private:
  static constexpr std::size_t most_kept = 4096;

  std::unordered_map<std::string, Choice> choices_;
};

}  // namespace stile::ops
