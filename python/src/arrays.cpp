#include "arrays.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <unordered_map>

#include "dlpack.hpp"
#include "stile/error.hpp"
#include "support/overlap.hpp"
#include "support/text.hpp"

namespace stile::python {

// A class of _frameworks.py, with its methods looked up once.
struct Framework {
  nb::object type;  // held, so that no other type gets its address
  const dlpack::ExchangeApi* exchange;
  nb::object is_negated, objection, current_stream, export_capsule, describe, empty, mark_written;
};

namespace {

constexpr const char* only_as_a_copy =
    "is byte-swapped or not aligned to its elements, or its library exports only a copy; pass a plain array";

bool remembers_arrays = false;  // the GIL guards it
thread_local const ArrayCall* running_call = nullptr;

// Null for a type that is no array.
const Framework* find_framework(nb::handle array) {
  // Never destroyed, since that would come after the interpreter's end. The GIL guards it.
  static auto& known = *new std::unordered_map<PyObject*, Framework>;
  static const Framework* last = nullptr;
  const nb::handle type = array.type();
  if (last && last->type.is(type)) return last;
  if (const auto found = known.find(type.ptr()); found != known.end()) return last = &found->second;

  const nb::object adapter = nb::module_::import_("stile._frameworks").attr("framework_of")(type);
  if (adapter.is_none()) return nullptr;
  const auto method = [&](const char* name) { return nb::getattr(adapter, name, nb::none()); };
  Framework framework{nb::borrow(type),         dlpack::exchange_api_of(type),
                      method("is_negated"),     method("objection"),
                      method("current_stream"), method("export"),
                      method("describe"),       method("empty"),
                      method("mark_written")};
  return &known.emplace(type.ptr(), std::move(framework)).first->second;
}

nb::object current_settings() {
  static nb::handle get;
  if (!get) get = nb::object(nb::module_::import_("stile._context").attr("current").attr("get")).release();
  return get();
}

std::optional<void*> current_stream(const Framework& framework, Device device) {
  if (void* native = nullptr; framework.exchange) {
    if (framework.exchange->current_stream(dlpack::cuda, device.ordinal(), &native) != 0) throw nb::python_error();
    return native;
  }
  const nb::object native = framework.current_stream(device.ordinal());
  if (native.is_none()) return {};
  return reinterpret_cast<void*>(nb::cast<std::uintptr_t>(native));
}

Dims to_dims(nb::handle values) {
  if (nb::len(values) > Dims::max_rank) {
    fail<InvalidArgument>("has {} axes; at most {} are supported, so merge some", nb::len(values), Dims::max_rank);
  }
  return Dims(nb::cast<std::vector<std::int64_t>>(values));
}

DType dtype_of_array(std::string_view name) {
  try {
    return parse_dtype(name);
  } catch (const InvalidArgument&) {
    fail<InvalidArgument>("has dtype {}; convert it to a real type such as float32", name);
  }
}

}  // namespace

bool is_array(nb::handle object) { return find_framework(object) != nullptr; }

DType to_dtype(nb::handle dtype) {
  const nb::object name = nb::module_::import_("stile._frameworks").attr("dtype_name")(dtype);
  return parse_dtype(nb::cast<std::string_view>(name));
}

nb::tuple to_tuple(const Dims& dims) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(dims.rank()));
  for (int axis = 0; axis < dims.rank(); ++axis)
    PyTuple_SetItem(tuple.ptr(), axis, nb::int_(dims[axis]).release().ptr());
  return tuple;
}

ArrayCall::ArrayCall(std::string_view op, nb::handle stream) : op_(op), settings_(current_settings()) {
  if (!settings_.is_none()) read_settings(settings_);
  if (!stream.is_none()) {
    context_.stream = nb::cast<Stream>(nb::module_::import_("stile._context").attr("as_stream")(stream));
  }
}

ArrayCall::Running::Running(const ArrayCall& call) : outer_(std::exchange(running_call, &call)) {}
ArrayCall::Running::~Running() { running_call = outer_; }

void ArrayCall::remember_arrays() { remembers_arrays = true; }

nb::handle ArrayCall::array_behind(const TensorView& view) {
  if (!running_call) return {};
  nb::handle reshaped;
  for (const Result& known : running_call->remembered_) {
    if (known.view.data != view.data || known.view.dtype != view.dtype) continue;
    if (known.view.shape == view.shape && known.view.strides == view.strides) return known.array;
    if (known.view.elements() == view.elements()) reshaped = known.array;
  }
  return reshaped;
}

