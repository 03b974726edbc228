// Launching a user's kernel with Python's values.
#include <fmt/ranges.h>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <limits>

#include "arrays.hpp"
#include "messages.hpp"
#include "stile/error.hpp"
#include "stile/module.hpp"
#include "stile/tensor_map.hpp"
#include "support/text.hpp"

namespace stile::python {
namespace {

// It keeps the array alive, and for host memory the loan to the simulator.
struct ArrayTensorMap {
  nb::object array;
  std::vector<Buffer> lent;
  Device device;
  std::string bytes;
};

template <class T>
std::string bits_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

using Box = std::vector<std::uint32_t>;

void make_map(ArrayTensorMap* self, nb::handle array, const Box& box, const std::optional<Box>& element_strides,
              int swizzle_bytes, int l2_promotion_bytes, bool nan_fill) {
  ArrayCall call("TensorMap");
  const Device device = call.input("array", array).device.value_or(Device::sim());
  const TensorView view = call.on_device(device, "array", array);
  const int rank = view.rank();
  if (rank < 1 || rank > TensorMapSpec::max_rank || std::ssize(box) != rank || view.strides[rank - 1] != 1) {
    fail<InvalidArgument>(
        "TensorMap: array has shape {} and strides {}, and box is ({}); give 1 to 5 axes, the last contiguous, and "
        "one extent of the box for each",
        to_string(view.shape), to_string(view.strides), fmt::join(box, ", "));
  }
  if (element_strides && element_strides->size() != box.size()) {
    fail<InvalidArgument>("TensorMap: element_strides is ({}); give one for each of the {} axes",
                          fmt::join(*element_strides, ", "), rank);
  }
  TensorMapSpec spec{.data = view.data,
                     .dtype = view.dtype,
                     .rank = rank,
                     .swizzle_bytes = swizzle_bytes,
                     .l2_promotion_bytes = l2_promotion_bytes,
                     .nan_fill = nan_fill};
  for (int i = 0; i < rank; ++i) {
    const int axis = rank - 1 - i;
    spec.dims[i] = view.shape[axis];
    spec.box[i] = box[axis];
    if (element_strides) spec.element_strides[i] = (*element_strides)[axis];
    if (i > 0) spec.strides_bytes[i - 1] = view.strides[axis] * size_of(view.dtype);
  }
  new (self) ArrayTensorMap{nb::borrow(array), call.lent(), device, bits_of(make_tensor_map(device, spec))};
}

// One argument on its way to the bytes of its parameter.
struct Packer {
  const Kernel& kernel;
  std::size_t index;
  nb::handle value;

  std::size_t size() const { return kernel.parameter_bytes()[index]; }
  ParameterKind kind() const { return kernel.parameter_kinds()[index]; }

  [[noreturn]] void refuse(std::string_view remedy) const {
    fail<InvalidArgument>("{}: argument {} is {}; {}", kernel.name(), index,
                          is_array(value) ? "an array" : shown(value), remedy);
  }

  void require_device(Device device) const {
    if (device != kernel.device()) refuse(text("it is on {}, so move it to {}", device.name(), kernel.device().name()));
  }

  std::string pointer(const void* address) const {
    if (kind() == ParameterKind::real || size() != sizeof address) refuse("its parameter is no pointer");
    return bits_of(address);
  }

  std::string real() const {
    if (kind() == ParameterKind::integer) refuse("its parameter is an integer or a pointer");
    const auto number = nb::cast<double>(value);
    return size() == sizeof(float) ? bits_of(static_cast<float>(number)) : bits_of(number);
  }

  // PTX does not say whether a parameter is signed, so both ranges pass.
  std::string integer() const {
    const int bits = 8 * static_cast<int>(size());
    const nb::int_ number(value), one(1);
    if (number < -(one << nb::int_(bits - 1)) || number >= one << nb::int_(bits)) {
      refuse(text("its parameter has {} bits", bits));
    }
    return bits_of(PyLong_AsUnsignedLongLongMask(number.ptr())).substr(0, size());
  }

