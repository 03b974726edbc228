// Policies and bundles.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "stile/bundle.hpp"

namespace stile::python {
namespace {

using Path = std::filesystem::path;

std::vector<std::string> strings_of(const std::vector<Path>& paths) { return {paths.begin(), paths.end()}; }

void bind_policy(nb::module_& module) {
  nb::class_<Policy>(module, "Policy", "What a policy file says.")
      .def_static(
          "load", [](const Path& path) { return Policy::load(path); }, "path"_a, "Reads it, and enforces nothing.")
      .def_ro("path", &Policy::path)
      .def_ro("production", &Policy::production)
      .def_ro("lowest_bundle_version", &Policy::lowest_bundle_version)
      .def_prop_ro("threat", &Policy::threat, "As 'shared card, secret data'.")
      .def("fails", &Policy::fails, "finding_kind"_a, "Whether an audit finding of this kind fails.");
  module.def(
      "use_policy", [](const Path& path) { use_policy(path); }, "path"_a, WithoutGil(),
      "Enforces a policy file in the whole process, and loads its bundles. A production policy must come before any "
      "kernel, and holds until the process ends.");
  module.def("active_policy", active_policy, "The policy of use_policy or STILE_POLICY, if there is one.");
}

void bind_bundles(nb::module_& module) {
  nb::class_<Recording>(module, "Recording", "The modules that a `stile.record()` block has needed.")
      .def(nb::init<>())
      .def("stop", &Recording::stop)
      .def_prop_ro("modules", &Recording::modules, "How many.")
      .def(
          "save", [](const Recording& self, const Path& path) { self.save(path); }, "path"_a);

  nb::class_<BundleSummary> summary(module, "BundleSummary", "What a bundle holds.");
  nb::class_<BundleSummary::Module>(summary, "Module")
      .def_ro("name", &BundleSummary::Module::name)
      .def_ro("target", &BundleSummary::Module::target)
      .def_ro("kernels", &BundleSummary::Module::kernels)
      .def_ro("audited", &BundleSummary::Module::audited)
      .def_ro("stale", &BundleSummary::Module::stale,
              "From another version of Stile, so production may refuse its calls.");
  summary.def_ro("version", &BundleSummary::version)
      .def_ro("signer", &BundleSummary::signer, "The SHA-256 of the public key in DER.")
      .def_ro("modules", &BundleSummary::modules)
      .def_ro("finding_kinds", &BundleSummary::finding_kinds)
      .def_prop_ro("stale", &BundleSummary::stale, "Whether any module is.")
      .def("__str__", &BundleSummary::text);

  module.def(
      "make_bundle",
      [](const std::vector<Path>& workloads, const Path& folder, const Path& key, std::int64_t version,
         const std::vector<std::string>& targets, const std::vector<Path>& audits) {
        return make_bundle(strings_of(workloads), folder, {key, version, targets, strings_of(audits)});
      },
      "workloads"_a, "folder"_a, nb::kw_only(), "key"_a, "version"_a = 1, "targets"_a = nb::tuple(),
      "audits"_a = nb::tuple(), WithoutGil(), "Compiles and signs recorded workloads, as `stile bundle` does.");
  module.def(
      "verify_bundle", [](const Path& folder, const Policy& policy) { return verify_bundle(folder, policy); },
      "folder"_a, "policy"_a, WithoutGil(), "Raises InvalidArgument if the policy refuses the bundle.");
  module.def(
      "load_bundle", [](const Path& folder) { return load_bundle(folder); }, "folder"_a, WithoutGil(),
      "Verifies a bundle under the active policy, and from then on serves kernels from it.");
}

}  // namespace

void bind_trust(nb::module_& module) {
  bind_policy(module);
  bind_bundles(module);
}

}  // namespace stile::python
