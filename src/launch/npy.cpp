#include "launch/npy.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

#include "stile/error.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace stile::launch {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::size_t numpy_max_rank = 64, header_alignment = 64;

struct Header {
  ArrayType type;
  bool big_endian = false;
  bool fortran_order = false;
};

// The header is a Python dictionary with the keys 'descr', 'fortran_order' and 'shape'.
class HeaderReader {
 public:
  HeaderReader(std::string_view header, std::string_view name) : rest_(header), name_(name) {}

  Header read() {
    Header header;
    std::vector<std::string_view> missing{"descr", "fortran_order", "shape"};
    expect("{");
    while (!accept("}")) {
      const std::string_view key = quoted();
      if (std::erase(missing, key) == 0) fail<InvalidArgument>("{}: its header has an unknown or repeated key", name_);
      expect(":");
      if (key == "descr") read_descr(header);
      if (key == "fortran_order") header.fortran_order = boolean();
      if (key == "shape") header.type.shape = shape();
      if (!accept(",") && !rest_.starts_with('}')) refuse("a comma");
    }
    if (!missing.empty()) fail<InvalidArgument>("{}: its header has no '{}'", name_, missing.front());
    skip_space();
    if (!rest_.empty()) refuse("nothing more");
    return header;
  }

 private:
  // It quotes nothing, since a header of the wrong length runs on into the data.
  [[noreturn]] void refuse(std::string_view wanted) const {
    fail<InvalidArgument>("{}: its header is damaged: expected {}; save the array again with numpy.save", name_,
                          wanted);
  }

  void skip_space() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool accept(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) refuse(text("'{}'", token));
  }

  std::string_view quoted() {
    const char quote = accept("'") ? '\'' : accept("\"") ? '"' : '\0';
    const std::size_t end = rest_.find(quote);
    if (quote == '\0' || end == std::string_view::npos) refuse("a string");
    const std::string_view value = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return value;
  }

  bool boolean() {
    if (accept("True")) return true;
    if (!accept("False")) refuse("True or False");
    return false;
  }

  std::vector<std::uint64_t> shape() {
    std::vector<std::uint64_t> extents;
    expect("(");
    while (!accept(")")) {
      if (extents.size() == numpy_max_rank) refuse("at most 64 dimensions");
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extents.emplace_back());
      if (error != std::errc{}) refuse("an extent");
      rest_.remove_prefix(end - rest_.data());
      accept("L");  // Python 2 wrote long integers so
      if (!accept(",") && !rest_.starts_with(')')) refuse("a comma");
    }
    return extents;
  }

  void read_descr(Header& header) {
    if (accept("[")) {
      fail<InvalidArgument>("{}: its elements are structures; save array.view(numpy.uint8) instead", name_);
    }
    const std::string_view descr = quoted();
    std::string_view rest = descr;
    header.big_endian = rest.starts_with('>');
    if (rest.find_first_of("<>|=") == 0) rest.remove_prefix(1);
    ArrayType& type = header.type;
    const char* const end = rest.data() + rest.size();
    if (rest.size() < 2 || rest.find_first_of("biufcV") != 0 ||
        std::from_chars(rest.data() + 1, end, type.element_bytes).ptr != end ||
        !std::has_single_bit(type.element_bytes) || type.element_bytes > 16) {
      fail<InvalidArgument>("{}: its elements are of type {:?}; they must be numbers or booleans", name_, descr);
    }
    // NumPy cannot load the '<f1' that it writes for ml_dtypes' float8_e5m2.
    type.kind = rest.starts_with("f1") && type.element_bytes == 1 ? 'u' : rest.front();
  }

  std::string_view rest_, name_;
};

