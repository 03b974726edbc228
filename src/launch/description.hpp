// What a launch file says, before any file that it names is opened.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "launch/npy.hpp"
#include "stile/detail/im2col.hpp"
#include "stile/module.hpp"
#include "stile/tensor_map.hpp"

namespace stile::launch {

struct BufferDescription {
  std::string name;
  std::string location;  // of its field, for messages
  std::string file;      // with none, it starts as zeros of `type`
  ArrayType type;
  bool secret = false;
  bool workspace = false;
};

struct ArgumentDescription {
  struct Scalar {
    std::uint64_t bits = 0;
    unsigned bytes = 0;
  };
  struct Pointer {
    std::size_t buffer = 0;  // indexes Description::buffers
    std::uint64_t offset_bytes = 0;
  };
  struct Map {
    Pointer base;
    TensorMapSpec spec;
    std::optional<detail::PixelBox> im2col;
  };
  using Struct = std::vector<ArgumentDescription>;

  std::variant<Scalar, Pointer, Map, Struct> value;
  std::string location;
  bool secret = false;
};

struct Description {
  std::string module;  // like the buffers' files, resolved against the launch file's folder
  std::string kernel;
  LaunchConfig config;
  std::vector<BufferDescription> buffers;
  std::vector<ArgumentDescription> arguments;
};

// Throws InvalidArgument, as "PATH: FIELD ...".
Description parse_description(std::string_view contents, const std::string& path);

// With `change` made to the bits of each secret scalar, and with the buffers that secret arguments point into marked.
Description with_secrets_changed(Description description, std::uint64_t (*change)(std::uint64_t));

}  // namespace stile::launch
