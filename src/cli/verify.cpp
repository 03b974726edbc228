#include "cli/command.hpp"
#include "stile/bundle.hpp"
#include "stile/error.hpp"

namespace stile::cli {
namespace {

class Verify final : public Command {
 public:
  std::vector<Option> options() override {
    return {
        {"BUNDLE", &folder_, "A bundle's folder", true},
        {"--policy", &policy_, "The policy to hold it against; by default the one in STILE_POLICY"},
        {"--signer", &signers_, "In place of a policy, a public key to trust, once for each"},
    };
  }

  Status run() override {
    const BundleSummary summary = verify_bundle(folder_, policy());
    print(summary.text());
    return summary.stale() ? Status::findings : Status::fine;
  }

 private:
  Policy policy() const {
    if (signers_.empty()) {
      const std::optional<Policy> named = policy_.empty() ? active_policy() : Policy::load(policy_);
      if (!named) throw InvalidArgument("verify: nothing says whom to trust; pass --policy or --signer");
      return *named;
    }
    if (!policy_.empty()) throw InvalidArgument("verify: a policy names its own signers; leave out --signer");
    Policy policy;
    for (const std::string& path : signers_) policy.signers.push_back(Signer::load(path));
    return policy;
  }

  std::string folder_, policy_;
  std::vector<std::string> signers_;
};

const Registration<Verify> verify_command(
    "verify", "Check a bundle's signature, version and every byte, and that it is not stale");

}  // namespace
}  // namespace stile::cli
