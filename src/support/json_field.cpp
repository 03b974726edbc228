#include "support/json_field.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <set>
#include <tuple>

#include "stile/error.hpp"
#include "support/files.hpp"
#include "support/text.hpp"
#include "support/text_file.hpp"

namespace stile {
namespace {

using Json = nlohmann::ordered_json;

constexpr int max_depth = 24;
constexpr std::size_t max_keys = 4096;

std::string shown(const Json& value) {
  constexpr std::size_t most = 60;
  const std::string whole = value.dump(-1, ' ', true);
  return whole.size() <= most ? whole : whole.substr(0, most) + "...";
}

// For the slips that the parser's own words hide. It stopped just before `end`.
std::string_view advice_at(std::string_view contents, std::size_t end) {
  constexpr std::string_view space = " \t\r\n";
  if (contents.find_first_not_of(space) == std::string_view::npos) return "it is empty; ";
  const std::size_t at = std::clamp<std::size_t>(end, 1, contents.size()) - 1;
  const std::string_view rest = contents.substr(at), before = contents.substr(0, at);
  if (rest.starts_with("NaN") || rest.starts_with("Infinity")) return R"(write "nan", "inf" or "-inf", in quotes; )";
  const bool follows_comma = before.substr(0, before.find_last_not_of(space) + 1).ends_with(',');
  return follows_comma && rest.find_first_of("}]") == 0 ? "take out the comma after the last entry; " : "";
}

}  // namespace

struct JsonField::Document {  // NOLINT(bugprone-exception-escape): Json's destructor may allocate
  std::string file;
  Json root;
};

JsonField JsonField::parse(std::string_view contents, std::string_view file) {
  std::vector<std::set<std::string>> open_objects;
  // It keeps no value, since a parser with a callback searches a whole list after each object in it.
  const auto watch = [&](int depth, Json::parse_event_t event, const Json& value) {
    if (depth > max_depth) fail<InvalidArgument>("{}: it nests more than {} deep", file, max_depth);
    if (event == Json::parse_event_t::object_start) open_objects.emplace_back();
    if (event == Json::parse_event_t::object_end) open_objects.pop_back();
    if (event != Json::parse_event_t::key) {
      return event == Json::parse_event_t::object_start || event == Json::parse_event_t::array_start;
    }
    if (!open_objects.back().insert(value.get<std::string>()).second) {
      fail<InvalidArgument>("{}: the key {} appears twice in one object; keep one", file, shown(value));
    }
    if (open_objects.back().size() > max_keys) fail<InvalidArgument>("{}: an object has over {} keys", file, max_keys);
    return true;
  };
  try {
    std::ignore = Json::parse(contents, watch, true, true);
    auto document = std::make_shared<Document>(Document{std::string(file), Json::parse(contents, nullptr, true, true)});
    const Json& root = document->root;
    return {std::move(document), root, {}};
  } catch (const Json::exception& error) {
    // The library's message starts with its own code in brackets.
    const std::string_view message = error.what();
    const auto* syntax = dynamic_cast<const Json::parse_error*>(&error);
    fail<InvalidArgument>("{}: it is not valid JSON: {}{}", file, syntax ? advice_at(contents, syntax->byte) : "",
                          message.substr(message.find("] ") + 2, 300));
  }
}

JsonField JsonField::read(const std::string& path, std::size_t most_bytes) {
  return parse(plain_text(read_at_most(path, most_bytes), path), path);
}

bool JsonField::is_list() const { return value_->is_array(); }

bool JsonField::is_string() const { return value_->is_string(); }

bool JsonField::boolean() const {
  if (!value_->is_boolean()) refuse_value("true or false");
  return value_->get<bool>();
}

const std::string& JsonField::string() const {
  if (!is_string()) refuse_value("a string");
  const auto& value = value_->get_ref<const std::string&>();
  if (value.empty() || value.find('\0') != std::string::npos) refuse_value("a name");
  return value;
}

double JsonField::number() const {
  if (!value_->is_number()) refuse_value("a number");
  return value_->get<double>();
}

std::uint64_t JsonField::integer(std::int64_t least, std::uint64_t most) const {
  const auto checked = [&](auto value) -> std::optional<std::uint64_t> {
    if (std::cmp_less(value, least) || std::cmp_greater(value, most)) return std::nullopt;
    return value;
  };
  std::optional<std::uint64_t> result;
  if (value_->is_number_unsigned()) {
    result = checked(value_->get<std::uint64_t>());
  } else if (value_->is_number_integer()) {
    result = checked(value_->get<std::int64_t>());
  } else if (value_->is_number() && std::abs(number()) < 0x1p53 && number() == std::trunc(number())) {
    result = checked(static_cast<std::int64_t>(number()));
  }
  if (!result) refuse_value(text("a whole number from {} to {}", least, most));
  return *result;
}

void JsonField::require_version(int known) const {
  if (std::cmp_not_equal(integer(0, std::numeric_limits<int>::max()), known)) {
    refuse_value(text("{}, the version of the format that this Stile reads", known));
  }
}

std::vector<JsonField> JsonField::elements() const {
  if (!is_list()) refuse_value("a list");
  std::vector<JsonField> fields;
  for (const Json& element : *value_) fields.push_back({document_, element, text("{}[{}]", path_, fields.size())});
  return fields;
}

JsonField JsonField::member(std::string_view key, const Json& value) const {
  return {document_, value, text("{}{}{}", path_, path_.empty() ? "" : ".", key)};
}

std::vector<std::pair<std::string, JsonField>> JsonField::members() const {
  if (!value_->is_object()) refuse_value("an object");
  std::vector<std::pair<std::string, JsonField>> fields;
  for (const auto& item : value_->items()) fields.emplace_back(item.key(), member(item.key(), item.value()));
  return fields;
}

void JsonField::allow_only(const std::vector<std::string_view>& keys) const {
  for (const auto& [key, field] : members()) {
    if (std::find(keys.begin(), keys.end(), key) != keys.end()) continue;
    refuse(text("unknown key {}; the keys here are {}", shown(key), fmt::join(keys, ", ")));
  }
}

std::optional<JsonField> JsonField::find(std::string_view key) const {
  if (!value_->is_object()) refuse_value("an object");
  const auto found = value_->find(key);
  if (found == value_->end() || found->is_null()) return std::nullopt;
  return member(key, *found);
}

JsonField JsonField::operator[](std::string_view key) const {
  std::optional<JsonField> field = find(key);
  if (!field) refuse(text("\"{}\" is {}", key, value_->contains(key) ? "null; give it a value" : "missing"));
  return std::move(*field);
}

std::string JsonField::location() const {
  return path_.empty() ? document_->file : text("{}: {}", document_->file, path_);
}

void JsonField::refuse(std::string_view cause) const { fail<InvalidArgument>("{}: {}", location(), cause); }

void JsonField::refuse_value(std::string_view wanted) const {
  fail<InvalidArgument>("{} is {}; it must be {}", location(), shown(*value_), wanted);
}

}  // namespace stile
