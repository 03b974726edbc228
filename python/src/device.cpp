// Devices, streams and buffers.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arrays.hpp"
#include "stile/error.hpp"
#include "stile/simulator.hpp"
#include "support/overlap.hpp"
#include "support/text.hpp"

namespace stile::python {
namespace {

template <class T>
auto info(T DeviceInfo::*member) {
  return [member](Device device) { return device.info().*member; };
}

void bind_device_class(nb::module_& module) {
  nb::class_<Device>(module, "Device", "A CUDA card or the simulator.")
      .def(
          "__init__", [](Device* self, std::string_view name) { new (self) Device(Device::parse(name)); }, "name"_a,
          "'sim', 'cuda' or 'cuda:1'.")
      .def_static("cuda", &Device::cuda, "ordinal"_a = 0)
      .def_static("sim", &Device::sim, "An H100 simulated on the CPU.")
      .def_static("best", &Device::best, "The first card if there is one, else the simulator.")
      .def_static("cuda_count", &Device::cuda_count, "Zero when there is no driver.")
      .def_prop_ro("is_sim", &Device::is_sim)
      .def_prop_ro("ordinal", &Device::ordinal)
      .def_prop_ro("name", &Device::name)
      .def_prop_ro("model", info(&DeviceInfo::name), "Such as 'NVIDIA H100 80GB HBM3'.")
      .def_prop_ro("compute_capability", info(&DeviceInfo::compute_capability), "90 for Hopper.")
      .def_prop_ro("sm_count", info(&DeviceInfo::sm_count))
      .def_prop_ro("shared_bytes_per_block", info(&DeviceInfo::shared_bytes_per_block))
      .def_prop_ro("l2_bytes", info(&DeviceInfo::l2_bytes))
      .def("__eq__", &Device::operator==, nb::is_operator(), nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__", [](Device device) { return device.is_sim() ? 0 : 1 + device.ordinal(); })
      .def("__repr__", [](Device device) { return text("stile.Device('{}')", device.name()); });
}

void bind_stream(nb::module_& module) {
  nb::class_<Stream>(module, "Stream", "An ordered queue of work.")
      .def(
          "__init__",
          [](Stream* self, Device device, std::uintptr_t native) {
            if (native != 0 && device.is_sim()) throw InvalidArgument("the simulator has no native streams; pass 0");
            new (self) Stream(device, reinterpret_cast<void*>(native));
          },
          "device"_a, "native"_a = 0, "Borrows a cudaStream_t. Zero is the device's default stream.")
      .def_static("create", &Stream::create, "device"_a)
      .def_prop_ro("device", &Stream::device)
      .def_prop_ro("native", [](const Stream& stream) { return reinterpret_cast<std::uintptr_t>(stream.native()); })
      .def("synchronize", &Stream::synchronize, WithoutGil());
}

std::size_t bytes_of(const TensorView& view) { return view.elements() * size_of(view.dtype); }

Buffer borrow(nb::handle array, std::string_view name) {
  ArrayCall call("borrow");
  const TensorView view = call.output("array", array);
  if (view.device) fail<InvalidArgument>("borrow: array is on {}; use its own address", view.device->name());
  const auto [begin, end] = byte_range(view);
  if (begin != 0)
    throw InvalidArgument("borrow: array must start at its lowest address; pass one that is not reversed");
  return Buffer::borrow(view.data, end, name);
}

void upload(const Buffer& buffer, nb::handle array, std::size_t offset) {
  const nb::object dense = nb::module_::import_("numpy").attr("ascontiguousarray")(array);
  ArrayCall call("upload");
  const TensorView view = call.input("array", dense);
  const ReleaseGil release;
  buffer.upload(view.data, bytes_of(view), offset);
}

nb::object download(const BufferView& source) {
  nb::object array =
      nb::module_::import_("numpy").attr("empty")(to_tuple(source.view.shape), name_of(source.view.dtype));
  ArrayCall call("numpy");
  const TensorView view = call.input("array", array);
  {
    const ReleaseGil release;
    source.buffer.download(view.data, bytes_of(view));
  }
  return array;
}

void bind_buffer(nb::module_& module) {
  nb::class_<Buffer> buffer(module, "Buffer", "Device memory, aligned to 256 bytes.");
  nb::class_<BufferView>(module, "TensorView", "A Buffer seen as a row-major array. Ops and kernels take it as one.")
      .def_ro("buffer", &BufferView::buffer)
      .def_prop_ro("dtype", [](const BufferView& self) { return name_of(self.view.dtype); })
      .def_prop_ro("shape", [](const BufferView& self) { return to_tuple(self.view.shape); })
      .def("numpy", download, nb::sig("def numpy(self) -> typing.Any"), "A copy in host memory.");
  buffer.def(nb::init<Device, std::size_t, std::string_view>(), "device"_a, "bytes"_a, "name"_a = "")
      .def_static("borrow", borrow, "array"_a, "name"_a = "", nb::keep_alive<0, 1>(),
                  "A host array's own memory, at an address that kernels on the simulator can reach.")
      .def_prop_ro("device", &Buffer::device)
      .def_prop_ro("bytes", &Buffer::bytes)
      .def_prop_ro("address", [](const Buffer& self) { return reinterpret_cast<std::uintptr_t>(self.data()); })
      .def("upload", upload, "array"_a, "offset"_a = 0, "Copies a host array's elements in row-major order.")
      .def("fill", &Buffer::fill, "byte"_a, WithoutGil())
      .def(
          "view",
          [](const Buffer& self, nb::handle dtype, const std::vector<std::int64_t>& shape) {
            return BufferView{self, TensorView::of(self, to_dtype(dtype), Dims(shape))};
          },
          "dtype"_a, "shape"_a);
}

// A long simulation shows its progress, and Ctrl-C ends it.
void watch_long_simulations() {
  SimulatorOptions options = default_simulator_options();
  options.progress = progress_on_standard_error(/*quiet_seconds=*/5);
  options.interrupted = [] {
    const AcquireGil acquire;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    return false;
  };
  set_default_simulator_options(options);
  nb::module_::import_("atexit").attr("register")(nb::cpp_function([] { set_default_simulator_options({}); }));
}

}  // namespace

void bind_device(nb::module_& module) {
  bind_device_class(module);
  bind_stream(module);
  bind_buffer(module);
  watch_long_simulations();
}

}  // namespace stile::python
