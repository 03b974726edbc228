#include "dlpack.hpp"

#include <array>

#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile::python::dlpack {
namespace {

using Code = nb::dlpack::dtype_code;

struct VersionedTensor {
  static constexpr std::uint64_t read_only = 1, copied = 2;

  std::uint32_t major_version, minor_version;
  void *manager, *deleter;
  std::uint64_t flags;
  Tensor tensor;
};

Code code_of(DType dtype) {
  if (dtype == DType::boolean) return Code::Bool;
  if (dtype <= DType::int64) return Code::Int;
  if (dtype <= DType::uint64) return Code::UInt;
  if (dtype == DType::float8_e4m3fn) return Code::Float8_E4M3FN;
  if (dtype == DType::float8_e5m2) return Code::Float8_E5M2;
  return dtype == DType::bfloat16 ? Code::Bfloat : Code::Float;
}

DType dtype_of(nb::dlpack::dtype type) {
  for (int i = dtype_count - 1; i >= 0; --i) {  // the usual types come last
    const auto dtype = static_cast<DType>(i);
    if (Code{type.code} == code_of(dtype) && type.bits == 8 * size_of(dtype) && type.lanes == 1) return dtype;
  }
  fail<InvalidArgument>("has {}-bit elements of DLPack's type {}; convert it to a real type such as float32",
                        type.bits * type.lanes, type.code);
}

// CuPy divides a stride in bytes as an unsigned number, which loses the top bits of a negative one. No true stride has
// a use for them.
Dims strides_of(const Tensor& tensor, int element_bytes) {
  Dims strides;
  for (const std::uint64_t stride : std::span(tensor.strides, tensor.ndim))
    strides.push_back(static_cast<std::int64_t>(stride * element_bytes) / element_bytes);
  return strides;
}

}  // namespace

const ExchangeApi* exchange_api_of(nb::handle type) {
  constexpr const char* capsule_name = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (!PyCapsule_IsValid(capsule.ptr(), capsule_name)) return nullptr;
  const auto* api = static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), capsule_name));
  while (api && api->major_version != 1) api = api->older;
  return api && api->view ? api : nullptr;
}

Exported open(nb::handle capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor")) {
    return {*static_cast<const Tensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"))};
  }
  const auto* managed = static_cast<const VersionedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned"));
  if (!managed) throw nb::python_error();
  if (managed->major_version != 1) fail<InvalidArgument>("uses DLPack {}; Stile reads 1", managed->major_version);
  return {managed->tensor, (managed->flags & VersionedTensor::read_only) == 0,
          (managed->flags & VersionedTensor::copied) != 0};
}

std::optional<Device> device_of(std::int32_t type, std::int32_t id) {
  if (type == cpu || type == cuda_host) return {};
  if (type == cuda || type == cuda_managed) return Device::cuda(id);
  fail<InvalidArgument>("is on a device of DLPack's type {}; move it to a CUDA card or the CPU", type);
}

TensorView view_of(const Tensor& tensor) {
  if (tensor.ndim > Dims::max_rank) {
    fail<InvalidArgument>("has {} axes; at most {} are supported, so merge some", tensor.ndim, Dims::max_rank);
  }
  const Dims shape(std::span<const std::int64_t>(tensor.shape, tensor.ndim));
  const DType dtype = dtype_of(tensor.dtype);
  return {
      .data = static_cast<char*>(tensor.data) + tensor.byte_offset,
      .dtype = dtype,
      .shape = shape,
      .strides = tensor.strides ? strides_of(tensor, size_of(dtype)) : row_major_strides(shape),
      .device = device_of(tensor.device.device_type, tensor.device.device_id),
  };
}

}  // namespace stile::python::dlpack
