// <stile/tile/language.hpp>, for the package stile.tile, which gives it Triton's names and signatures.
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "tile_caster.hpp"

namespace stile::python {
namespace {

namespace tl = tile::language;
using tile::Shape;
using tl::Axis;
using tl::MaybeTile;
using tl::Tile;
using tl::Tiles;
using Name = std::string_view;
using X = const Tile&;

// Ops that are recorded but not yet placed.
struct RecordedBlock {
  tile::Block block;
};

// As "float32" or "*int8".
tile::Type type_named(Name name) {
  return name.starts_with('*') ? tl::pointer_to(parse_dtype(name.substr(1))) : tile::Type{parse_dtype(name)};
}

std::optional<DType> dtype_named(std::optional<Name> name) {
  return name ? std::optional(parse_dtype(*name)) : std::nullopt;
}

Tiles as_tiles(const tl::Quad& quad) { return {quad.begin(), quad.end()}; }

using Unary = Tile (*)(X);
using Binary = Tile (*)(X, X);

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor> tensor(module, "tensor", "A tile or a scalar, inside a kernel.");
  const std::pair<std::string, Binary> arithmetic[] = {
      {"add", tl::operator+ },
       {"sub", tl::operator- },
        {"mul", tl::operator* },
         {"truediv", tl::operator/ }, {"floordiv", tl::quotient},
          {"mod", tl::operator% },
           {"and", tl::operator& },
            {"or", tl::operator| }, {"xor", tl::operator^ }, {"lshift", tl::operator<< }, {"rshift", tl::operator>> } };
  const std::pair<std::string, Binary> comparisons[] = {
      {"eq", tl::operator== },
       {"ne", tl::operator!= },
        {"lt", tl::operator<}, {"le", tl::operator<= }, {"gt", tl::operator> }, {"ge", tl::operator>= } };
  const auto define = [&](const std::string& name, Binary function, bool reflected) {
    const auto method = [=](X self, X other) { return reflected ? function(other, self) : function(self, other); };
    tensor.def(("__" + name + "__").c_str(), method, nb::is_operator());
  };
  for (const auto& [name, function] : arithmetic) {
    define(name, function, false);
    define("r" + name, function, true);
  }
  for (const auto& [name, function] : comparisons) define(name, function, false);
  tensor.def("__neg__", static_cast<Unary>(tl::operator-))
      .def("__pos__", tl::strong)
      .def("__invert__", tl::operator~)
      .def_prop_ro("shape", [](const Tensor& self) { return nb::tuple(nb::cast(self.tile.shape())); })
      .def_prop_ro("_element", [](const Tensor& self) { return to_string(self.tile.type().with_shape({})); })
      .def_prop_ro("_literal",
                   [](const Tensor& self) {
                     const Tile::Literal* literal = self.tile.literal();
                     return literal ? std::optional(*literal) : std::nullopt;
                   })
      .def("__repr__", [](const Tensor& self) { return to_string(self.tile.type()); });
}

void bind_kernels(nb::module_& module) {
  nb::class_<RecordedBlock>(module, "Recording");  // NOLINT(bugprone-unused-raii)
  module.def("trace", tl::trace)
      .def(
          "locate",
          [](std::string file, int line, std::string function, const std::optional<nb::capsule>& caller) {
            const auto* from = static_cast<const tile::Location*>(caller ? caller->data() : nullptr);
            return nb::capsule(tl::locate(tile::Location{std::move(file), line, std::move(function), from}));
          },
          "file"_a, "line"_a, "function"_a, "caller"_a.none())
      .def("refuse", [](Name cause) { fail_at(tl::builder().location, cause); })
      .def("parameter", [](std::string name, Name type) { return tl::parameter(std::move(name), type_named(type)); })
      .def("program_id", tl::program_id)
      .def("program_count", tl::program_count)
      .def("for_loop",
           [](X start, X end, X step, const Tiles& initial, const std::function<Tiles(X, const Tiles&)>& body,
              std::optional<int> stages, std::optional<int> unroll, bool flatten) {
             return tl::for_loop(start, end, step, initial, body, {stages, unroll, flatten});
           })
      .def("while_loop", tl::while_loop)
      .def("record", [](const std::function<void()>& body) { return RecordedBlock{tl::record(body)}; })
      .def("append", [](const RecordedBlock& recording) { tl::append(recording.block); })
      .def("branch", [](X condition, const RecordedBlock& first, const Tiles& left, const RecordedBlock& second,
                        const Tiles& right) { return tl::branch(condition, first.block, left, second.block, right); })
      .def("exit_program", tl::exit_program)
      .def("hint", tl::hint)
      .def("assembly",
           [](std::string code, std::string constraints, const Tiles& arguments, const std::vector<Name>& results,
              int pack, bool pure) {
             std::vector<DType> dtypes;
             dtypes.reserve(results.size());
             for (const Name name : results) dtypes.push_back(parse_dtype(name));
             return tl::assembly(std::move(code), std::move(constraints), arguments, dtypes, pack, pure);
           })
      .def("declassify", tl::declassify)
      .def("device_print", tl::print)
      .def("require", tl::require);
}

void bind_shapes(nb::module_& module) {
  module.def("strong", tl::strong)
      .def("cast", [](X x, Name type, bool toward_zero) { return tl::cast(x, type_named(type), toward_zero); })
      .def("bitcast", [](X x, Name type) { return tl::bitcast(x, type_named(type)); })
      .def("arange", tl::arange)
      .def("full", [](const Shape& shape, X value, Name type) { return tl::full(shape, value, type_named(type)); })
      .def("broadcast_to", tl::broadcast_to)
      .def("broadcast", tl::broadcast)
      .def("expand_dims", tl::expand_dims)
      .def("reshape", tl::reshape)
      .def("permute", tl::permute)
      .def("trans", tl::trans)
      .def("join", tl::join)
      .def("split", tl::split)
      .def("interleave", tl::interleave)
      .def("cat", tl::cat)
      .def("flip", tl::flip)
      .def("gather", tl::gather);
}

void bind_arithmetic(nb::module_& module) {
  module.def("divide", tl::divide)
      .def("fma", tl::fma)
      .def("absolute", tl::abs)
      .def("minimum", tl::minimum)
      .def("maximum", tl::maximum)
      .def("where", tl::where)
      .def("math", tl::math)
      .def("math_functions", tl::math_functions)
      .def("sigmoid", tl::sigmoid)
      .def("softmax", tl::softmax)
      .def("dot",
           [](X a, X b, const MaybeTile& accumulator, std::string precision, Name result) {
             return tl::dot(a, b, accumulator, {std::move(precision), parse_dtype(result)});
           })
      .def("unpack_scaled",
           [](X x, const MaybeTile& scales, Name format, int k_axis, int packed_axis, Name result) {
             return tl::unpack_scaled(x, scales, format, k_axis, packed_axis, parse_dtype(result));
           })
      .def("philox_rounds",
           [](X a, X b, X c, X d, X low, X high, int rounds) {
             return as_tiles(tl::philox({a, b, c, d}, low, high, rounds));
           })
      .def("philox",
           [](X seed, X a, X b, X c, X d, int rounds) {
             return as_tiles(tl::philox(seed, {a, b, c, d}, rounds));
           })
      .def("random_bits",
           [](X seed, X offsets, int rounds) { return as_tiles(tl::random_bits(seed, offsets, rounds)); })
      .def("bits_to_uniform", tl::bits_to_uniform)
      .def("uniform_to_normal", tl::uniform_to_normal);
}

void bind_reductions(nb::module_& module) {
  module.def("reduce", tl::reduce)
      .def("scan", tl::scan)
      .def("map_elementwise", tl::map_elementwise)
      .def("total",
           [](X x, Axis axis, bool keep, std::optional<Name> dtype) { return sum(x, axis, keep, dtype_named(dtype)); })
      .def("largest", tl::max)
      .def("smallest", tl::min)
      .def("max_with_index", tl::max_with_index)
      .def("min_with_index", tl::min_with_index)
      .def("xor_sum", tl::xor_sum)
      .def("or_sum", tl::or_sum)
      .def("cumsum", [](X x, int axis, bool reverse,
                        std::optional<Name> dtype) { return tl::cumsum(x, axis, reverse, dtype_named(dtype)); })
      .def("cumprod", tl::cumprod)
      .def("histogram", tl::histogram)
      .def("sort", tl::sort)
      .def("top_k", tl::top_k);
}

void bind_memory(nb::module_& module) {
  using Text = const std::string&;
  using Axes = std::optional<std::vector<int>>;
  nb::class_<tl::Box>(module, "Box").def(nb::init<Tile, Tiles, Tiles, Tiles, Shape, Axes>());
  module
      .def("load",
           [](X pointers, const MaybeTile& mask, const MaybeTile& other, Text cache, Text eviction, bool is_volatile) {
             return tl::load(pointers, mask, other, {cache, eviction, is_volatile});
           })
      .def("store",
           [](X pointers, X values, const MaybeTile& mask, Text cache, Text eviction) {
             tl::store(pointers, values, mask, {cache, eviction});
           })
      .def("atomic",
           [](Name operation, X pointers, X values, const MaybeTile& mask, Text order, Text scope) {
             return tl::atomic(operation, pointers, values, mask, {order, scope});
           })
      .def("compare_and_swap",
           [](X pointers, X expected, X values, Text order, Text scope) {
             return tl::compare_and_swap(pointers, expected, values, {order, scope});
           })
      .def("synchronize", tl::synchronize)
      .def("load_box", [](const tl::Box& box, X other) { return tl::load(box, other); })
      .def("store_box", [](const tl::Box& box, X values, Name operation) { tl::store(box, values, operation); })
      .def("tile_at", tl::tile_at);
}

}  // namespace

void bind_tile_builder(nb::module_& parent) {
  nb::module_ module = parent.def_submodule("tile_language");
  bind_tensor(module);
  bind_kernels(module);
  bind_shapes(module);
  bind_arithmetic(module);
  bind_reductions(module);
  bind_memory(module);
}

}  // namespace stile::python
