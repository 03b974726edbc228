// A workload: the sources that a program needed, each with the target that it needed it for.
#pragma once

#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "stile/module.hpp"

namespace stile::detail {

class Workload {
 public:
  struct Entry {
    Source source;
    std::string target;
    int written_by = 0;  // the version of Stile that wrote an op's or a tile kernel's source; 0 for the user's own
  };

  void add(const Source& source, std::string_view target, int written_by);
  void add_file(const std::string& path);
  // Without repeats, in an order that does not depend on the order of adding.
  std::vector<Entry> entries() const;
  void save(const std::string& path) const;

 private:
  mutable std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace stile::detail
