// A value in a JSON file that knows where it is, so that every refusal names the file and the field.
#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace stile {

// Every accessor throws InvalidArgument for a value of another kind.
class JsonField {
 public:
  // Refuses a key that appears twice in an object.
  static JsonField parse(std::string_view contents, std::string_view file);
  // The same for a file of at most `most_bytes`, as people save it.
  static JsonField read(const std::string& path, std::size_t most_bytes);

  bool is_list() const;
  bool is_string() const;
  bool boolean() const;
  const std::string& string() const;
  double number() const;
  // In two's complement. 4.0 counts as 4.
  std::uint64_t integer(std::int64_t least, std::uint64_t most) const;
  // For the number of a file's format.
  void require_version(int known) const;

  std::vector<JsonField> elements() const;
  std::vector<std::pair<std::string, JsonField>> members() const;
  // Refuses an object with any other key.
  void allow_only(const std::vector<std::string_view>& keys) const;
  std::optional<JsonField> find(std::string_view key) const;
  JsonField operator[](std::string_view key) const;

  // "launch.json: args[2].box"
  std::string location() const;
  [[noreturn]] void refuse(std::string_view cause) const;
  // "... is VALUE; it must be `wanted`"
  [[noreturn]] void refuse_value(std::string_view wanted) const;

 private:
  struct Document;

  JsonField(std::shared_ptr<const Document> document, const nlohmann::ordered_json& value, std::string path)
      : document_(std::move(document)), value_(&value), path_(std::move(path)) {}
  JsonField member(std::string_view key, const nlohmann::ordered_json& value) const;

  std::shared_ptr<const Document> document_;
  const nlohmann::ordered_json* value_;
  std::string path_;
};

}  // namespace stile
