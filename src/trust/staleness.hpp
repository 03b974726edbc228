// What ties a bundled module to a version of Stile. The host lays out the arguments of Stile's own kernels by the
// headers in stile/kernels/, so a module that was compiled from other ones would misread them.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>

#include "support/json_field.hpp"

namespace stile::trust {

// The SHA-256 of each header, by its name.
using HeaderDigests = std::map<std::string, std::string>;

// All of Stile's headers that the texts lead to, or none if none of those is in stile/kernels/.
HeaderDigests library_headers_of(std::span<const std::string> texts);

// Whether this version of Stile has the same.
bool are_current(const HeaderDigests& headers);

// As STILE_VERSION_NUMBER; 0 for a field that is left out.
int version_at(const std::optional<JsonField>& field);

// Only the version that wrote an op's or a tile kernel's source is sure to ask for that source again.
bool is_current(int written_by);

}  // namespace stile::trust
