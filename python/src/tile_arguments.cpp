#include "tile_arguments.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <utility>

#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile::python {
namespace {

// It is never released, since that would come after the interpreter's end.
nb::handle descriptions() {
  static nb::handle module;
  if (!module) module = nb::module_::import_("stile.tile._descriptions").release();
  return module;
}

bool is_wrapped(nb::handle value) {
  static nb::handle wrapper;
  if (!wrapper) wrapper = descriptions().attr("constexpr");
  return value.type().is(wrapper);
}

// Makes the view span `bytes` of storage, of which `before` elements precede its address.
void span_storage(TensorView& view, std::int64_t before, std::int64_t bytes) {
  view.shape = {before + 1, bytes / size_of(view.dtype) - before};
  view.strides = {-1, 1};
}

// Kernels written for PyTorch take a slice as a mere starting point, as in `offsets[1:-1]`, and read past both ends.
void reach_whole_storage(TensorView& view, nb::handle array) {
  if (view.elements() == 0 || !nb::hasattr(array, "untyped_storage")) return;
  const auto bytes = nb::cast<std::int64_t>(array.attr("untyped_storage")().attr("nbytes")());
  span_storage(view, nb::cast<std::int64_t>(array.attr("storage_offset")()), bytes);
}

// A wrapper of a PyTorch tensor on the CPU has an address that means nothing to the simulator, until its storage is
// lent.
std::optional<TensorView> view_in_host_storage(nb::handle wrapper, std::uintptr_t address, DType dtype) {
  const nb::object holder =
      nb::hasattr(wrapper, "untyped_storage") ? nb::borrow(wrapper) : nb::getattr(wrapper, "base", nb::none());
  if (!nb::hasattr(holder, "untyped_storage")) return {};
  const nb::object storage = holder.attr("untyped_storage")();
  if (nb::cast<std::string>(storage.attr("device").attr("type")) != "cpu") return {};
  const auto offset = address - nb::cast<std::uintptr_t>(storage.attr("data_ptr")());
  const auto bytes = nb::cast<std::int64_t>(storage.attr("nbytes")());
  // A card reaches pinned memory by its address.
  if (std::cmp_greater_equal(offset, bytes) || nb::cast<bool>(storage.attr("is_pinned")())) return {};
  TensorView view{.data = reinterpret_cast<void*>(address), .dtype = dtype};
  span_storage(view, static_cast<std::int64_t>(offset) / size_of(dtype), bytes);
  return view;
}

}  // namespace

bool is_one(nb::handle value) { return PyLong_CheckExact(value.ptr()) && value.equal(nb::int_(1)); }

TileArguments::TileArguments(ArrayCall& call, std::string_view kernel, std::size_t count, Ones ones, bool describes)
    : call_(call), kernel_(kernel), ones_(ones), describes_(describes) {
  passed_.reserve(count);
  key_.reserve(128);
  if (ones == Ones::constant) key_ += '1';
}

template <class... Ts>
nb::object TileArguments::describe(const char* kind, const Ts&... details) const {
  return describes_ ? descriptions().attr(kind)(details...) : nb::object();
}

void TileArguments::refuse(const TileParameter& parameter, nb::handle value, std::string_view remedy) const {
  fail<InvalidArgument>("{}: {} is of type {}; {}", kernel_, parameter.name, nb::inst_name(value).c_str(), remedy);
}

nb::object TileArguments::add(const TileParameter& parameter, nb::handle value) {
  PyObject* object = value.ptr();
  if (value.is_none()) return add_constant(parameter, value);
  if (!parameter.is_constexpr && !parameter.is_array && (PyLong_Check(object) || PyFloat_Check(object))) {
    const bool is_fixed = ones_ == Ones::constant && parameter.is_specialized && !parameter.dtype && is_one(value);
    return is_fixed ? add_constant(parameter, value) : add_number(parameter, value);
  }
  if (PyTuple_Check(object) || PyList_Check(object)) return add_each(parameter, value);
  if (parameter.is_constexpr) return add_constant(parameter, value);
  if (is_array(value)) return add_array(parameter, value);
  if (parameter.is_array) refuse(parameter, value, "pass an array");
  if (nb::hasattr(value, "block_shape")) return add_descriptor(parameter, value);
  if (nb::hasattr(value, "data_ptr") && nb::hasattr(value, "dtype")) return add_address(value);
  // A NumPy scalar counts as the Python number that it equals.
  if (nb::hasattr(value, "item") && nb::hasattr(value, "dtype")) return add(parameter, value.attr("item")());
  if (!nb::cast<bool>(descriptions().attr("is_constant")(value))) {
    refuse(parameter, value, "pass an array, a number or a tuple of them, or annotate it as tl.constexpr");
  }
  return add_constant(parameter, value);
}

nb::object TileArguments::add_each(const TileParameter& parameter, nb::handle values) {
  note('(', nb::len(values));
  if (!PyTuple_CheckExact(values.ptr())) key_objects_.push_back(nb::borrow(values.type()));
  nb::list described;
  for (const nb::handle value : values) {
    const nb::object description = add(parameter, value);
    if (describes_) described.append(description);
  }
  return describe("sequence", values, described);
}

