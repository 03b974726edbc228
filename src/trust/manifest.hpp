// A bundle's manifest, which is an in-toto statement (github.com/in-toto/attestation).
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "stile/module.hpp"
#include "trust/staleness.hpp"

namespace stile::trust {

inline constexpr std::string_view manifest_name = "manifest.dsse.json";

// Paths are relative to the bundle's folder.
struct Manifest {
  static Manifest parse(std::string_view statement, std::string_view file);
  std::string statement() const;

  struct File {
    std::string path, sha256;
    std::size_t bytes = 0;
  };

  struct Module {
    std::string name, id;  // of the source
    std::vector<std::string> options;
    bool scrub = false;
    std::string target;
    std::string source, ptx, cubin;  // paths
    std::vector<KernelResources> kernels;
    std::map<std::string, std::string> includes = {};  // the SHA-256 of each header that came from disk
    HeaderDigests library_headers = {};
    int written_by = 0;  // as in a workload
  };

  std::vector<File> files;
  std::int64_t version = 0;
  std::map<std::string, std::string> compilers;  // the version of each
  std::vector<Module> modules;
  std::vector<std::string> audits;  // paths
};

}  // namespace stile::trust
