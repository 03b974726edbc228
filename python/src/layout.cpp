// stile.Layout and stile.layout. Every operation goes through the table in <stile/detail/layout_functions.hpp>.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "bindings.hpp"
#include "stile/detail/layout_functions.hpp"
#include "support/text.hpp"

namespace stile::python {
namespace {

using detail::call_layout_function, detail::layout_functions, detail::LayoutFunction;

// A notebook draws every result, so only what it can show at once.
constexpr std::size_t max_inline_svg_bytes = 2 << 20;

Index to_index(nb::handle object) {
  const nb::object number = nb::steal(PyNumber_Index(object.ptr()));
  if (!number.is_valid()) throw nb::python_error();
  Index value = 0;
  if (!nb::try_cast(number, value) || value == wildcard) {
    fail<InvalidArgument>("integer overflow: an integer does not fit in 64 bits");
  }
  return value;
}

LayoutValue to_value(nb::handle object, int depth = 0);

std::vector<LayoutValue> to_values(nb::handle sequence, int depth = 0) {
  if (nb::len(sequence) > max_leaves) refuse("more than ", max_leaves, " leaves, which is the limit");
  std::vector<LayoutValue> values;
  for (const nb::handle item : sequence) values.push_back(to_value(item, depth));
  return values;
}

// A tuple of integers is a Tuple. One that holds a layout is a by-mode tiler.
LayoutValue sequence_to_value(nb::handle sequence, int depth) {
  if (depth == max_depth) refuse("brackets nest more than ", max_depth, " deep, which is the limit");
  const std::vector<LayoutValue> entries = to_values(sequence, depth + 1);
  Tuple integers;
  for (const LayoutValue& entry : entries) {
    if (!std::holds_alternative<Tuple>(entry)) return call_layout_function("by_mode", entries);
    integers.append(std::get<Tuple>(entry));
  }
  return integers;
}

LayoutValue to_value(nb::handle object, int depth) {
  if (object.is_none()) return Tuple(wildcard);
  if (nb::isinstance<SwizzledLayout>(object)) return nb::cast<SwizzledLayout>(object);
  if (nb::isinstance<Swizzle>(object)) return nb::cast<Swizzle>(object);
  if (nb::isinstance<ThreadValueLayout>(object)) return nb::cast<ThreadValueLayout>(object);
  if (nb::isinstance<MmaLayouts>(object)) return nb::cast<MmaLayouts>(object);
  if (nb::isinstance<MatrixCopyLayouts>(object)) return nb::cast<MatrixCopyLayouts>(object);
  if (nb::isinstance<nb::str>(object)) return evaluate_layout(nb::cast<std::string_view>(object));
  if (nb::isinstance<nb::tuple>(object) || nb::isinstance<nb::list>(object)) return sequence_to_value(object, depth);
  return Tuple(to_index(object));
}

template <class T>
nb::object to_object(const T& value) {
  return nb::cast(value, nb::rv_policy::copy);
}

nb::object to_object(const Layout& layout) { return to_object(SwizzledLayout{{}, layout}); }
nb::object to_object(const Tuple& values);
nb::object to_object(const Tiler& tiler);

nb::object modes_to_tuple(const auto& nested) {
  nb::list modes;
  for (int k = 0; k < nested.rank(); ++k) modes.append(to_object(nested.mode(k)));
  return nb::tuple(modes);
}

nb::object to_object(const Tuple& values) {
  if (values.is_tuple()) return modes_to_tuple(values);
  return values.leaf(0) == wildcard ? nb::none() : nb::cast(values.leaf(0));
}

nb::object to_object(const Tiler& tiler) {
  if (tiler.is_by_mode()) return modes_to_tuple(tiler);
  return tiler.is_integer() ? nb::cast(tiler.layout.size()) : to_object(tiler.layout);
}

nb::object to_object(const LayoutValue& value) {
  return std::visit([](const auto& held) { return to_object(held); }, value);
}

SwizzledLayout to_layout(const LayoutValue& value) {
  if (const auto* swizzled = std::get_if<SwizzledLayout>(&value)) return *swizzled;
  if (const auto* plain = std::get_if<Layout>(&value)) return {{}, *plain};
  if (const auto* tile = std::get_if<ThreadValueLayout>(&value)) return {{}, tile->layout};
  if (const auto* shape = std::get_if<Tuple>(&value)) return {{}, column_major(*shape)};
  fail<InvalidArgument>("{} is neither a layout nor a shape", to_string(value));
}

const char* annotation(LayoutFunction::Type type, bool is_result) {
  using Type = LayoutFunction::Type;
  switch (type) {
    case Type::integer: return "int";
    case Type::tuple: return "int | tuple[typing.Any, ...]";
    case Type::plain_layout:
    case Type::layout: return is_result ? "Layout" : "Layout | ThreadValueLayout | str";
    case Type::swizzle: return "Swizzle";
    case Type::tiler: return "Layout | ThreadValueLayout | str | int | tuple[typing.Any, ...]";
    case Type::thread_value: return is_result ? "ThreadValueLayout" : "ThreadValueLayout | str";
    case Type::mma: return is_result ? "MmaLayouts" : "MmaLayouts | str";
    case Type::matrix_copy: return "MatrixCopyLayouts";
  }
  return "typing.Any";
}

std::string signature(const LayoutFunction& function, bool is_method) {
  std::string parameters;
  for (const auto& [name, type] : function.parameters) {
    parameters += is_method && parameters.empty() ? "self, " : text("{}: {}, ", name, annotation(type, false));
  }
  parameters = function.repeats_last ? "*" + parameters.substr(0, parameters.size() - 2) : parameters + "/";
  return text("def {}({}) -> {}", function.name, parameters, annotation(function.result, true));
}

// Those whose first argument is a layout are its methods too.
void bind_functions(nb::module_& module, nb::class_<SwizzledLayout>& layout) {
  using Type = LayoutFunction::Type;
  for (const LayoutFunction& function : layout_functions()) {
    const char* name = function.name.c_str();
    const auto call = [name](const nb::args& all) { return to_object(call_layout_function(name, to_values(all))); };
    module.def(name, call, nb::sig(signature(function, false).c_str()), function.help.c_str());

    const Type first = function.parameters[0].type;
    const bool builds = function.repeats_last || function.result == Type::thread_value;
    if ((first != Type::layout && first != Type::plain_layout) || builds || function.result == Type::tuple) continue;
    const auto method = [call](nb::handle self, const nb::args& rest) {
      return call(nb::borrow<nb::args>(nb::make_tuple(self) + rest));
    };
    layout.def(name, method, nb::sig(signature(function, true).c_str()), function.help.c_str());
  }
}

std::optional<std::string> inline_svg(const LayoutValue& value) {
  try {
    std::string svg = to_svg(value);
    return svg.size() <= max_inline_svg_bytes ? std::optional(std::move(svg)) : std::nullopt;
  } catch (const InvalidArgument&) {
    return std::nullopt;  // Too large to draw, so the notebook shows the text.
  }
}

// A class whose values print, compare and hash by their notation, and can be drawn.
template <class T>
nb::class_<T> bind_drawable(nb::module_& module, const char* name, const char* doc) {
  return nb::class_<T>(module, name, doc)
      .def("__str__", [](const T& self) { return to_string(self); })
      .def("__repr__", [](const T& self) { return to_string(self); })
      .def(
          "__eq__", [](const T& self, const T& other) { return self == other; }, nb::is_operator(),
          nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__", [](const T& self) { return nb::hash(nb::cast(to_string(self))); })
      .def(
          "grid", [](const T& self, bool color) { return to_grid(self, color); }, nb::kw_only(), "color"_a = false,
          "The picture as text.")
      .def(
          "svg", [](const T& self, std::string_view title) { return to_svg(self, title); }, nb::kw_only(),
          "title"_a = "", "The picture as an SVG document.")
      .def("_repr_svg_", [](const T& self) { return inline_svg(self); });
}

nb::object call_at(const SwizzledLayout& layout, const nb::args& indices) {
  const LayoutValue arguments[] = {to_value(indices.size() == 1 ? nb::handle(indices[0]) : nb::handle(indices)),
                                   layout};
  bool slices = false;
  if (const auto* coordinate = std::get_if<Tuple>(arguments)) {
    for (const Index index : *coordinate) slices = slices || index == wildcard;
  }
  return to_object(call_layout_function(slices ? "slice" : "crd2idx", arguments));
}

nb::class_<SwizzledLayout> bind_layout_class(nb::module_& module) {
  using Self = SwizzledLayout;
  return bind_drawable<Self>(module, "Layout",
                             "A map from coordinates to offsets, written shape:stride, perhaps under a swizzle.")
      .def(
          "__init__",
          [](Self* self, nb::handle shape, nb::handle stride) {
            const LayoutValue parts[] = {to_value(shape), to_value(stride)};
            new (self) Self(to_layout(stride.is_none() ? parts[0] : call_layout_function("make_layout", parts)));
          },
          "shape"_a, "stride"_a = nb::none(),
          "From a shape and a stride, from a shape alone (compact and column-major), or from an expression.")
      .def_prop_ro(
          "shape", [](const Self& self) { return to_object(self.layout.shape()); },
          nb::sig("def shape(self, /) -> typing.Any"))
      .def_prop_ro(
          "stride", [](const Self& self) { return to_object(self.layout.stride()); },
          nb::sig("def stride(self, /) -> typing.Any"))
      .def_ro("swizzle", &Self::swizzle)
      .def_ro("offset", &Self::offset, "Added before the swizzle.")
      .def("__call__", call_at, nb::sig("def __call__(self, *coordinate: typing.Any) -> typing.Any"),
           "The offset of an index or a coordinate. With None in the coordinate, the slice.")
      .def("__len__", &Self::rank)
      .def(
          "__getitem__",
          [](const Self& self, int which) {
            if (which < -self.rank() || which >= self.rank())
              throw nb::index_error(text("{} has no mode {}", to_string(self), which).c_str());
            return self.over(self.layout.mode(which < 0 ? which + self.rank() : which));
          },
          "which"_a, "One top-level mode.")
      .def(
          "__reduce__",
          [](const Self& self) { return nb::make_tuple(nb::type<Self>(), nb::make_tuple(to_string(self))); },
          nb::sig("def __reduce__(self) -> tuple[type[Layout], tuple[str]]"));
}

void bind_swizzle(nb::module_& module) {
  nb::class_<Swizzle>(module, "Swizzle", "Sw<bits,base,shift> XORs the bits at base + shift into those at base.")
      .def(
          "__init__",
          [](Swizzle* self, Index bits, Index base, Index shift) {
            new (self) Swizzle(make_swizzle(bits, base, shift));
          },
          "bits"_a, "base"_a, "shift"_a)
      .def_ro("bits", &Swizzle::bits)
      .def_ro("base", &Swizzle::base)
      .def_ro("shift", &Swizzle::shift)
      .def("__call__", &Swizzle::operator()<Index>, "offset"_a)
      .def("__eq__", &Swizzle::operator==, nb::is_operator(), nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__", [](const Swizzle& self) { return self.source_mask() ^ self.shift; })
      .def("__repr__", [](const Swizzle& self) { return to_string(self); });
}

void bind_atoms(nb::module_& module) {
  bind_drawable<ThreadValueLayout>(module, "ThreadValueLayout", "Which thread holds which element of a tile.")
      .def_prop_ro(
          "layout",
          [](const ThreadValueLayout& self) {
            return SwizzledLayout{{}, self.layout};
          },
          "From (thread, value) to row + rows * column.")
      .def_ro("rows", &ThreadValueLayout::rows)
      .def_ro("columns", &ThreadValueLayout::columns)
      .def_prop_ro("threads", &ThreadValueLayout::threads)
      .def_prop_ro("values", &ThreadValueLayout::values);
  bind_drawable<MmaLayouts>(module, "MmaLayouts", "The operands of C += A @ B.T, as tiles of M x K, N x K and M x N.")
      .def_ro("a", &MmaLayouts::a)
      .def_ro("b", &MmaLayouts::b)
      .def_ro("c", &MmaLayouts::c);
  bind_drawable<MatrixCopyLayouts>(module, "MatrixCopyLayouts", "The two sides of ldmatrix and stmatrix.")
      .def_ro("addresses", &MatrixCopyLayouts::addresses)
      .def_ro("registers", &MatrixCopyLayouts::registers);
}

void bind_analysis(nb::module_& module) {
  nb::class_<AccessAnalysis>(module, "AccessAnalysis", "What a pattern of accesses costs in shared and global memory.")
      .def_ro("vector_bytes", &AccessAnalysis::vector_bytes)
      .def_ro("requests", &AccessAnalysis::requests)
      .def_ro("wavefronts", &AccessAnalysis::wavefronts)
      .def_ro("ideal_wavefronts", &AccessAnalysis::ideal_wavefronts)
      .def_ro("worst_conflict", &AccessAnalysis::worst_conflict)
      .def_ro("sectors", &AccessAnalysis::sectors)
      .def_ro("ideal_sectors", &AccessAnalysis::ideal_sectors)
      .def_ro("swizzle", &AccessAnalysis::swizzle)
      .def_ro("wavefronts_with_swizzle", &AccessAnalysis::wavefronts_with_swizzle)
      .def("__repr__", [](const AccessAnalysis& self) { return to_string(self); });
  module.def(
      "analyze_access",
      [](nb::handle threads, nb::handle memory, std::string_view dtype, Index max_vector_bytes) {
        return analyze_access(to_value(threads), to_value(memory), parse_dtype(dtype), max_vector_bytes);
      },
      "threads"_a, "memory"_a, "dtype"_a, nb::kw_only(), "max_vector_bytes"_a = 16,
      "Vector width, bank conflicts, coalescing and the best swizzle for a thread-value layout over a memory layout.");
}

}  // namespace

void bind_layout(nb::module_& parent) {
  nb::module_ module = parent.def_submodule("layout", "The layout algebra, under CuTe's names.");
  bind_swizzle(module);
  nb::class_<SwizzledLayout> layout = bind_layout_class(module);
  bind_atoms(module);
  bind_analysis(module);
  bind_functions(module, layout);
  module.def(
      "evaluate", [](std::string_view expression) { return to_object(evaluate_layout(expression)); }, "expression"_a,
      nb::sig("def evaluate(expression: str) -> typing.Any"),
      "The value of an expression, as `stile layout` reads it.");
}

}  // namespace stile::python
