// `kernel[grid](...)`: from Python's arguments to a traced function, and to its launch.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <exception>
#include <utility>

#include "messages.hpp"
#include "stile/error.hpp"
#include "support/text.hpp"
#include "tile_arguments.hpp"

namespace stile::python {
namespace {

Dim3 to_grid(std::string_view kernel, nb::handle grid) {
  std::array<unsigned, 3> extents{1, 1, 1};
  bool fits = (PyTuple_Check(grid.ptr()) || PyList_Check(grid.ptr())) && nb::len(grid) >= 1 && nb::len(grid) <= 3;
  for (std::size_t i = 0; fits && i < nb::len(grid); ++i) fits = nb::try_cast(grid[i], extents[i]);
  if (!fits) {
    fail<InvalidArgument>("{}: the grid is {}; give a tuple of one to three counts, such as (4,)", kernel, shown(grid));
  }
  return {extents[0], extents[1], extents[2]};
}

bool holds_one(nb::handle value) {
  if (!PyTuple_Check(value.ptr()) && !PyList_Check(value.ptr())) return is_one(value);
  return std::any_of(value.begin(), value.end(), holds_one);
}

struct Inspection {
  tile::Compiled compiled;
  std::vector<std::pair<std::string, std::string>> stages;
};

// The warm path of a JITFunction, which is passed to each method: holding it would make a cycle.
class Launcher {
 public:
  using Values = std::vector<nb::handle>;  // one for each parameter and option

  // A row is (name, is constexpr, is array, element type or None, is specialised, default...). Options come after the
  // parameters.
  Launcher(std::string name, const nb::list& rows, std::size_t parameters, nb::handle ignored_options)
      : name_(std::move(name)), parameter_count_(parameters), ignored_options_(ignored_options) {
    for (const nb::handle row : rows) {
      positions_[row[0]] = slots_.size();
      const std::optional<DType> dtype = row[3].is_none() ? std::nullopt : std::optional(to_dtype(row[3]));
      slots_.push_back({{nb::cast<std::string>(row[0]), nb::cast<bool>(row[1]), nb::cast<bool>(row[2]), dtype,
                         nb::cast<bool>(row[4])},
                        nb::borrow(row[0]),
                        nb::len(row) > 5 ? nb::borrow(row[5]) : nb::object()});
    }
  }

  // As a vectorcall gives them: the arguments in order, then those that `names` names.
  Values values_of(std::span<PyObject* const> given, nb::handle names) const {
    const std::size_t named = names ? PyTuple_Size(names.ptr()) : 0, count = given.size() - named;
    if (count > parameter_count_) {
      throw nb::type_error(text("{}() takes {} arguments, but got {}", name_, parameter_count_, count).c_str());
    }
    Values values(slots_.size());
    std::ranges::copy(given.first(count), values.begin());
    for (std::size_t i = 0; i < named; ++i) {
      const nb::handle name = PyTuple_GetItem(names.ptr(), static_cast<Py_ssize_t>(i));
      const nb::handle position = PyDict_GetItem(positions_.ptr(), name.ptr());
      if (!position && ignored_options_.contains(name)) continue;
      nb::handle* slot = position ? &values[PyLong_AsSize_t(position.ptr())] : nullptr;
      if (!slot || *slot) {
        const char* fault = slot ? "got two values for" : "has no parameter or option";
        throw nb::type_error(text("{}() {} '{}'", name_, fault, nb::str(name).c_str()).c_str());
      }
      *slot = given[count + i];
    }
    for (std::size_t i = count; i < values.size(); ++i) {
      if (!values[i]) values[i] = slots_[i].absent;
      if (!values[i])
        throw nb::type_error(text("{}() lacks the argument '{}'", name_, slots_[i].parameter.name).c_str());
    }
    return values;
  }

  // Gives the CompiledKernel. `variants` is where `jit` keeps those.
  nb::object launch(nb::handle jit, nb::handle variants, nb::handle grid, const Values& values) {
    nb::object known;
    with_kernel(jit, values, [&](const Bound& bound) {
      const Dim3 programs = grid_for(grid, values);
      bound.arguments.check_writable(bound.kernel);
      const tile::Compiled* ran = nullptr;
      bound.call.run(
          [&](const Context& context) { ran = &bound.kernel.launch(programs, bound.arguments.passed(), context); });
      const nb::int_ key(reinterpret_cast<std::uintptr_t>(ran));
      known = nb::borrow(PyDict_GetItem(variants.ptr(), key.ptr()));
      if (!known) variants[key] = known = jit.attr("_described")(Inspection{*ran, {}}, by_name(values, slots_.size()));
    });
    return known;
  }