void ArrayCall::read_settings(nb::handle settings) {
  if (const nb::object stream = settings.attr("stream"); !stream.is_none()) context_.stream = nb::cast<Stream>(stream);
  context_.backends = nb::cast<std::vector<std::string>>(settings.attr("backends"));
  if (const nb::object schedule = settings.attr("gemm_schedule"); !schedule.is_none()) {
    context_.gemm_schedule = GemmSchedule::parse(nb::cast<std::string_view>(schedule));
  }
  workspace_ = settings.attr("workspace");
  context_.batch_invariant = nb::cast<bool>(settings.attr("batch_invariant"));
  context_.deterministic = nb::cast<bool>(settings.attr("deterministic"));
  context_.tune = nb::cast<bool>(settings.attr("tune"));
  context_.dry_run = nb::cast<Plan*>(settings.attr("plan"));
  context_.tenant = nb::cast<std::string>(settings.attr("tenant"));
  context_.private_mode = nb::cast<bool>(settings.attr("private_mode"));
}

// Returns whether the call runs on the library's current stream, which needs no further ordering.
bool ArrayCall::join_stream(const Framework& framework, Device device) {
  if (joined_ == &framework && context_.stream->device() == device) return true;
  const std::optional<void*> own = current_stream(framework, device);
  if (!context_.stream) context_.stream = Stream(device, own.value_or(nullptr));
  if (context_.stream->device() != device) return true;  // the op will refuse it
  must_wait_ |= !own;
  if (own != context_.stream->native()) return false;
  joined_ = &framework;
  return true;
}

ArrayCall::Imported ArrayCall::describe(const Framework& framework, nb::handle array) {
  if (!settings_.is_none()) {
    if (const nb::object kept = settings_.attr("kept"); !kept.is_none()) nb::borrow<nb::list>(kept).append(array);
  }
  if (!framework.describe.is_none()) {
    const nb::object parts = held_.emplace_back(framework.describe(array));
    return {{.data = reinterpret_cast<void*>(nb::cast<std::uintptr_t>(parts[1])),
             .dtype = dtype_of_array(nb::cast<std::string_view>(parts[2])),
             .shape = to_dims(parts[3]),
             .strides = to_dims(parts[4])},
            nb::cast<bool>(parts[5]),
            !array.is(parts[0])};
  }
  if (framework.exchange) {
    dlpack::Tensor tensor;
    if (framework.exchange->view(array.ptr(), &tensor) != 0) throw nb::python_error();
    const TensorView view = dlpack::view_of(tensor);
    if (!view.device) return {view};
    if (join_stream(framework, *view.device)) {
      on_own_stream_ |= array.is(first_);
      return {view};
    }
  } else if (nb::isinstance<BufferView>(array)) {
    return {nb::cast<const BufferView&>(array).view};
  }

  const nb::object place = array.attr("__dlpack_device__")();
  nb::object stream = nb::none();
  if (const auto device = dlpack::device_of(nb::cast<int>(nb::int_(place[0])), nb::cast<int>(place[1]))) {
    on_own_stream_ |= join_stream(framework, *device) && array.is(first_);
    // DLPack calls the default stream 1.
    const auto native = reinterpret_cast<std::uintptr_t>(context_.stream->native());
    if (context_.stream->device() == device) stream = nb::int_(native == 0 ? 1 : native);
  }
  const dlpack::Exported exported = dlpack::open(held_.emplace_back(framework.export_capsule(array, stream)));
  return {dlpack::view_of(exported.tensor), exported.writable, exported.copied};
}

ArrayCall::Imported ArrayCall::import(std::string_view name, nb::handle array, Access access) {
  const Framework* framework = find_framework(array);
  if (!framework) {
    fail<InvalidArgument>("{}: {} is of type {}; pass a NumPy array or one with __dlpack__", op_, name,
                          nb::inst_name(array).c_str());
  }
  if (!first_) first_ = array;
  try {
    // DLPack drops the sign of such a view.
    if (!framework->is_negated.is_none() && framework->is_negated(array).is(Py_True)) {
      throw InvalidArgument("is a lazily negated view; pass its resolve_neg()");
    }
    if (access != Access::pointer || !framework->exchange) {
      const nb::object objection = framework->objection(array, access == Access::write);
      if (!objection.is_none()) throw InvalidArgument(nb::cast<std::string>(objection));
    }
    Imported imported = describe(*framework, array);
    if (array.is(first_)) first_device_ = imported.view.device;
    if (access != Access::read && imported.copied) throw InvalidArgument(only_as_a_copy);
    if (access == Access::write && !imported.writable) throw InvalidArgument("is read-only; pass a writable array");
    if (remembers_arrays) remembered_.push_back({nb::borrow(array), imported.view});
    return imported;
  } catch (const InvalidArgument& error) {
    fail<InvalidArgument>("{}: {} {}", op_, name, error.what());
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    const std::string reason = nb::str(error.value()).c_str();
    fail<InvalidArgument>("{}: {} cannot be read through DLPack ({}); pass a dense array on a CUDA card or the CPU",
                          op_, name, reason.substr(0, reason.find('\n')));
  }
}

