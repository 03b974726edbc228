// Python's values as the arguments of a tile kernel.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "arrays.hpp"
#include "stile/tile/kernel.hpp"

namespace stile::python {

// What the annotation of a Python parameter says.
struct TileParameter {
  std::string name;
  bool is_constexpr = false;
  bool is_array = false;
  std::optional<DType> dtype = {};
  bool is_specialized = true;
};

// How arguments that are the integer 1 reach the kernel.
enum class Ones { passed, constant };
bool is_one(nb::handle value);

// Sorts values into those passed at run time and those that the kernel is compiled for.
class TileArguments {
 public:
  // `count` is about how many will be passed. With `describes`, `add` returns what stile.tile's front end is told of
  // each value.
  TileArguments(ArrayCall& call, std::string_view kernel, std::size_t count, Ones ones, bool describes = false);

  nb::object add(const TileParameter& parameter, nb::handle value);
  // Those that are not given are left out, so each is told apart by its number.
  void add_option(std::size_t number, const TileParameter& option, nb::handle value) {
    note('=', number);
    add(option, value);
  }

  std::span<const tile::Argument> passed() const { return passed_; }
  // Equal for calls that one traced function serves.
  nb::object key() const;
  // Refuses a read-only array that the kernel writes to.
  void check_writable(const tile::Kernel& kernel) const;

 private:
  nb::object add_constant(const TileParameter& parameter, nb::handle value);
  nb::object add_number(const TileParameter& parameter, nb::handle value);
  nb::object add_array(const TileParameter& parameter, nb::handle value);
  nb::object add_address(nb::handle value);
  nb::object add_descriptor(const TileParameter& parameter, nb::handle value);
  nb::object add_each(const TileParameter& parameter, nb::handle values);
  const TensorView& pass_array(const TileParameter& parameter, nb::handle array);
  template <class... Ts>
  nb::object describe(const char* kind, const Ts&... details) const;
  template <class T>
  void note(char kind, const T& value) {
    (key_ += kind).append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  [[noreturn]] void refuse(const TileParameter& parameter, nb::handle value, std::string_view remedy) const;

  ArrayCall& call_;
  std::string_view kernel_;
  Ones ones_;
  bool describes_;
  std::vector<tile::Argument> passed_;
  std::vector<std::pair<std::size_t, nb::handle>> read_only_;
  std::string key_;
  std::vector<nb::object> key_objects_;
};

}  // namespace stile::python
