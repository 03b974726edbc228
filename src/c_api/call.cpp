#include "c_api/call.hpp"

#include <algorithm>
#include <cstring>
#include <new>
#include <span>
#include <string>

#include "ops/registry.hpp"
#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile::c_api {
namespace {

// No struct will grow past this, so a larger size is one that was never set.
constexpr std::size_t largest_struct = 1024;

thread_local std::string last_error;

stile_status keep(stile_status status, const char* message) noexcept {
  try {
    last_error = message;
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";  // short enough to need none
  }
  return status;
}

}  // namespace

Call::Call(std::string_view function, const stile_context* context) : function_(function) {
  const stile_context given = read("context", context);
  if (given.device < STILE_SIMULATOR) {
    fail<InvalidArgument>("{}: context->device is {}; use a CUDA ordinal or STILE_SIMULATOR", function, given.device);
  }
  if (given.device != STILE_SIMULATOR) {
    device_ = Device::cuda(given.device);
    context_.stream = Stream(*device_, given.stream);
  } else if (given.stream || given.workspace) {
    fail<InvalidArgument>("{}: the simulator takes no stream and no workspace; leave them NULL", function);
  }
  if (given.backends) context_.backends = ops::parse_backends(given.backends);
  if (given.workspace) {
    context_.workspace = [lent = Workspace{given.workspace, given.workspace_bytes}](std::size_t) { return lent; };
  }
  context_.batch_invariant = given.batch_invariant != 0;
  context_.deterministic = given.deterministic != 0;
  context_.tune = given.tune != 0;
  context_.private_mode = given.private_mode != 0;
  if (given.tenant) context_.tenant = given.tenant;
  if (given.dry_run) context_.dry_run = &given.dry_run->plan;
}

void Call::copy_struct(std::string_view name, const void* given, void* known, std::size_t known_bytes) const {
  if (!given) return;
  const std::size_t size = *static_cast<const std::size_t*>(given);
  if (size == 0 || size > largest_struct || size % sizeof(std::size_t) != 0) {
    fail<InvalidArgument>("{}: {}->size is {}; set it to the struct's sizeof, {}", function_, name, size, known_bytes);
  }
  const std::size_t common = std::min(size, known_bytes);
  const auto newer = std::span(static_cast<const char*>(given), size).subspan(common);
  if (std::ranges::any_of(newer, [](char byte) { return byte != 0; })) {
    fail<InvalidArgument>("{}: {} sets a field past the {} bytes that this version knows; use a newer libstile",
                          function_, name, known_bytes);
  }
  std::memcpy(known, given, common);
}

DType Call::dtype(std::string_view name, int number) const {
  switch (number) {
    case STILE_FLOAT32: return DType::float32;
    case STILE_FLOAT64: return DType::float64;
    case STILE_FLOAT16: return DType::float16;
    case STILE_INT8: return DType::int8;
    case STILE_INT32: return DType::int32;
    case STILE_BFLOAT16: return DType::bfloat16;
    case STILE_INT64: return DType::int64;
    case STILE_INT16: return DType::int16;
    case STILE_UINT8: return DType::uint8;
    case STILE_UINT16: return DType::uint16;
    case STILE_UINT32: return DType::uint32;
    case STILE_UINT64: return DType::uint64;
    case STILE_FLOAT8_E4M3FN: return DType::float8_e4m3fn;
    case STILE_FLOAT8_E5M2: return DType::float8_e5m2;
    case STILE_BOOL: return DType::boolean;
    default: fail<InvalidArgument>("{}: the type of {} is {}; use one of enum stile_dtype", function_, name, number);
  }
}

TensorView Call::view(const void* data, DType dtype, const Dims& shape, const Dims& strides) const {
  return {const_cast<void*>(data), dtype, shape, strides, device_};
}

TensorView Call::tensor(std::string_view name, const stile_tensor* given) const {
  if (!given) fail<InvalidArgument>("{}: {} is NULL; pass a tensor", function_, name);
  const stile_tensor known = read(name, given);
  if (known.rank < 0 || known.rank > Dims::max_rank) {
    fail<InvalidArgument>("{}: {}->rank is {}; it must be from 0 to {}", function_, name, known.rank, Dims::max_rank);
  }
  if (known.rank > 0 && !known.shape) {
    fail<InvalidArgument>("{}: {}->shape is NULL; point it to {} extents", function_, name, known.rank);
  }
  const Dims shape(std::span(known.shape, known.rank));
  if (std::ranges::any_of(shape, [](std::int64_t extent) { return extent < 0; })) {
    fail<InvalidArgument>("{}: {} has shape {}; no extent may be negative", function_, name, to_string(shape));
  }
  return view(known.data, dtype(name, known.dtype), shape,
              known.strides ? Dims(std::span(known.strides, known.rank)) : row_major_strides(shape));
}

std::optional<TensorView> Call::optional(std::string_view name, const stile_tensor* given) const {
  if (!given) return std::nullopt;
  return tensor(name, given);
}

stile_status succeed() noexcept {
  last_error.clear();
  return STILE_OK;
}

stile_status status_of_exception() noexcept {
  try {
    throw;
  } catch (const InvalidArgument& error) {
    return keep(STILE_INVALID_ARGUMENT, error.what());
  } catch (const CompileError& error) {
    return keep(STILE_COMPILE_ERROR, error.what());
  } catch (const Unavailable& error) {
    return keep(STILE_UNAVAILABLE, error.what());
  } catch (const DeviceError& error) {
    return keep(STILE_DEVICE_ERROR, error.what());
  } catch (const NoVerdict& error) {
    return keep(STILE_NO_VERDICT, error.what());
  } catch (const std::bad_alloc&) {
    return keep(STILE_OUT_OF_HOST_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return keep(STILE_OTHER_ERROR, error.what());
  } catch (...) {
    return keep(STILE_OTHER_ERROR, "a backend threw something that is not a std::exception");
  }
}

}  // namespace stile::c_api

int stile_version() { return STILE_VERSION_NUMBER; }

const char* stile_last_error() { return stile::c_api::last_error.c_str(); }
