#include "stile/detail/doctor.hpp"

#include "cli/command.hpp"
#include "support/text.hpp"

namespace stile::cli {
namespace {

class Doctor final : public Command {
 public:
  std::vector<Option> options() override { return {}; }

  Status run() override {
    Status status = Status::fine;
    for (const detail::Diagnosis& diagnosis : detail::diagnose()) {
      const char* verdict = diagnosis.found ? "ok" : diagnosis.needed ? "MISSING" : "absent";
      print(text("{:<10} {:<8} {}\n", diagnosis.part, diagnosis.verdict.empty() ? verdict : diagnosis.verdict,
                 diagnosis.detail));
      if (diagnosis.needed && !diagnosis.found) status = Status::findings;
    }
    return status;
  }
};

const Registration<Doctor> doctor_command(
    "doctor", "Show the driver, compilers, cards and cache, what to install, and who shares the cards");

}  // namespace
}  // namespace stile::cli