// Returns the header, and leaves `contents` at the data.
std::string_view take_header(std::string_view& contents, std::string_view name) {
  const auto take = [&](std::size_t bytes) {
    if (contents.size() < bytes)
      fail<InvalidArgument>("{}: it is cut short inside its header; save or copy it again", name);
    const std::string_view taken = contents.substr(0, bytes);
    contents.remove_prefix(bytes);
    return taken;
  };
  if (contents.starts_with("PK")) {
    fail<InvalidArgument>("{}: it is a zip archive, as numpy.savez and torch.save write; use numpy.save", name);
  }
  if (!contents.starts_with(magic)) fail<InvalidArgument>("{}: it is not a .npy file; write it with numpy.save", name);
  take(magic.size());
  const std::string_view version = take(2);
  const unsigned major = static_cast<unsigned char>(version[0]), minor = static_cast<unsigned char>(version[1]);
  if (major < 1 || major > 3 || minor != 0) {
    fail<InvalidArgument>("{}: its format version is {}.{}; it must be 1.0, 2.0 or 3.0", name, major, minor);
  }
  const std::string_view length_bytes = take(major == 1 ? 2 : 4);
  std::uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  return take(length);
}

void swap_bytes(Array& array) {
  if (array.type.kind == 'V') return;
  const std::size_t part = std::max(array.type.element_bytes / (array.type.kind == 'c' ? 2 : 1), 1U);
  for (auto at = array.data.begin(); at != array.data.end(); at += part) std::reverse(at, at + part);
}

std::string in_c_order(const Array& fortran) {
  const std::size_t element = fortran.type.element_bytes;
  struct Axis {
    std::uint64_t extent, stride, index = 0;
  };
  std::vector<Axis> axes;
  std::uint64_t stride = element;
  for (const std::uint64_t extent : fortran.type.shape) {
    if (extent != 1) axes.insert(axes.begin(), {extent, stride});
    stride *= extent;
  }

  std::string result(fortran.data.size(), '\0');
  for (std::size_t to = 0, from = 0; to < result.size(); to += element) {
    std::memcpy(&result[to], &fortran.data[from], element);
    for (Axis& axis : axes) {
      from += axis.stride;
      if (++axis.index < axis.extent) break;
      from -= axis.stride * axis.extent;
      axis.index = 0;
    }
  }
  return result;
}

}  // namespace

ArrayType ArrayType::of(DType dtype, std::vector<std::uint64_t> shape) {
  const bool is_float = dtype == DType::float16 || dtype == DType::float32 || dtype == DType::float64;
  const char kind = dtype == DType::boolean ? 'b' : dtype <= DType::int64 ? 'i' : is_float ? 'f' : 'u';
  return {kind, static_cast<unsigned>(size_of(dtype)), std::move(shape)};
}

std::optional<std::uint64_t> ArrayType::bytes() const {
  std::uint64_t total = element_bytes;
  for (const std::uint64_t extent : shape) {
    if (__builtin_mul_overflow(total, extent, &total)) return std::nullopt;
  }
  return total;
}

Array parse_npy(std::string contents, std::string_view name) {
  std::string_view data = contents;
  const Header header = HeaderReader(take_header(data, name), name).read();
  const std::optional<std::uint64_t> bytes = header.type.bytes();
  if (bytes != data.size()) {
    fail<InvalidArgument>("{}: it holds {} bytes of data, but its shape [{}] of {}-byte elements needs {}; {}", name,
                          data.size(), fmt::join(header.type.shape, ", "), header.type.element_bytes,
                          bytes ? text("{}", *bytes) : "more than 2^64",
                          bytes && *bytes < data.size() ? "save one array to a file" : "it is cut short");
  }
  contents.erase(0, contents.size() - data.size());
  Array array{header.type, std::move(contents)};
  if (header.big_endian) swap_bytes(array);
  if (header.fortran_order) array.data = in_c_order(array);
  return array;
}

Array read_npy(const std::string& path) { return parse_npy(read_file(path), path); }

std::string npy_header(const ArrayType& type) {
  constexpr std::size_t preamble_bytes = magic.size() + 4;
  std::string header = text("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                            type.element_bytes == 1 || type.kind == 'V' ? '|' : '<', type.kind, type.element_bytes,
                            fmt::join(type.shape, ", "), type.shape.size() == 1 ? "," : "");
  header.append(header_alignment - 1 - (preamble_bytes + header.size()) % header_alignment, ' ');
  header += '\n';
  const std::string version_and_length{1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  return std::string(magic) + version_and_length + header;
}

}  // namespace stile::launch
