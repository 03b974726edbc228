#include "check.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile::python {
namespace {

Checker checker_with(std::optional<std::int64_t> step_limit) { return Checker(options_with(step_limit)); }

std::vector<Finding> findings_of(const Checker& checker) {
  CheckReport report = checker.report();
  if (report.findings.empty()) report.require_clean();
  return std::move(report.findings);
}

}  // namespace

SimulatorOptions options_with(std::optional<std::int64_t> step_limit) {
  SimulatorOptions options = default_simulator_options();
  if (step_limit && *step_limit < 1) fail<InvalidArgument>("step_limit is {}; it must be at least 1", *step_limit);
  if (step_limit) options.step_limit = *step_limit;
  return options;
}

std::vector<InliningChain> chains_of(const std::vector<Finding::Party>& parties) {
  std::vector<InliningChain> chains;
  chains.reserve(parties.size());
  for (const Finding::Party& party : parties) chains.push_back(party.where);
  return chains;
}

void bind_check(nb::module_& module) {
  nb::class_<SourceLine>(module, "SourceLine", "A line of a kernel's source.")
      .def_ro("file", &SourceLine::file)
      .def_ro("line", &SourceLine::line)
      .def("__repr__", [](const SourceLine& at) { return text("{}:{}", at.file, at.line); });

  nb::class_<Finding>(module, "Finding", "A fault that the checks found.")
      .def_prop_ro(
          "kind", [](const Finding& finding) { return name_of(finding.kind); }, "Such as 'race' or 'async-hazard'.")
      .def_ro("kernel", &Finding::kernel)
      .def_ro("message", &Finding::message, "The threads, the address and what to add.")
      .def_prop_ro(
          "where", [](const Finding& finding) { return chains_of(finding.parties); },
          "For each party, its line and then the calls that it was inlined into.")
      .def("__repr__", [](const Finding& finding) { return text("<{}: {}>", name_of(finding.kind), finding.message); });

  nb::class_<Checker>(module, "CheckReport", "What the checks have found so far. stile.check() makes one.")
      .def(nb::new_(&checker_with), "step_limit"_a = nb::none())
      .def_prop_ro(
          "stream", [](const Checker& checker) { return checker.stream(); }, "The stream whose launches are checked.")
      .def_prop_ro(
          "verdict", [](const Checker& checker) { return name_of(checker.report().verdict()); },
          "'clean', 'findings', or 'none' if nothing ran or a launch was cut short.")
      .def_prop_ro("findings", &findings_of, "Empty only if the verdict is clean; with no verdict it raises NoVerdict.")
      .def_prop_ro("launches", [](const Checker& checker) { return checker.report().launches; })
      .def(
          "require_clean", [](const Checker& checker) { checker.report().require_clean(); },
          "Raises DeviceError for findings, and NoVerdict for no verdict.")
      .def(
          "json", [](const Checker& checker) { return checker.report().json(); }, "As `stile check --json` prints it.")
      .def("__str__", [](const Checker& checker) { return checker.report().text(); })
      .def("__bool__", [](const Checker&) -> bool {
        throw nb::type_error("a CheckReport is neither true nor false; read its verdict, or call require_clean()");
      });
}

}  // namespace stile::python