  std::optional<double> trial(nb::handle jit, nb::handle grid, const nb::tuple& args, const nb::dict& kwargs) {
    const Values values = values_of(args, kwargs);
    std::optional<double> cost;
    with_kernel(jit, values, [&](const Bound& bound) {
      const Dim3 programs = grid_for(grid, values);
      bound.arguments.check_writable(bound.kernel);
      bound.call.run(
          [&](const Context& context) { cost = bound.kernel.trial(programs, bound.arguments.passed(), context); });
    });
    return cost;
  }

  Inspection compile(nb::handle jit, const nb::tuple& args, const nb::dict& kwargs, bool with_stages) {
    Inspection result;
    const auto keep = [&](std::string_view stage, const std::string& ir) { result.stages.emplace_back(stage, ir); };
    with_kernel(jit, values_of(args, kwargs), [&](const Bound& bound) {
      bound.call.run([&](const Context& context) {
        result.compiled =
            bound.kernel.compile(bound.arguments.passed(), context, with_stages ? keep : tile::StageObserver());
      });
    });
    return result;
  }

  tile::Kernel traced(nb::handle jit, const nb::tuple& args, const nb::dict& kwargs) {
    std::optional<tile::Kernel> kernel;
    with_kernel(jit, values_of(args, kwargs), [&](const Bound& bound) { kernel = bound.kernel; });
    return *kernel;
  }

  // Rows of (namespace, name, value): what the traced functions hold of their modules' globals.
  void watch(const nb::list& globals) {
    for (const nb::handle row : globals)
      globals_.push_back({nb::borrow(row[0]), nb::borrow(row[1]), nb::borrow(row[2])});
  }

 private:
  struct Slot {
    TileParameter parameter;
    nb::object name, absent;
  };

  struct Bound {
    const tile::Kernel& kernel;
    ArrayCall& call;
    const TileArguments& arguments;
  };

  Values values_of(const nb::tuple& args, const nb::dict& kwargs) const {
    std::vector<PyObject*> given;
    for (const nb::handle value : args) given.push_back(value.ptr());
    for (const auto [name, value] : kwargs) given.push_back(value.ptr());
    return values_of(given, nb::tuple(kwargs.keys()));
  }

  nb::dict by_name(const Values& values, std::size_t count) const {
    nb::dict named;
    for (std::size_t i = 0; i < count; ++i) named[slots_[i].name] = values[i];
    return named;
  }

  Dim3 grid_for(nb::handle grid, const Values& values) const {
    return PyCallable_Check(grid.ptr()) ? to_grid(name_, grid(by_name(values, parameter_count_)))
                                        : to_grid(name_, grid);
  }

  void forget_if_stale(nb::handle jit) {
    for (const auto& [space, name, value] : globals_) {
      if (PyDict_GetItem(space.ptr(), name.ptr()) == value.ptr()) continue;
      jit.attr("_variants").attr("clear")();
      kernels_.clear();
      return globals_.clear();
    }
  }

  nb::object trace(nb::handle jit, const Values& values, Ones ones) const {
    ArrayCall call(name_);
    TileArguments arguments(call, name_, parameter_count_, ones, true);
    nb::dict described;
    for (std::size_t i = 0; i < slots_.size(); ++i)
      described[slots_[i].name] = arguments.add(slots_[i].parameter, values[i]);
    return jit.attr("_trace")(described);
  }

  // Triton makes a constexpr of every argument of 1, and a few kernels compile only so. For those the result is None.
  nb::object trace_if_general(nb::handle jit, const Values& values) const {
    try {
      return trace(jit, values, Ones::passed);
    } catch (const nb::python_error& error) {
      if (!error.matches(nb::module_::import_("stile").attr("CompileError"))) throw;
      if (std::ranges::none_of(std::span(values).first(parameter_count_), holds_one)) throw;
      return nb::none();
    }
  }

  template <class Work>
  void with_kernel(nb::handle jit, const Values& values, const Work& work) {
    if (!try_kernel(jit, values, Ones::passed, work)) try_kernel(jit, values, Ones::constant, work);
  }

  template <class Work>
  bool try_kernel(nb::handle jit, const Values& values, Ones ones, const Work& work) {
    ArrayCall call(name_);
    TileArguments arguments(call, name_, parameter_count_, ones);
    for (std::size_t i = 0; i < parameter_count_; ++i) arguments.add(slots_[i].parameter, values[i]);
    for (std::size_t i = parameter_count_; i < slots_.size(); ++i) {
      if (!values[i].is_none()) arguments.add_option(i, slots_[i].parameter, values[i]);
    }
    forget_if_stale(jit);
    const nb::object key = arguments.key();
    nb::object kernel = nb::borrow(PyDict_GetItem(kernels_.ptr(), key.ptr()));
    if (!kernel)
      kernels_[key] = kernel = ones == Ones::passed ? trace_if_general(jit, values) : trace(jit, values, ones);
    if (kernel.is_none()) return false;
    try {
      work(Bound{*nb::inst_ptr<tile::Kernel>(kernel), call, arguments});
    } catch (const CompileError& error) {
      throw CompileError(nb::cast<std::string>(jit.attr("_with_source")(error.what())));
    }
    return true;
  }

