#include "stile/audit.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <functional>

#include "arrays.hpp"
#include "check.hpp"
#include "stile/error.hpp"

namespace stile::python {
namespace {

// An audit while its block runs, and then its last report.
class OpenAudit {
 public:
  OpenAudit(std::optional<Policy> policy, std::optional<std::int64_t> step_limit)
      : auditor_(std::in_place, policy ? std::move(policy) : active_policy(), options_with(step_limit)) {}

  const Auditor& auditor() const {
    if (!auditor_) throw InvalidArgument("audit: its block has ended; mark arrays and launch kernels inside it");
    return *auditor_;
  }

  AuditReport report() const { return auditor_ ? auditor_->report() : last_; }

  void mark(nb::handle memory, const std::string& name, bool is_secret) {
    const auto apply = [&](const auto& target) {
      is_secret ? auditor().mark_secret(target, name) : auditor().mark_workspace(target, name);
    };
    kept.append(memory);
    if (nb::isinstance<Buffer>(memory)) return apply(nb::cast<const Buffer&>(memory));
    // Weights need no gradient to be marked.
    const nb::object array = nb::hasattr(memory, "detach") ? memory.attr("detach")() : nb::borrow(memory);
    ArrayCall call("audit");
    call.on_device(Device::sim(), name, array);  // refuses what kernels could see only as a copy
    apply(call.input(name, array));
  }

  void close(const std::optional<std::string>& no_verdict) {
    last_ = report();
    if (no_verdict && last_.no_verdict.empty()) last_.no_verdict.push_back(*no_verdict);
    auditor_.reset();
    kept.clear();
  }

  // Secrets are tracked by address, so no array's memory may pass to another while the audit lasts.
  nb::list kept;

 private:
  std::optional<Auditor> auditor_;
  AuditReport last_;
};

template <class Member>
auto of_report(Member member) {
  return [member](const OpenAudit& audit) {
    const AuditReport report = audit.report();
    return std::decay_t<std::invoke_result_t<Member, const AuditReport&>>(std::invoke(member, report));
  };
}

std::vector<Leak> audit_findings(const OpenAudit& audit) {
  AuditReport report = audit.report();
  if (report.findings.empty()) report.require_clean();
  return std::move(report.findings);
}

void bind_parts(nb::module_& module) {
  nb::class_<Witness>(module, "Witness", "Two made-up secrets under which a launch behaves differently.")
      .def_ro("first", &Witness::first, "Bytes in hexadecimal, repeated through each secret; or 'a copy of NAME'.")
      .def_ro("second", &Witness::second)
      .def_ro("difference", &Witness::difference);

  nb::class_<Leak, Finding>(module, "Leak", "A finding of an audit.")
      .def_ro("secret", &Leak::secret, "The name of the secret.")
      .def_prop_ro(
          "path", [](const Leak& leak) { return chains_of(leak.path); },
          "The lines that the secret passed, each with its inlining chain.")
      .def_ro("witness", &Leak::witness)
      .def_ro("fails", &Leak::fails, "False if the policy's threat model allows it.");

  nb::class_<Declassification>(module, "Declassification", "A line at which a kernel declared a secret public.")
      .def_ro("kernel", &Declassification::kernel)
      .def_ro("secret", &Declassification::secret)
      .def_ro("where", &Declassification::where);

  nb::class_<ChecklistLine>(module, "ChecklistLine", "One question of a privacy review.")
      .def_ro("question", &ChecklistLine::question)
      .def_ro("passed", &ChecklistLine::passed, "None if it was not checked.")
      .def_ro("detail", &ChecklistLine::detail);
}

}  // namespace

void bind_audit(nb::module_& module) {
  bind_parts(module);
  using Which = std::variant<std::size_t, std::string>;
  nb::class_<OpenAudit>(module, "AuditReport", "What an audit has found so far. stile.audit() makes one.")
      .def(nb::init<std::optional<Policy>, std::optional<std::int64_t>>(), "policy"_a = nb::none(),
           "step_limit"_a = nb::none())
      .def_prop_ro(
          "stream", [](const OpenAudit& audit) { return audit.auditor().stream(); },
          "The stream whose launches are audited.")
      .def(
          "mark_secret",
          [](OpenAudit& audit, nb::handle array, const std::string& name) { audit.mark(array, name, true); }, "array"_a,
          "name"_a, "For an array or Buffer made inside the block, such as a secret's copy.")
      .def(
          "mark_workspace",
          [](OpenAudit& audit, nb::handle array, const std::string& name) { audit.mark(array, name, false); },
          "array"_a, "name"_a, "It must hold no secret when the block ends.")
      .def("_mark_argument",
           [](const OpenAudit& audit, const std::string& kernel, const Which& which, const std::string& name) {
             audit.auditor().mark_secret({kernel, which}, name);
           })
      .def_ro("_kept", &OpenAudit::kept)
      .def("_close", &OpenAudit::close, "no_verdict"_a.none())
      .def_prop_ro(
          "verdict", [](const OpenAudit& audit) { return name_of(audit.report().verdict()); },
          "'clean' if no finding fails, 'findings', or 'none' if nothing ran or a launch was cut short.")
      .def_prop_ro("findings", &audit_findings,
                   "Empty only if the verdict is clean; with no verdict it raises NoVerdict.")
      .def_prop_ro("declassified", of_report(&AuditReport::declassified))
      .def_prop_ro("notes", of_report(&AuditReport::notes))
      .def_prop_ro("checklist", of_report(&AuditReport::checklist))
      .def_prop_ro("launches", of_report(&AuditReport::launches))
      .def(
          "require_clean", [](const OpenAudit& audit) { audit.report().require_clean(); },
          "Raises DeviceError for findings that fail, and NoVerdict for no verdict.")
      .def("json", of_report(&AuditReport::json), "As `stile audit --json` prints it.")
      .def("sarif", of_report(&AuditReport::sarif), "SARIF 2.1.0.")
      .def("html", of_report(&AuditReport::html), "One self-contained page, with pictures.")
      .def("__str__", of_report(&AuditReport::text))
      .def("__bool__", [](const OpenAudit&) -> bool {
        throw nb::type_error("an AuditReport is neither true nor false; read its verdict, or call require_clean()");
      });
}

}  // namespace stile::python
