// From a launch file's arguments to the bytes of a kernel's parameters.
#include <algorithm>

#include "launch/loaded.hpp"

namespace stile::launch {
namespace {

// Lays arguments out as C++ does.
class Packer {
 public:
  struct Packed {
    std::string bytes;
    std::size_t alignment = 1;
  };

  Packer(const std::vector<Buffer>& buffers, Device device) : buffers_(buffers), device_(device) {}

  Packed pack(const ArgumentDescription& argument) const {
    if (const auto* members = std::get_if<ArgumentDescription::Struct>(&argument.value)) return pack_struct(*members);
    return at_field(argument.location, [&]() -> Packed {
      if (const auto* scalar = std::get_if<ArgumentDescription::Scalar>(&argument.value)) {
        return {bytes_of(scalar->bits).bytes.substr(0, scalar->bytes), scalar->bytes};
      }
      if (const auto* pointer = std::get_if<ArgumentDescription::Pointer>(&argument.value)) {
        return bytes_of(address_of(*pointer));
      }
      auto [base, spec, im2col] = std::get<ArgumentDescription::Map>(argument.value);
      spec.data = reinterpret_cast<const void*>(address_of(base));
      return bytes_of(im2col ? detail::make_im2col_map(device_, spec, *im2col) : make_tensor_map(device_, spec));
    });
  }

 private:
  template <class T>
  static Packed bytes_of(const T& value) {
    return {std::string(reinterpret_cast<const char*>(&value), sizeof value), alignof(T)};
  }

  std::uint64_t address_of(const ArgumentDescription::Pointer& pointer) const {
    const Buffer& buffer = buffers_[pointer.buffer];
    if (pointer.offset_bytes > buffer.bytes()) {
      fail<InvalidArgument>("offset_bytes is {}; it must be within the buffer's {}", pointer.offset_bytes,
                            buffer.bytes());
    }
    return reinterpret_cast<std::uintptr_t>(buffer.data()) + pointer.offset_bytes;
  }

  Packed pack_struct(const ArgumentDescription::Struct& members) const {
    Packed whole;
    const auto pad_to = [&](std::size_t alignment) { whole.bytes.append(-whole.bytes.size() % alignment, '\0'); };
    for (const ArgumentDescription& member : members) {
      const Packed part = pack(member);
      pad_to(part.alignment);
      whole.bytes += part.bytes;
      whole.alignment = std::max(whole.alignment, part.alignment);
    }
    pad_to(whole.alignment);
    return whole;
  }

  const std::vector<Buffer>& buffers_;
  Device device_;
};

}  // namespace

std::vector<std::string> pack_arguments(const std::vector<ArgumentDescription>& arguments,
                                        const std::vector<Buffer>& buffers, Device device) {
  std::vector<std::string> packed;
  packed.reserve(arguments.size());
  for (const ArgumentDescription& argument : arguments) packed.push_back(Packer(buffers, device).pack(argument).bytes);
  return packed;
}

}  // namespace stile::launch
