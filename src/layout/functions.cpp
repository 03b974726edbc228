#include <algorithm>
#include <functional>

#include "layout/value.hpp"
#include "stile/detail/layout_functions.hpp"
#include "support/text.hpp"

namespace stile {
namespace layout {
namespace {

using detail::LayoutFunction;
using Type = LayoutFunction::Type;
using Arguments = std::span<const LayoutValue>;

// Gives nothing if the arguments are not of the function's types.
using Body = std::function<std::optional<LayoutValue>(Arguments)>;

template <class T>
constexpr Type type_of = std::is_same_v<T, Index>               ? Type::integer
                         : std::is_same_v<T, Tuple>             ? Type::tuple
                         : std::is_same_v<T, Layout>            ? Type::plain_layout
                         : std::is_same_v<T, SwizzledLayout>    ? Type::layout
                         : std::is_same_v<T, Swizzle>           ? Type::swizzle
                         : std::is_same_v<T, Tiler>             ? Type::tiler
                         : std::is_same_v<T, ThreadValueLayout> ? Type::thread_value
                         : std::is_same_v<T, MmaLayouts>        ? Type::mma
                                                                : Type::matrix_copy;

template <class T>
using Passed = std::conditional_t<std::is_same_v<T, Index>, Index, const T&>;

LayoutValue to_value(Index integer) { return Tuple(integer); }

LayoutValue to_value(const SwizzledLayout& swizzled) {
  return swizzled.swizzle == Swizzle{} && swizzled.offset == 0 ? LayoutValue(swizzled.layout) : swizzled;
}

LayoutValue to_value(const auto& value) { return value; }

class Table {
 public:
  Table() {
    add_queries();
    add_constructors();
    add_algebra();
    add_tilings();
    add_atoms();
  }

  std::vector<LayoutFunction> functions;
  std::vector<Body> bodies;

 private:
  void add_queries();
  void add_constructors();
  void add_algebra();
  void add_tilings();
  void add_atoms();

  // The types are spelled out, so that they pick one of the overloads of a name.
  template <class Result, class... Parameters>
  void add(const char* name, std::type_identity_t<Result (*)(Passed<Parameters>...)> function,
           std::initializer_list<const char*> parameter_names, const char* help) {
    const auto* next_name = parameter_names.begin();
    functions.push_back({name, {{*next_name++, type_of<Parameters>}...}, false, type_of<Result>, help});
    bodies.emplace_back([function](Arguments arguments) -> std::optional<LayoutValue> {
      if (arguments.size() != sizeof...(Parameters)) return std::nullopt;
      return [&]<std::size_t... k>(std::index_sequence<k...>) {
        return call_if_all(function, view_as<Parameters>(arguments[k])...);
      }
      (std::index_sequence_for<Parameters...>());
    });
  }

  static std::optional<LayoutValue> call_if_all(auto function, const auto&... arguments) {
    if (!(arguments && ...)) return std::nullopt;
    return to_value(function(*arguments...));
  }

  // For a function that only picks or regroups coordinates, so that a swizzle on its first argument stays on top.
  template <class... Parameters>
  void add_under_swizzle(const char* name,
                         std::type_identity_t<Layout (*)(const Layout&, Passed<Parameters>...)> function,
                         std::initializer_list<const char*> parameter_names, const char* help) {
    add<Layout, Layout, Parameters...>(name, function, parameter_names, help);
    functions.back().parameters[0].type = functions.back().result = Type::layout;
    bodies.back() = [plain = bodies.back()](Arguments arguments) -> std::optional<LayoutValue> {
      const auto* swizzled = arguments.empty() ? nullptr : std::get_if<SwizzledLayout>(arguments.data());
      if (swizzled == nullptr) return plain(arguments);
      std::vector<LayoutValue> stripped(arguments.begin(), arguments.end());
      stripped[0] = swizzled->layout;
      const std::optional<LayoutValue> result = plain(stripped);
      return result ? std::optional(to_value(swizzled->over(std::get<Layout>(*result)))) : std::nullopt;
    };
  }

