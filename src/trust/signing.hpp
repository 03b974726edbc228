// Ed25519 signatures in a DSSE envelope (github.com/secure-systems-lab/dsse), through OpenSSL.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "stile/policy.hpp"
#include "support/json_field.hpp"

struct evp_pkey_st;

namespace stile::trust {

std::string to_base64(std::string_view bytes);
std::string from_base64(const JsonField& field);

class SigningKey {
 public:
  explicit SigningKey(const std::string& path);

  std::string id() const;
  // The envelope of an in-toto statement.
  std::string seal(std::string_view statement) const;

 private:
  std::shared_ptr<evp_pkey_st> key_;
};

struct Unsealed {
  std::string statement;
  std::string signer;  // the key's id
};

// Refuses the envelope at `path` unless one of `signers` signed it and every byte is as `seal` wrote it.
Unsealed unseal(const std::string& path, std::span<const Signer> signers);

}  // namespace stile::trust