  std::string pack(ArrayCall& call) const {
    if (value.is_none()) return pointer(nullptr);
    if (nb::isinstance<nb::bytes>(value)) return {nb::bytes(value).c_str(), nb::bytes(value).size()};
    if (nb::isinstance<Buffer>(value)) {
      const auto& buffer = nb::cast<const Buffer&>(value);
      require_device(buffer.device());
      return pointer(buffer.data());
    }
    if (nb::isinstance<ArrayTensorMap>(value)) {
      const auto& map = nb::cast<const ArrayTensorMap&>(value);
      require_device(map.device);
      call.input("array", map.array);  // so that its stream is followed
      return map.bytes;
    }
    const bool is_builtin = PyLong_Check(value.ptr()) || PyFloat_CheckExact(value.ptr());
    if (!is_builtin && is_array(value)) {
      return pointer(call.on_device(kernel.device(), text("argument {}", index), value).data);
    }
    if (kind() == ParameterKind::aggregate) {
      if (!nb::hasattr(value, "tobytes"))
        refuse("its parameter is a struct or a half, so pass bytes or a NumPy scalar");
      return Packer{kernel, index, value.attr("tobytes")()}.pack(call);
    }
    // A NumPy scalar counts as the Python number that it equals.
    if (!is_builtin && nb::hasattr(value, "dtype")) return Packer{kernel, index, value.attr("item")()}.pack(call);
    if (!is_builtin) refuse("pass a number, an array, a Buffer, a TensorMap, bytes or None");
    return kind() == ParameterKind::real || !PyLong_Check(value.ptr()) ? real() : integer();
  }
};

using Extents = std::variant<std::int64_t, std::vector<std::int64_t>>;

Dim3 to_dim3(const Kernel& kernel, std::string_view name, const Extents& extents) {
  std::vector<std::int64_t> values = extents.index() == 0 ? std::vector{std::get<0>(extents)} : std::get<1>(extents);
  const auto fits = [](std::int64_t value) { return value >= 0 && value <= std::numeric_limits<unsigned>::max(); };
  if (values.empty() || values.size() > 3 || !std::all_of(values.begin(), values.end(), fits)) {
    fail<InvalidArgument>("{}: {} is ({}); give one to three positive extents below 2^31", kernel.name(), name,
                          fmt::join(values, ", "));
  }
  values.resize(3, 1);
  return {static_cast<unsigned>(values[0]), static_cast<unsigned>(values[1]), static_cast<unsigned>(values[2])};
}

void launch(const Kernel& kernel, const nb::args& values, const Extents& grid, const Extents& block,
            const Extents& cluster, int shared_bytes, bool dependent_launch, bool cooperative, nb::handle stream) {
  const LaunchConfig config{to_dim3(kernel, "grid", grid),
                            to_dim3(kernel, "block", block),
                            to_dim3(kernel, "cluster", cluster),
                            shared_bytes,
                            dependent_launch,
                            cooperative};
  ArrayCall call(kernel.name(), stream);
  for (std::size_t i = 0; i < values.size() && kernel.device().is_sim(); ++i) {
    if (is_array(values[i])) call.expect_on_simulator(text("argument {}", i), values[i]);
  }
  // With the wrong number of values there is nothing to pack them by, and launch_with says so.
  std::vector<std::string> packed(values.size());
  std::vector<Argument> arguments(values.size());
  for (std::size_t i = 0; i < values.size() && values.size() == kernel.parameter_bytes().size(); ++i) {
    packed[i] = Packer{kernel, i, values[i]}.pack(call);
    arguments[i] = {packed[i].data(), packed[i].size()};
  }
  call.run([&](const Context& context) {
    if (context.dry_run)
      fail<InvalidArgument>("{}: a dry run plans ops only; launch kernels outside it", kernel.name());
    kernel.launch_with(context.stream.value_or(Stream(kernel.device())), config, arguments);
  });
}

}  // namespace

void bind_kernel(nb::module_& module) {
  nb::class_<ArrayTensorMap>(module, "TensorMap", "Tells TMA how an array is cut into boxes.")
      .def("__init__", make_map, "array"_a, "box"_a, nb::kw_only(), "element_strides"_a = nb::none(),
           "swizzle_bytes"_a = 0, "l2_promotion_bytes"_a = 0, "nan_fill"_a = false,
           "`box` and `element_strides` follow the array's axes. Coordinates and messages go innermost first.");
  nb::class_<Kernel>(module, "Kernel", "One __global__ function of a Module.")
      .def_prop_ro("name", &Kernel::name)
      .def_prop_ro("device", &Kernel::device)
      .def("launch", launch, "arguments"_a, "grid"_a = 1, "block"_a = 1, "cluster"_a = 1, "shared_bytes"_a = 0,
           "dependent_launch"_a = false, "cooperative"_a = false, "stream"_a = nb::none(),
           "Queues the kernel, by default on the first array's current stream.\n\n"
           "An array or a Buffer passes its address, None a null pointer, and a number is converted to its\n"
           "parameter's type. A struct takes bytes or a NumPy scalar.");
}

}  // namespace stile::python
