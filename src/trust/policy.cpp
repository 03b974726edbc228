// Reading a policy file, and what its threat model makes of a finding.
#include "stile/policy.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <limits>

#include "stile/error.hpp"
#include "support/json_field.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

namespace fs = std::filesystem;

constexpr int policy_format_version = 1;
constexpr std::size_t most_policy_bytes = 1 << 20;

// In the order of the enums.
constexpr std::array<std::string_view, 3> threat_models{"dedicated card", "shared host", "shared card"};
constexpr std::array<std::string_view, 2> secret_kinds{"data", "key"};

template <class Enum, std::size_t N>
Enum one_of(const JsonField& field, const std::array<std::string_view, N>& names) {
  const auto found = field.is_string() ? std::ranges::find(names, field.string()) : names.end();
  if (found == names.end()) field.refuse_value(text("\"{}\"", fmt::join(names, "\" or \"")));
  return static_cast<Enum>(found - names.begin());
}

Signer signer_at(const JsonField& field, const fs::path& folder) {
  const std::string path = (folder / field.string()).lexically_normal();
  try {
    return Signer::load(path);
  } catch (const InvalidArgument& error) {
    field.refuse(error.what());
  }
}

}  // namespace

Policy Policy::load(const std::string& path) {
  const JsonField root = JsonField::read(path, most_policy_bytes);
  root["version"].require_version(policy_format_version);
  root.allow_only({"version", "threat_model", "secret", "production", "signers", "lowest_bundle_version", "bundles"});
  Policy policy{.path = fs::absolute(path).lexically_normal(),
                .threat_model = one_of<ThreatModel>(root["threat_model"], threat_models),
                .secret = one_of<SecretKind>(root["secret"], secret_kinds),
                .production = root["production"].boolean()};
  // Not by JsonField::find, which would take a null for a key left out.
  const fs::path folder = fs::path(policy.path).parent_path();
  for (const auto& [key, field] : root.members()) {
    if (key == "lowest_bundle_version") {
      policy.lowest_bundle_version =
          static_cast<std::int64_t>(field.integer(1, std::numeric_limits<std::int64_t>::max()));
    } else if (key == "signers") {
      for (const JsonField& signer : field.elements()) policy.signers.push_back(signer_at(signer, folder));
    } else if (key == "bundles") {
      for (const JsonField& bundle : field.elements()) policy.bundles.push_back(folder / bundle.string());
    }
  }
  if (policy.signers.empty() && (policy.production || !policy.bundles.empty())) {
    root.refuse("it has no \"signers\", so no bundle could be trusted; list at least one public key");
  }
  return policy;
}

bool Policy::fails(std::string_view finding_kind) const {
  if (secret == SecretKind::key) return true;
  // Addresses show in caches and counters, which need a process on the host. What is left needs a kernel on the card.
  if (finding_kind == "secret-address") return threat_model != ThreatModel::dedicated_card;
  if (finding_kind == "residue" || finding_kind == "secret-in-workspace") {
    return threat_model == ThreatModel::shared_card;
  }
  return true;
}

std::string Policy::threat() const {
  return text("{}, secret {}", threat_models[static_cast<int>(threat_model)], secret_kinds[static_cast<int>(secret)]);
}

}  // namespace stile
