// The structures of DLPack 1.x that nanobind does not declare, and tensors read from them.
#pragma once

#include <nanobind/ndarray.h>

#include <cstdint>
#include <optional>

#include "bindings.hpp"
#include "stile/tensor_view.hpp"

namespace stile::python::dlpack {

using Tensor = nb::dlpack::dltensor;

enum DeviceType : std::int32_t { cpu = 1, cuda = 2, cuda_host = 3, cuda_managed = 13 };

// A type's `__dlpack_c_exchange_api__`. Its functions return zero, or else set a Python exception.
struct ExchangeApi {
  std::uint32_t major_version, minor_version;
  const ExchangeApi* older;
  void *allocate, *export_owned, *import_owned;
  int (*view)(PyObject* array, Tensor* out);  // valid while the array is; orders no stream
  int (*current_stream)(std::int32_t device_type, std::int32_t device_id, void** out);
};

// Null if the type has none that Stile can use.
const ExchangeApi* exchange_api_of(nb::handle type);

struct Exported {
  const Tensor& tensor;
  bool writable = true;
  bool copied = false;
};

// Leaves the tensor with the capsule, whose destructor releases it.
Exported open(nb::handle capsule);

// Both throw InvalidArgument with the rest of a sentence that starts with the array's name.
std::optional<Device> device_of(std::int32_t type, std::int32_t id);
TensorView view_of(const Tensor& tensor);

}  // namespace stile::python::dlpack