// To Python 1, 1.0 and True are one key, and so are 0.0 and -0.0.
nb::object TileArguments::add_constant(const TileParameter& parameter, nb::handle value) {
  PyObject* object = value.ptr();
  if (value.is_none() || PyBool_Check(object)) {
    key_ += value.is_none() ? '-' : object == Py_True ? 'T' : 'F';
  } else if (std::int64_t whole = 0; PyLong_CheckExact(object) && nb::try_cast(value, whole, false)) {
    note('i', whole);
  } else if (PyFloat_Check(object)) {
    note('f', PyFloat_AsDouble(object));
  } else if (is_array(value)) {
    // Triton's users annotate pointers so now and then, and it would bake in an address.
    return add_array(parameter, value);
  } else if (nb::hasattr(value, "item") && nb::hasattr(value, "dtype")) {
    return add_constant(parameter, value.attr("item")());
  } else if (is_wrapped(value)) {
    return add({.name = parameter.name, .is_constexpr = true}, value.attr("value"));
  } else {
    if (PyObject_Hash(object) == -1) {
      PyErr_Clear();
      refuse(parameter, value, "a constexpr must be hashable");
    }
    key_ += 'o';
    key_objects_.push_back(nb::borrow(value));
  }
  return nb::borrow(value);
}

nb::object TileArguments::add_number(const TileParameter& parameter, nb::handle value) {
  DType dtype = DType::float32;
  if (PyFloat_Check(value.ptr())) {
    passed_.emplace_back(PyFloat_AsDouble(value.ptr()));
  } else {
    int overflow = 0;
    const std::int64_t whole = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
    if (overflow == 0) {
      passed_.emplace_back(whole);
      dtype = PyBool_Check(value.ptr()) ? DType::boolean : std::in_range<int>(whole) ? DType::int32 : DType::int64;
    } else if (std::uint64_t large = 0; nb::try_cast(value, large)) {
      passed_.emplace_back(large);
      dtype = DType::uint64;
    } else {
      refuse(parameter, value, "its value needs more than 64 bits");
    }
  }
  dtype = parameter.dtype.value_or(dtype);
  note('n', dtype);
  return describes_ ? describe("number", name_of(dtype)) : nb::object();
}

const TensorView& TileArguments::pass_array(const TileParameter& parameter, nb::handle array) {
  const ArrayCall::Imported imported = call_.pointer(parameter.name, array);
  if (!imported.writable) read_only_.emplace_back(passed_.size(), array);
  auto& view = std::get<TensorView>(passed_.emplace_back(imported.view));
  if (!view.device && !parameter.is_array) reach_whole_storage(view, array);
  note('p', view.dtype);
  return view;
}

nb::object TileArguments::add_array(const TileParameter& parameter, nb::handle value) {
  const TensorView& passed = pass_array(parameter, value);
  if (!parameter.is_array) return describes_ ? describe("pointer", name_of(passed.dtype)) : nb::object();
  const TensorView view = passed;  // passing more may move it
  note('a', view.rank());
  for (const Dims* dims : {&view.shape, &view.strides}) passed_.insert(passed_.end(), dims->begin(), dims->end());
  return describe("array", name_of(view.dtype), view.rank());
}

// Triton asks no more of an array, so libraries pass wrappers and mock-ups.
nb::object TileArguments::add_address(nb::handle value) {
  const nb::object given = value.attr("dtype");
  const DType dtype = to_dtype(nb::getattr(given, "stile_name", given));
  const auto address = nb::cast<std::uint64_t>(value.attr("data_ptr")());
  const std::optional<TensorView> view = view_in_host_storage(value, address, dtype);
  passed_.push_back(view ? tile::Argument(*view) : tile::Argument(address));
  note('p', dtype);
  return describe("pointer", name_of(dtype));
}

nb::object TileArguments::add_descriptor(const TileParameter& parameter, nb::handle value) {
  const DType dtype = pass_array(parameter, value.attr("base")).dtype;
  const nb::tuple box(nb::getattr(value, "block_shape"));
  for (const char* field : {"shape", "strides"}) {
    const nb::object extents = value.attr(field);
    if (nb::len(extents) != box.size())
      refuse(parameter, value, text("its {} and block_shape differ in length", field));
    for (const nb::handle extent : extents) passed_.emplace_back(nb::cast<std::int64_t>(extent));
  }
  const nb::object padding = value.attr("padding");
  key_ += 'd';
  key_objects_.insert(key_objects_.end(), {box, padding});
  return describe("descriptor", name_of(dtype), box, padding);
}

nb::object TileArguments::key() const {
  nb::bytes plain(key_.data(), key_.size());
  if (key_objects_.empty()) return plain;
  nb::list parts;
  parts.append(plain);
  for (const nb::object& object : key_objects_) parts.append(object);
  return nb::tuple(parts);
}

void TileArguments::check_writable(const tile::Kernel& kernel) const {
  for (const auto& [index, array] : read_only_) {
    if (kernel.writes(index)) call_.output(kernel.function().body().arguments[index]->name, array);
  }
}

}  // namespace stile::python