  std::string name_;
  std::size_t parameter_count_;
  nb::set ignored_options_;
  std::vector<Slot> slots_;
  nb::dict positions_, kernels_;
  std::vector<std::array<nb::object, 3>> globals_;
};

// launch((launcher, jit, variants, grid), arguments...). It is a plain C function, because nanobind would first gather
// the arguments in a tuple and a dict, which takes a fifth of a launch's time in Python.
PyObject* launch_bound(PyObject*, PyObject* const* given, Py_ssize_t count, PyObject* names) {
  try {
    const auto part = [&](int index) { return nb::handle(PyTuple_GetItem(given[0], index)); };
    Launcher& launcher = *nb::inst_ptr<Launcher>(part(0));
    const std::span arguments(given + 1, given + count + (names ? PyTuple_Size(names) : 0));
    return launcher.launch(part(1), part(2), part(3), launcher.values_of(arguments, names)).release().ptr();
  } catch (...) {
    // Only a function of nanobind's translates exceptions.
    return PyObject_CallNoArgs(
        nb::cpp_function([error = std::current_exception()] { std::rethrow_exception(error); }).ptr());
  }
}

tile::Kernel make_kernel(const tile::Function& traced, const nb::dict& attributes) {
  tile::Function function = traced.copy();
  for (const auto [name, value] : attributes) {
    function.attributes().set(nb::cast<std::string_view>(name), nb::isinstance<nb::list>(value)
                                                                    ? tile::Attribute(nb::cast<std::vector<int>>(value))
                                                                    : tile::Attribute(nb::cast<std::int64_t>(value)));
  }
  return tile::Kernel(std::move(function));
}

void launch_kernel(const tile::Kernel& kernel, nb::handle grid, const nb::args& values) {
  const std::string& name = kernel.function().name();
  const tile::Values& parameters = kernel.function().body().arguments;
  ArrayCall call(name);
  TileArguments arguments(call, name, values.size(), Ones::passed);
  for (std::size_t i = 0; i < values.size(); ++i) {
    arguments.add({i < parameters.size() ? parameters[i]->name : "an extra argument"}, values[i]);
  }
  if (arguments.passed().size() == parameters.size()) arguments.check_writable(kernel);
  const Dim3 programs = to_grid(name, grid);
  call.run([&](const Context& context) { kernel.launch(programs, arguments.passed(), context); });
}

}  // namespace

void bind_tile_kernel(nb::module_& parent) {
  nb::module_ module = parent.def_submodule("tile");
  nb::class_<tile::Function>(module, "Function", "A kernel in the tile IR.")
      .def("__str__", [](const tile::Function& self) { return to_string(self); })
      .def_prop_ro("parameter_names", [](const tile::Function& self) {
        std::vector<std::string> names;
        for (const tile::Value* parameter : self.body().arguments) names.push_back(parameter->name);
        return names;
      });
  module.def("make_kernel", make_kernel);

  nb::class_<tile::Kernel>(module, "Kernel", "A tile kernel whose types and constexprs are fixed. Its str is its IR.")
      .def_static(
          "parse", [](std::string_view text, std::string_view name) { return tile::Kernel(tile::parse(text, name)); },
          "text"_a, nb::kw_only(), "name"_a = "kernel.tile")
      .def("__str__", [](const tile::Kernel& self) { return to_string(self.function()); })
      .def("launch", launch_kernel, "grid"_a, "arguments"_a, "Takes the run-time arguments alone, in order.");

  nb::class_<Inspection>(module, "Compiled", "What a launch would run.")
      .def_prop_ro("ptx", [](const Inspection& self) { return self.compiled.ptx; })
      .def_prop_ro("threads", [](const Inspection& self) { return self.compiled.threads; })
      .def_prop_ro("shared_bytes", [](const Inspection& self) { return self.compiled.shared_bytes; })
      .def_ro("stages", &Inspection::stages, "The name of each pass, and the IR after it.");

  nb::class_<Launcher>(module, "Launcher")
      .def(nb::init<std::string, const nb::list&, std::size_t, nb::handle>())
      .def("trial", &Launcher::trial)
      .def("compile", &Launcher::compile)
      .def("traced", &Launcher::traced)
      .def("watch", &Launcher::watch);
  static PyMethodDef launch{"launch", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(launch_bound)),
                            METH_FASTCALL | METH_KEYWORDS, nullptr};
  module.def("launch_function", [] { return nb::steal<nb::callable>(PyCFunction_New(&launch, nullptr)); });
}

}  // namespace stile::python
