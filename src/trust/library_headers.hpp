// What ties a bundled module to a version of Stile. The host lays out the arguments of Stile's own kernels by the
// headers in stile/kernels/, so a module that was compiled from other ones would misread them.
#pragma once

#include <map>
#include <span>
#include <string>

namespace stile::trust {

// The SHA-256 of each header, by its name.
using HeaderDigests = std::map<std::string, std::string>;

// All of Stile's headers that the texts lead to, or none if none of those is in stile/kernels/.
HeaderDigests library_headers_of(std::span<const std::string> texts);

// Whether this version of Stile has the same.
bool are_current(const HeaderDigests& headers);

}  // namespace stile::trust