std::optional<TensorView> ArrayCall::optional_input(std::string_view name, nb::handle array) {
  if (array.is_none()) return {};
  return input(name, array);
}

TensorView ArrayCall::output(std::string_view name, nb::handle array) {
  const TensorView view = import(name, array, Access::write).view;
  written_.push_back(array);
  return view;
}

ArrayCall::Result ArrayCall::allocate(const Dims& shape, DType dtype) {
  const nb::object array = find_framework(first_)->empty(first_, to_tuple(shape), name_of(dtype));
  Result result{array, describe(*find_framework(array), array).view};
  if (remembers_arrays) remembered_.push_back(result);
  return result;
}

ArrayCall::Result ArrayCall::result(nb::handle out, const Dims& shape, nb::handle out_dtype, DType usual) {
  const DType dtype = out_dtype.is_none() ? usual : to_dtype(out_dtype);
  if (out.is_none()) return allocate(shape, dtype);
  const TensorView view = output("out", out);
  if (!out_dtype.is_none() && view.dtype != dtype) {
    fail<InvalidArgument>("{}: out is {} but the dtype asked for is {}; pass only out", op_, name_of(view.dtype),
                          name_of(dtype));
  }
  return {nb::borrow(out), view};
}

ArrayCall::Result ArrayCall::result_named(std::string_view name, nb::handle given, const Dims& shape, DType dtype) {
  return given.is_none() ? allocate(shape, dtype) : Result{nb::borrow(given), output(name, given)};
}

TensorView ArrayCall::on_device(Device device, std::string_view name, nb::handle array) {
  auto [view, writable, copied] = import(name, array, Access::read);
  if (view.device ? *view.device != device : !device.is_sim()) {
    fail<InvalidArgument>("{}: {} is {}, but the call is on {}; move it there", op_, name,
                          view.device ? "on " + view.device->name() : "in host memory", device.name());
  }
  if (view.device) return view;
  if (copied) fail<InvalidArgument>("{}: {} {}", op_, name, only_as_a_copy);
  if (writable) return loans_.lend(name, view);

  // A kernel that writes to it must not change it.
  const auto [begin, end] = byte_range(view);
  const Buffer& copy = copies_.emplace_back(device, end - begin, name);
  copy.upload(static_cast<char*>(view.data) + begin, copy.bytes());
  view.data = static_cast<char*>(copy.data()) - begin;
  view.device = device;
  return view;
}

void ArrayCall::expect_on_simulator(std::string_view name, nb::handle array) {
  const Imported imported = import(name, array, Access::read);
  if (!imported.view.device && imported.writable) loans_.expect(name, imported.view);
}

std::vector<Buffer> ArrayCall::lent() const {
  std::vector<Buffer> all = loans_.buffers();
  all.insert(all.end(), copies_.begin(), copies_.end());
  return all;
}

Workspace ArrayCall::lend_workspace(nb::handle array) {
  const Device device = first_device_ ? *first_device_ : Device::sim();
  if (nb::isinstance<Buffer>(array)) {
    const auto& buffer = nb::cast<const Buffer&>(array);
    if (buffer.device() == device) return {buffer.data(), buffer.bytes()};
    fail<InvalidArgument>("{}: workspace is on {}; move it to {}", op_, buffer.device().name(), device.name());
  }
  output("workspace", array);
  const TensorView view = on_device(device, "workspace", array);
  const std::int64_t bytes = view.elements() * size_of(view.dtype);
  if (view.strides != row_major_strides(view.shape)) {
    fail<InvalidArgument>("{}: workspace has strides {}; pass a contiguous array", op_, to_string(view.strides));
  }
  // A framework aligns its arrays as it likes, so the head of this one may go unused.
  const auto skipped = std::min<std::int64_t>(-reinterpret_cast<std::uintptr_t>(view.data) % 256, bytes);
  return {static_cast<char*>(view.data) + skipped, static_cast<std::size_t>(bytes - skipped)};
}

// On the library's own stream its allocator is as safe as Stile's pool, and counts the memory as the caller expects.
Workspace ArrayCall::allocate_workspace(std::size_t bytes) {
  const AcquireGil acquire;
  const Result scratch = allocate({static_cast<std::int64_t>(bytes)}, DType::uint8);
  held_.push_back(scratch.array);
  return {scratch.view.data, bytes};
}

void ArrayCall::choose_workspace() {
  if (workspace_ && !workspace_.is_none()) {
    context_.workspace = [lent = lend_workspace(workspace_)](std::size_t) { return lent; };
  } else if (on_own_stream_) {
    context_.workspace = [this](std::size_t bytes) { return allocate_workspace(bytes); };
  }
}

void ArrayCall::mark_written() const {
  for (const nb::handle array : written_) find_framework(array)->mark_written(array);
}

}  // namespace stile::python
