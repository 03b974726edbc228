// Bundles: the kernels of a recorded workload, compiled ahead of time and signed. See docs/bundles.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "stile/policy.hpp"

namespace stile {

namespace detail {
class Workload;
}  // namespace detail

// While it lives, notes every module that any thread loads, launches or plans in a dry run, and general kernels for
// each op. It keeps sources and options, and no tensor's values.
class Recording {
 public:
  Recording();
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording();

  // Notes no more.
  void stop();
  std::size_t modules() const;
  // Writes a workload file. Refuses a recording with nothing in it.
  void save(const std::string& path) const;

 private:
  std::shared_ptr<detail::Workload> workload_;
};

struct BundleOptions {
  std::string key;                        // a PEM file, as `openssl genpkey -algorithm ed25519` writes it
  std::int64_t version = 1;               // which a policy's lowest_bundle_version is held against
  std::vector<std::string> targets = {};  // such as "sm_90a"; with none, those that were recorded
  std::vector<std::string> audits = {};   // files that `stile audit --json` wrote
};

struct BundleSummary {
  struct Module {
    std::string name;  // of its source
    std::string target;
    std::vector<std::string> kernels;
    bool audited = false;  // one of the bundle's audits ran this very PTX
    bool stale = false;    // it is from another version of Stile, so production may refuse its calls
  };

  std::int64_t version = 0;
  std::string signer;  // the key's id
  std::vector<Module> modules;
  std::vector<std::string> finding_kinds;  // that its audits found

  // Whether any module is.
  bool stale() const;
  std::string text() const;
};

// Compiles the workload files into `folder`, which must be new or empty. Writes all of it or nothing.
BundleSummary make_bundle(const std::vector<std::string>& workloads, const std::string& folder,
                          const BundleOptions& options);

// Throws InvalidArgument, with the name of the file, signer, version or kernel, if the policy refuses the bundle.
BundleSummary verify_bundle(const std::string& folder, const Policy& policy);

// Verifies it under the active policy, and from then on serves kernels from the bytes that were verified.
BundleSummary load_bundle(const std::string& folder);

}  // namespace stile
