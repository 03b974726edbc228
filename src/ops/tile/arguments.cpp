#include "ops/tile/arguments.hpp"

#include <utility>

#include "stile/error.hpp"
#include "support/text.hpp"
#include "tile/ir/kinds.hpp"
#include "tile/ir/real_bits.hpp"

namespace stile::ops {
namespace {

using tile::Fact;

// Below 2^31, since the emitter moves constants of up to 2^24 out of 32-bit offsets.
constexpr std::int64_t narrow_elements = (std::int64_t{1} << 31) - (1 << 24);

struct Packer {
  const tile::Function& function;
  const tile::Value& parameter;
  bool& wide;
  ByteRange& reach;  // of a pointer

  [[noreturn]] void refuse(const std::string& given) const {
    fail<InvalidArgument>("{}: {} is {}, but the kernel takes {}", function.name(), parameter.name, given,
                          to_string(parameter.type));
  }

  std::uint64_t operator()(const TensorView& view) const {
    if (!parameter.type.is_pointer() || view.dtype != parameter.type.element) {
      refuse(text("a tensor of {}", name_of(view.dtype)));
    }
    if (view.elements() != 0) {
      reach = byte_range(view);
      wide |= reach.end - reach.begin >= narrow_elements * size_of(view.dtype);
    }
    return reinterpret_cast<std::uintptr_t>(view.data);
  }

  std::uint64_t operator()(double value) const {
    if (!parameter.type.is_real()) refuse(text("{}", value));
    return tile::real_bits(value, parameter.type.element);
  }

  template <class Integer>
  std::uint64_t operator()(Integer value) const {
    const tile::Type& type = parameter.type;
    if (type.is_real()) return (*this)(static_cast<double>(value));
    // Nothing says how far the array behind a bare address reaches.
    if (type.is_pointer() && value != 0) {
      wide = true;
      reach = {0, 1};
    }
    if (std::cmp_less(value, least_of(type)) ||
        std::cmp_greater(value, static_cast<std::uint64_t>(greatest_of(type)))) {
      refuse(std::to_string(value));
    }
    return static_cast<std::uint64_t>(value);
  }
};

Fact fact_of(const tile::Type& type, std::uint64_t bits) {
  if (!type.is_pointer() && (!type.is_integer() || static_cast<std::int64_t>(bits) < 0)) return Fact::none;
  return bits % 16 == 0 ? Fact::multiple_of_16 : bits == 1 && type.is_integer() ? Fact::one : Fact::none;
}

}  // namespace

void check_argument_count(const tile::Function& function, std::size_t given) {
  const tile::Values& parameters = function.body().arguments;
  if (given == parameters.size()) return;
  std::string names;
  for (const tile::Value* parameter : parameters) names += (names.empty() ? "" : ", ") + parameter->name;
  fail<InvalidArgument>("{}: got {} arguments; the kernel takes ({})", function.name(), given, names);
}

bool TileArguments::Array::overlaps(const Array& other) const {
  return address + reach.begin < other.address + other.reach.end &&
         other.address + other.reach.begin < address + reach.end &&
         (address == other.address || !view || !other.view || may_overlap(*view, *other.view));
}

void TileArguments::pack(const tile::Function& function, const std::vector<bool>& written,
                         std::span<const tile::Argument> arguments) {
  check_argument_count(function, arguments.size());
  const tile::Values& parameters = function.body().arguments;
  bits.resize(arguments.size());
  specialization.facts.resize(arguments.size());
  specialization.wide = false;
  specialization.tensor_maps = true;
  specialization.overlaps.clear();
  arrays_.clear();
  for (int i = 0; i < std::ssize(arguments); ++i) {
    ByteRange reach{0, 0};
    bits[i] = std::visit(Packer{function, *parameters[i], specialization.wide, reach}, arguments[i]);
    specialization.facts[i] = fact_of(parameters[i]->type, bits[i]);
    if (reach.begin == reach.end) continue;
    const Array array{i, bits[i], reach, std::get_if<TensorView>(&arguments[i])};
    for (const Array& earlier : arrays_) {
      if (!earlier.overlaps(array) || !(written[i] || written[earlier.parameter])) continue;
      specialization.overlaps.push_back({earlier.parameter, i, earlier.address == array.address});
    }
    arrays_.push_back(array);
  }
}

tile::Specialization general_specialization(const tile::Function& function, const std::vector<bool>& written) {
  const tile::Values& parameters = function.body().arguments;
  tile::Specialization general{.facts = std::vector<Fact>(parameters.size()), .wide = true, .tensor_maps = false};
  for (int second = 0; second < std::ssize(parameters); ++second) {
    for (int first = 0; first < second; ++first) {
      const bool are_arrays = parameters[first]->type.is_pointer() && parameters[second]->type.is_pointer();
      if (are_arrays && (written[first] || written[second])) general.overlaps.push_back({first, second});
    }
  }
  return general;
}

}  // namespace stile::ops
