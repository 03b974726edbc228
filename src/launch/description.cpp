#include "launch/description.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "stile/error.hpp"
#include "support/json_field.hpp"
#include "support/text.hpp"
#include "support/text_file.hpp"

namespace stile::launch {
namespace {

constexpr int format_version = 1;
constexpr std::uint64_t max_buffer_bytes = std::uint64_t{1} << 40;
constexpr std::size_t max_name_bytes = 200, max_rank = 32;

bool flag(const JsonField& object, std::string_view key) {
  const std::optional<JsonField> field = object.find(key);
  return field && field->boolean();
}

std::uint64_t count_or_zero(const JsonField& object, std::string_view key, std::uint64_t most) {
  const std::optional<JsonField> field = object.find(key);
  return field ? field->integer(0, most) : 0;
}

// A list of `least` to `most` counts. A lone count stands for a list of one.
template <class T>
std::vector<T> counts(const JsonField& field, std::size_t least, std::size_t most) {
  const std::vector<JsonField> elements = field.is_list() ? field.elements() : std::vector{field};
  if (elements.size() < least || elements.size() > most) {
    field.refuse_value(least == most ? text("a list of length {}", least)
                                     : text("a list of {} to {} numbers", least, most));
  }
  std::vector<T> values;
  values.reserve(elements.size());
  for (const JsonField& element : elements)
    values.push_back(element.integer(std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
  return values;
}

template <class T, std::size_t size>
void fill_counts(std::array<T, size>& to, const JsonField& field, std::size_t count) {
  const std::vector<T> values = counts<T>(field, count, count);
  std::copy(values.begin(), values.end(), to.begin());
}

Dim3 extents(const JsonField& field) {
  std::vector<unsigned> values = counts<unsigned>(field, 1, 3);
  values.resize(3, 1);
  return {values[0], values[1], values[2]};
}

detail::PixelBox pixel_box_of(const JsonField& field, std::size_t axes) {
  field.allow_only({"lower", "upper"});
  detail::PixelBox pixels;
  fill_counts(pixels.lower, field["lower"], axes);
  fill_counts(pixels.upper, field["upper"], axes);
  return pixels;
}

DType dtype_of(const JsonField& field) {
  const std::string& name = field.string();
  try {
    return parse_dtype(name);
  } catch (const InvalidArgument& error) {
    field.refuse(error.what());
  }
}

// A name becomes a file in the output folder.
bool is_file_name(std::string_view name) {
  const auto is_unsafe = [](unsigned char letter) { return letter < ' ' || letter == '/' || letter == '\\'; };
  return !name.empty() && name.size() <= max_name_bytes && !name.starts_with('.') &&
         std::none_of(name.begin(), name.end(), is_unsafe);
}

double real_number(const JsonField& field) {
  if (!field.is_string()) return field.number();
  const std::string& word = field.string();
  if (word == "nan") return std::numeric_limits<double>::quiet_NaN();
  if (word != "inf" && word != "-inf") field.refuse_value(R"(a number, "inf", "-inf" or "nan")");
  return word == "inf" ? HUGE_VAL : -HUGE_VAL;
}

// `kind` is such as "i32" or "f64".
ArgumentDescription::Scalar scalar_of(std::string_view kind, const JsonField& field) {
  const unsigned bits = std::stoi(std::string(kind.substr(1)));
  if (kind == "f64") return {std::bit_cast<std::uint64_t>(real_number(field)), 8};
  if (kind == "f32") {
    const double value = real_number(field);
    if (std::isfinite(value) && std::abs(value) >= 0x1.ffffffp127) field.refuse_value("within the range of float32");
    return {std::bit_cast<std::uint32_t>(static_cast<float>(value)), 4};
  }
  // PTX parameters have no sign, so a signed kind takes the unsigned range too.
  const std::uint64_t most = ~std::uint64_t{0} >> (64 - bits);
  return {field.integer(kind.front() == 'i' ? static_cast<std::int64_t>(~(most / 2)) : 0, most), bits / 8};
}

class Reader {
 public:
  explicit Reader(const std::string& path) : folder_(path.substr(0, path.rfind('/') + 1)) {}

  Description read(const JsonField& root) {
    if (const auto version = root.find("version")) version->require_version(format_version);
    root.allow_only({"version", "module", "kernel", "grid", "block", "cluster", "shared_bytes", "buffers", "args"});
    description_.module = path_of(root["module"]);
    description_.kernel = root["kernel"].string();
    LaunchConfig& config = description_.config;
    config.grid = extents(root["grid"]);
    config.block = extents(root["block"]);
    if (const auto cluster = root.find("cluster")) config.cluster = extents(*cluster);
    config.shared_bytes = static_cast<int>(count_or_zero(root, "shared_bytes", std::numeric_limits<int>::max()));
    if (const auto buffers = root.find("buffers")) {
      for (const auto& [name, field] : buffers->members()) {
        if (!is_file_name(name)) {
          buffers->refuse(
              text("{:?} cannot name a buffer, which is saved as NAME.npy; use 1 to {} characters, with no "
                   "slash and no leading dot",
                   name, max_name_bytes));
        }
        description_.buffers.push_back(buffer_of(name, field));
      }
    }
    if (const auto arguments = root.find("args")) description_.arguments = arguments_of(*arguments);
    return std::move(description_);
  }

 private:
  std::string path_of(const JsonField& field) const {
    const std::string& path = field.string();
    return path.starts_with('/') ? path : folder_ + path;
  }

  BufferDescription buffer_of(const std::string& name, const JsonField& field) const {
    field.allow_only({"file", "dtype", "shape", "secret", "workspace"});
    BufferDescription buffer{name, field.location(), {}, {}, flag(field, "secret"), flag(field, "workspace")};
    const std::optional<JsonField> file = field.find("file");
    if (file.has_value() == (field.find("dtype") || field.find("shape"))) {
      field.refuse(R"(give either "file", or "dtype" and "shape" to start with zeros)");
    }
    if (file) {
      buffer.file = path_of(*file);
      return buffer;
    }
    buffer.type = ArrayType::of(dtype_of(field["dtype"]), counts<std::uint64_t>(field["shape"], 0, max_rank));
    if (buffer.type.bytes().value_or(max_buffer_bytes) >= max_buffer_bytes) {
      field["shape"].refuse_value("that of an array of less than 1 TiB");
    }
    return buffer;
  }

  std::vector<ArgumentDescription> arguments_of(const JsonField& list) const {
    std::vector<ArgumentDescription> arguments;
    for (const JsonField& field : list.elements()) arguments.push_back(argument_of(field));
    return arguments;
  }

  ArgumentDescription argument_of(const JsonField& field) const {
    const std::vector<std::string_view> kinds{"buffer", "tensor_map", "struct", "i8",  "i16", "i32", "i64",
                                              "u8",     "u16",        "u32",    "u64", "f32", "f64"};
    std::vector<std::string_view> keys = kinds, given;
    keys.emplace_back("secret");
    if (field.find("buffer")) keys.emplace_back("offset_bytes");
    field.allow_only(keys);
    std::copy_if(kinds.begin(), kinds.end(), std::back_inserter(given), [&](auto kind) { return field.find(kind); });
    if (given.size() != 1) field.refuse_value(text("an object with exactly one of {}", fmt::join(kinds, ", ")));

    const std::string_view kind = given.front();
    ArgumentDescription argument{ArgumentDescription::Scalar{}, field.location(), flag(field, "secret")};
    if (kind == "buffer") {
      argument.value = pointer_of(field);
    } else if (kind == "tensor_map") {
      argument.value = map_of(field[kind]);
    } else if (kind == "struct") {
      argument.value = arguments_of(field[kind]);
    } else {
      argument.value = scalar_of(kind, field[kind]);
    }
    return argument;
  }

  ArgumentDescription::Pointer pointer_of(const JsonField& object) const {
    const JsonField name = object["buffer"];
    std::vector<std::string_view> names;
    names.reserve(description_.buffers.size());
    for (const BufferDescription& buffer : description_.buffers) names.emplace_back(buffer.name);
    const auto found = std::find(names.begin(), names.end(), name.string());
    if (found == names.end())
      name.refuse_value(text("a name under \"buffers\", which has [{}]", fmt::join(names, ", ")));
    return {static_cast<std::size_t>(found - names.begin()), count_or_zero(object, "offset_bytes", max_buffer_bytes)};
  }

  ArgumentDescription::Map map_of(const JsonField& field) const {
    field.allow_only({"buffer", "offset_bytes", "dtype", "dims", "strides_bytes", "box", "element_strides", "swizzle",
                      "l2_promotion", "oob_fill", "im2col"});
    const std::optional<JsonField> im2col = field.find("im2col");
    TensorMapSpec spec{.dtype = dtype_of(field["dtype"])};
    const std::size_t rank = counts<std::uint64_t>(field["dims"], im2col ? 3 : 1, TensorMapSpec::max_rank).size();
    spec.rank = static_cast<int>(rank);
    fill_counts(spec.dims, field["dims"], rank);
    fill_counts(spec.box, field["box"], im2col ? 2 : rank);
    if (rank > 1 || field.find("strides_bytes")) fill_counts(spec.strides_bytes, field["strides_bytes"], rank - 1);
    if (const auto strides = field.find("element_strides")) fill_counts(spec.element_strides, *strides, rank);
    spec.swizzle_bytes = static_cast<int>(count_or_zero(field, "swizzle", std::numeric_limits<int>::max()));
    spec.l2_promotion_bytes = static_cast<int>(count_or_zero(field, "l2_promotion", std::numeric_limits<int>::max()));
    if (const auto fill = field.find("oob_fill")) {
      spec.nan_fill = fill->string() == "nan";
      if (!spec.nan_fill && fill->string() != "zero") fill->refuse_value(R"("zero" or "nan")");
    }
    return {pointer_of(field), spec, im2col ? std::optional(pixel_box_of(*im2col, rank - 2)) : std::nullopt};
  }

  std::string folder_;
  Description description_;
};

void change_secrets(ArgumentDescription& argument, std::vector<BufferDescription>& buffers,
                    std::uint64_t (*change)(std::uint64_t)) {
  if (auto* members = std::get_if<ArgumentDescription::Struct>(&argument.value)) {
    for (ArgumentDescription& member : *members) {
      member.secret = member.secret || argument.secret;
      change_secrets(member, buffers, change);
    }
  }
  if (!argument.secret) return;
  if (auto* scalar = std::get_if<ArgumentDescription::Scalar>(&argument.value)) scalar->bits = change(scalar->bits);
  if (const auto* pointer = std::get_if<ArgumentDescription::Pointer>(&argument.value))
    buffers[pointer->buffer].secret = true;
  if (const auto* map = std::get_if<ArgumentDescription::Map>(&argument.value)) buffers[map->base.buffer].secret = true;
}

}  // namespace

Description with_secrets_changed(Description description, std::uint64_t (*change)(std::uint64_t)) {
  for (ArgumentDescription& argument : description.arguments) change_secrets(argument, description.buffers, change);
  return description;
}

Description parse_description(std::string_view contents, const std::string& path) {
  return Reader(path).read(JsonField::parse(plain_text(contents, path), path));
}

}  // namespace stile::launch
