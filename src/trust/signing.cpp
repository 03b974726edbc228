#include "trust/signing.hpp"

#include <fmt/ranges.h>

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/x509.h>

#include <algorithm>
#include <vector>

#include "stile/error.hpp"
#include "support/files.hpp"
#include "support/sha256.hpp"
#include "support/text.hpp"
#include "support/text_file.hpp"

namespace stile {
namespace trust {
namespace {

using Key = std::shared_ptr<EVP_PKEY>;
using Digest = std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)>;

constexpr std::string_view payload_type = "application/vnd.in-toto+json";
constexpr std::size_t signature_bytes = 64;
constexpr std::size_t most_key_bytes = 1 << 16, most_envelope_bytes = 64 << 20;

const unsigned char* unsigned_bytes(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}
unsigned char* room_of(std::string& bytes) { return reinterpret_cast<unsigned char*>(bytes.data()); }

// OpenSSL queues its errors for the thread, where the program's own use of it would find them.
bool succeeded(bool result) {
  if (!result) ERR_clear_error();
  return result;
}

// Null for anything but an Ed25519 key of the kind that `read` reads. It never asks for a pass phrase.
Key read_key(const std::string& path, EVP_PKEY* (*read)(BIO*, EVP_PKEY**, pem_password_cb*, void*)) {
  std::string pem = read_at_most(path, most_key_bytes);
  const std::string_view plain = plain_text(pem, path);
  const std::unique_ptr<BIO, int (*)(BIO*)> input(BIO_new_mem_buf(plain.data(), static_cast<int>(plain.size())),
                                                  BIO_free);
  const auto no_pass_phrase = [](char*, int, int, void*) { return -1; };
  const auto next_key = [&] { return Key(read(input.get(), nullptr, no_pass_phrase, nullptr), EVP_PKEY_free); };
  const Key key = next_key(), second = next_key();
  OPENSSL_cleanse(pem.data(), pem.size());
  if (succeeded(second != nullptr)) fail<InvalidArgument>("{}: it holds several keys; give each its own file", path);
  return succeeded(key && EVP_PKEY_id(key.get()) == EVP_PKEY_ED25519) ? key : nullptr;
}

std::string public_der(const Key& key) {
  std::string der(i2d_PUBKEY(key.get(), nullptr), '\0');
  unsigned char* out = room_of(der);
  i2d_PUBKEY(key.get(), &out);
  return der;
}

// DSSE's pre-authentication encoding, which is what is signed.
std::string signed_bytes(std::string_view statement) {
  return text("DSSEv1 {} {} {} {}", payload_type.size(), payload_type, statement.size(), statement);
}

bool signature_holds(const Signer& signer, std::string_view statement, std::string_view signature) {
  const unsigned char* der = unsigned_bytes(signer.key);
  const Key key(d2i_PUBKEY(nullptr, &der, static_cast<long>(signer.key.size())), EVP_PKEY_free);
  const Digest digest(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  const std::string message = signed_bytes(statement);
  return succeeded(key && EVP_DigestVerifyInit(digest.get(), nullptr, nullptr, nullptr, key.get()) == 1 &&
                   EVP_DigestVerify(digest.get(), unsigned_bytes(signature), signature.size(), unsigned_bytes(message),
                                    message.size()) == 1);
}

std::string envelope(std::string_view statement, std::string_view key_id, std::string_view signature) {
  return text(R"({{"payloadType":"{}","payload":"{}","signatures":[{{"keyid":"{}","sig":"{}"}}]}})"
              "\n",
              payload_type, to_base64(statement), key_id, to_base64(signature));
}

}  // namespace

std::string to_base64(std::string_view bytes) {
  std::string encoded((bytes.size() + 2) / 3 * 4 + 1, '\0');
  encoded.resize(EVP_EncodeBlock(room_of(encoded), unsigned_bytes(bytes), static_cast<int>(bytes.size())));
  return encoded;
}

std::string from_base64(const JsonField& field) {
  const std::string& encoded = field.string();
  std::string bytes(encoded.size(), '\0');
  const int padded = EVP_DecodeBlock(room_of(bytes), unsigned_bytes(encoded), static_cast<int>(encoded.size()));
  bytes.resize(std::max(0, padded - encoded.ends_with('=') - encoded.ends_with("==")));
  if (to_base64(bytes) != encoded) field.refuse_value("base64");
  return bytes;
}

SigningKey::SigningKey(const std::string& path) : key_(read_key(path, PEM_read_bio_PrivateKey)) {
  if (key_) return;
  fail<InvalidArgument>(
      "{}: it is not an Ed25519 private key in PEM with no pass phrase; make one with `openssl genpkey -algorithm "
      "ed25519`",
      path);
}

std::string SigningKey::id() const { return sha256(public_der(key_)); }

std::string SigningKey::seal(std::string_view statement) const {
  const Digest digest(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  const std::string message = signed_bytes(statement);
  std::string signature(signature_bytes, '\0');
  std::size_t size = signature.size();
  if (!succeeded(EVP_DigestSignInit(digest.get(), nullptr, nullptr, nullptr, key_.get()) == 1 &&
                 EVP_DigestSign(digest.get(), room_of(signature), &size, unsigned_bytes(message), message.size()) ==
                     1)) {
    throw Unavailable("OpenSSL does not sign with Ed25519; check OPENSSL_CONF");
  }
  return envelope(statement, id(), signature);
}

Unsealed unseal(const std::string& path, std::span<const Signer> signers) {
  const std::string contents = read_at_most(path, most_envelope_bytes);
  const JsonField root = JsonField::parse(contents, path);
  const std::vector<JsonField> signatures = root["signatures"].elements();
  if (signatures.size() != 1) root.refuse(text("it has {} signatures, and a bundle has one", signatures.size()));
  Unsealed unsealed{from_base64(root["payload"]), signatures[0]["keyid"].string()};
  const std::string signature = from_base64(signatures[0]["sig"]);

  // The id only picks the key to try.
  const auto signer = std::ranges::find(signers, unsealed.signer, [](const Signer& one) { return sha256(one.key); });
  if (signer == signers.end()) {
    std::vector<std::string> trusted;
    for (const Signer& one : signers) trusted.push_back(text("{} ({})", sha256(one.key), one.path));
    if (trusted.empty()) trusted.emplace_back("none");
    root.refuse(text("unknown signer {:.64}; the trusted keys are {}", unsealed.signer, fmt::join(trusted, ", ")));
  }
  // No signature covers the envelope's own spelling, so it has just one.
  if (!signature_holds(*signer, unsealed.statement, signature) ||
      contents != envelope(unsealed.statement, unsealed.signer, signature)) {
    root.refuse(text("it has changed since {} signed it; fetch the bundle again", signer->path));
  }
  return unsealed;
}

}  // namespace trust

Signer Signer::load(const std::string& path) {
  const trust::Key key = trust::read_key(path, PEM_read_bio_PUBKEY);
  if (key) return {path, trust::public_der(key)};
  fail<InvalidArgument>("{}: it is not an Ed25519 public key in PEM; make one with `openssl pkey -in KEY -pubout`",
                        path);
}

}  // namespace stile