  // For a function of one tuple, whose modes are given one by one.
  template <class Mode, class Result = Layout>
  void add_over_modes(const char* name, std::type_identity_t<Result (*)(const Mode&)> function,
                      const char* parameter_name, const char* help) {
    functions.push_back({name, {{parameter_name, type_of<Mode>}}, true, type_of<Result>, help});
    bodies.emplace_back([function](Arguments arguments) -> std::optional<LayoutValue> {
      Mode whole;
      for (const LayoutValue& argument : arguments) {
        const std::optional<Mode> mode = view_as<Mode>(argument);
        if (!mode) return std::nullopt;
        whole.append(*mode);
      }
      return function(whole);
    });
  }
};

void Table::add_queries() {
  using Swizzled = const SwizzledLayout&;
  add<Index, SwizzledLayout>(
      "size", [](Swizzled x) { return x.size(); }, {"layout"}, "The number of coordinates.");
  add<Index, Tuple>(
      "size", [](const Tuple& x) { return column_major(x).size(); }, {"shape"}, "The product of a shape.");
  add<Index, SwizzledLayout>(
      "cosize", [](Swizzled x) { return x.cosize(); }, {"layout"}, "The length of the range that the offsets span.");
  add<Index, SwizzledLayout>(
      "rank", [](Swizzled x) -> Index { return x.rank(); }, {"layout"}, "The number of top-level modes.");
  add<Index, SwizzledLayout>(
      "depth", [](Swizzled x) -> Index { return x.layout.depth(); }, {"layout"}, "How deep the brackets nest.");
  add<Tuple, SwizzledLayout>(
      "shape", [](Swizzled x) { return x.layout.shape(); }, {"layout"}, "The extents.");
  add<Tuple, Layout>(
      "stride", [](const Layout& x) { return x.stride(); }, {"layout"}, "The strides.");
  add<Index, Tuple, SwizzledLayout>("crd2idx", crd2idx, {"coordinate", "layout"}, "The offset of a coordinate.");
  add<Tuple, Index, Tuple>("idx2crd", idx2crd, {"index", "shape"},
                           "The coordinate of an index, nested like the shape.");
  add<SwizzledLayout, Tuple, SwizzledLayout>(
      "slice",
      [](const Tuple& coordinate, Swizzled x) {
        return x.swizzle == Swizzle{} ? x.over(slice(coordinate, x.layout)) : slice(coordinate, x);
      },
      {"coordinate", "layout"}, "The modes under the wildcards. The offset is dropped, unless a swizzle needs it.");
  add_under_swizzle<Index>(
      "mode",
      [](const Layout& x, Index which) {
        if (which < 0 || which >= x.rank()) refuse(x, " has no mode ", which, ": its rank is ", x.rank());
        return x.mode(static_cast<int>(which));
      },
      {"layout", "which"}, "One top-level mode, counted from 0.");
}

void Table::add_constructors() {
  add<Layout, Tuple>("make_layout", column_major, {"shape"}, "The compact column-major layout of a shape.");
  add<Layout, Tuple, Tuple>(
      "make_layout", [](const Tuple& shape, const Tuple& stride) { return Layout(shape, stride); }, {"shape", "stride"},
      "shape:stride.");
  add_over_modes<Layout>(
      "make_layout",
      [](const Layout& whole) {
        whole.validate();
        return whole;
      },
      "modes", "The layout with these top-level modes.");
  add<Layout, Tuple>("column_major", column_major, {"shape"}, "Compact, with the leftmost leaf fastest.");
  add_over_modes<Tuple>("column_major", column_major, "extents", "The same, mode by mode.");
  add<Layout, Tuple>("row_major", row_major, {"shape"}, "Compact, with the rightmost leaf fastest.");
  add_over_modes<Tuple>("row_major", row_major, "extents", "The same, mode by mode.");
  add_over_modes<Tiler, Tiler>(
      "by_mode", [](const Tiler& whole) { return whole; }, "entries",
      "The tiler <a, b, ...>, whose k-th entry applies to mode k.");
}

void Table::add_algebra() {
  add_under_swizzle<>("flatten", flatten, {"layout"}, "Removes all nesting but the outermost brackets.");
  add_under_swizzle<>("coalesce", coalesce, {"layout"}, "The same offsets in the same order, from the fewest leaves.");
  add_under_swizzle<>("filter", filter, {"layout"}, "Coalesces without the leaves of stride 0.");
  add_under_swizzle<Tiler>("composition", composition, {"layout", "tiler"},
                           "R(i) = layout(tiler(i)), nested like the tiler.");
  add<SwizzledLayout, Swizzle, Layout>("composition", composition, {"swizzle", "layout"}, "The swizzled layout.");
  add<Layout, Layout, Index>("complement", complement, {"layout", "length"},
                             "Where copies of the layout go to fill at least 0..length-1.");
  add<Layout, Layout>("complement", complement, {"layout"}, "The same, up to the layout's cosize.");
  add<Layout, Layout>("right_inverse", right_inverse, {"layout"}, "The longest R with layout(R(i)) = i.");
  add<Layout, Layout>("left_inverse", left_inverse, {"layout"}, "An R with R(layout(i)) = i.");
  add<Index, Layout, Layout>("max_common_vector", max_common_vector, {"first", "second"},
                             "How many elements from offset 0 are consecutive in both.");
  add<SwizzledLayout, SwizzledLayout, Index>("upcast", upcast, {"layout", "factor"},
                                             "Counts in elements that are `factor` times wider.");
  add<SwizzledLayout, SwizzledLayout, Index>("downcast", downcast, {"layout", "factor"},
                                             "Counts in elements that are `factor` times narrower.");
}

void Table::add_tilings() {
  const auto divide = {"layout", "tiler"};
  add_under_swizzle<Tiler>("logical_divide", logical_divide, divide, "Cuts into tiles: ((m,M/m),(n,N/n)).");
  add_under_swizzle<Tiler>("zipped_divide", zipped_divide, divide, "Cuts into tiles: ((m,n),(M/m,N/n)).");
  add_under_swizzle<Tiler>("tiled_divide", tiled_divide, divide, "Cuts into tiles: ((m,n),M/m,N/n).");
  add_under_swizzle<Tiler>("flat_divide", flat_divide, divide, "Cuts into tiles: (m,n,M/m,N/n).");
  const auto product = {"block", "copies"};
  add_under_swizzle<Tiler>("logical_product", logical_product, product, "Repeats the block: ((M,m),(N,n)).");
  add_under_swizzle<Tiler>("zipped_product", zipped_product, product, "Repeats the block: ((M,N),(m,n)).");
  add_under_swizzle<Tiler>("tiled_product", tiled_product, product, "Repeats the block: ((M,N),m,n).");
  add_under_swizzle<Tiler>("flat_product", flat_product, product, "Repeats the block: (M,N,m,n).");
  add_under_swizzle<Layout>("blocked_product", blocked_product, product, "Whole blocks side by side.");
  add_under_swizzle<Layout>("raked_product", raked_product, product, "Blocks dealt out element by element.");
  add_under_swizzle<Tuple>("tile_to_shape", tile_to_shape, {"block", "shape"},
                           "Repeats the block, first mode first, until it has the shape.");
}

void Table::add_atoms() {
  add<ThreadValueLayout, Layout, Index, Index>("make_thread_value", make_thread_value, {"layout", "rows", "columns"},
                                               "Reads a layout as (thread, value) -> row + rows * column.");
  add<ThreadValueLayout, Index>("wgmma_accumulator", wgmma_accumulator, {"n"}, "The 64 x n accumulator of wgmma.");
  add<ThreadValueLayout, Index>("wgmma_a", wgmma_a, {"element_bits"}, "The A operand of wgmma, in registers.");
  add<MmaLayouts, Index, Index>("wgmma_layouts", wgmma_layouts, {"n", "element_bits"}, "The operands of wgmma.");
  add<MmaLayouts, Index, Index>("mma_sync_layouts", mma_sync_layouts, {"k", "element_bits"},
                                "The operands of mma.sync.m16n8k<k>.");
  add<MatrixCopyLayouts, Index, Index>(
      "matrix_copy_layouts",
      [](Index matrices, Index transposed) { return matrix_copy_layouts(matrices, transposed != 0); },
      {"matrices", "transposed"}, "Both sides of ldmatrix and stmatrix.");
  add<ThreadValueLayout, ThreadValueLayout, Index, Index>(
      "matrix_copy_addresses",
      [](const ThreadValueLayout& fragment, Index matrices, Index transposed) {
        return matrix_copy_addresses(fragment, matrices, transposed != 0);
      },
      {"fragment", "matrices", "transposed"},
      "The rows whose addresses ldmatrix or stmatrix needs to move a fragment.");
  add<MmaLayouts, MmaLayouts, Layout, Index, Index, Index>(
      "tiled_mma", tiled_mma, {"atom", "groups", "m", "n", "k"},
      "An m x n x k block of products, by a grid of warps or warpgroups.");
  add<ThreadValueLayout, Layout, Layout, Index, Index>("tiled_copy", tiled_copy,
                                                       {"threads", "values", "rows", "columns"},
                                                       "A tile copied by a grid of threads, a patch of values each.");
}

const Table& table() {
  static const Table instance;
  return instance;
}

[[noreturn]] void refuse_arguments(std::string_view name, Arguments arguments) {
  std::string forms;
  for (const LayoutFunction& function : table().functions) {
    if (function.name == name) forms += (forms.empty() ? "" : " or ") + usage_of(function);
  }
  if (forms.empty()) fail<InvalidArgument>("no layout function is called '{}'", name);
  std::string given;
  for (const LayoutValue& argument : arguments) given += (given.empty() ? "" : ", ") + to_string(argument);
  fail<InvalidArgument>("{}({}): the arguments do not fit {}", name, given, forms);
}

}  // namespace

bool is_function_name(std::string_view name) {
  const auto& functions = table().functions;
  return std::any_of(functions.begin(), functions.end(), [&](const auto& function) { return function.name == name; });
}

}  // namespace layout

std::string detail::usage_of(const LayoutFunction& function) {
  constexpr const char* type_names[] = {"integer",    "tuple", "unswizzled layout",   "layout",
                                        "swizzle",    "tiler", "thread-value layout", "mma",
                                        "matrix copy"};
  std::string parameters;
  for (const auto& [name, type] : function.parameters) {
    const std::string_view type_name = type_names[static_cast<int>(type)];
    parameters += (parameters.empty() ? "" : ", ") + (name == type_name ? name : text("{}: {}", name, type_name));
  }
  return text("{}({}{})", function.name, parameters, function.repeats_last ? ", ..." : "");
}

std::span<const detail::LayoutFunction> detail::layout_functions() { return layout::table().functions; }

LayoutValue detail::call_layout_function(std::string_view name, std::span<const LayoutValue> arguments) {
  const layout::Table& table = layout::table();
  for (std::size_t k = 0; k < table.functions.size(); ++k) {
    if (table.functions[k].name != name) continue;
    if (const std::optional<LayoutValue> result = table.bodies[k](arguments)) return *result;
  }
  layout::refuse_arguments(name, arguments);
}

}  // namespace stile
