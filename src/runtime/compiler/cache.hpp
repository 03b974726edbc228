// The disk cache: one file for each key. It only ever saves time, so a folder that cannot be used is no error.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace stile::cache {

class Key {
 public:
  // Parts keep their bounds: ("ab", "c") and ("a", "bc") are different keys.
  Key& add(std::string_view part);
  // SHA-256, in hexadecimal.
  std::string digest() const;

 private:
  std::string parts_;
};

// Nothing if the entry is missing, cut short, altered or another key's.
std::optional<std::string> load(const std::string& digest);

// Readers see the whole entry or none. Evicts the entries used longest ago once the folder passes its limit.
void store(const std::string& digest, std::string_view contents);

// The path of a file in the folder that is no entry, and so is never evicted. Empty if there is no folder.
std::string path_beside_entries(std::string_view name);

}  // namespace stile::cache
