// Python's arrays as the operands of one call.
#pragma once

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "bindings.hpp"
#include "stile/context.hpp"
#include "stile/tensor_view.hpp"
#include "support/host_loans.hpp"

namespace stile::python {

struct Framework;

// stile.TensorView: a view that keeps its buffer alive.
struct BufferView {
  Buffer buffer;
  TensorView view;
};

bool is_array(nb::handle object);
// From a name, or a type of NumPy, PyTorch or JAX.
DType to_dtype(nb::handle dtype);
nb::tuple to_tuple(const Dims& dims);

// The first array decides the kind of the results and, unless a stile.Context names one, the stream.
class ArrayCall {
 public:
  struct Result {
    nb::object array;
    TensorView view;
  };

  struct Imported {
    TensorView view;
    bool writable = true;
    bool copied = false;
  };

  // `stream`, unless None, outranks the context's.
  explicit ArrayCall(std::string_view op, nb::handle stream = nb::none());
  ArrayCall(const ArrayCall&) = delete;

  TensorView input(std::string_view name, nb::handle array) { return import(name, array, Access::read).view; }
  std::optional<TensorView> optional_input(std::string_view name, nb::handle array);
  TensorView output(std::string_view name, nb::handle array);
  // `out`, or a new array if that is None. Its type is `out_dtype`, or `usual` if that is None.
  Result result(nb::handle out, const Dims& shape, nb::handle out_dtype, DType usual);
  // The same for an output of any name, whose type the caller cannot choose but by passing one.
  Result result_named(std::string_view name, nb::handle given, const Dims& shape, DType dtype);
  // For a tile kernel, which may or may not write to it. It is never copied, and may require a gradient.
  Imported pointer(std::string_view name, nb::handle array) { return import(name, array, Access::pointer); }
  // For a user's kernel on `device`, which may or may not write to it. Host memory is lent to the simulator.
  TensorView on_device(Device device, std::string_view name, nb::handle array);
  // Before the first on_device of a call whose host arrays may overlap, for each of them.
  void expect_on_simulator(std::string_view name, nb::handle array);
  std::vector<Buffer> lent() const;

  // Calls `work` with the context, and without the GIL.
  template <class Work>
  void run(const Work& work) {
    choose_workspace();
    {
      const Running running(*this);
      const ReleaseGil release;
      work(std::as_const(context_));
      if (must_wait_ && !context_.dry_run) context_.stream->synchronize();
    }
    mark_written();
  }

  // Backends written in Python are given the caller's own arrays, so once there is one, calls remember them.
  static void remember_arrays();
  // The array behind an operand of the call that this thread is running. Null if there is none.
  static nb::handle array_behind(const TensorView& view);

 private:
  enum class Access { read, write, pointer };

  class Running {
   public:
    explicit Running(const ArrayCall& call);
    ~Running();
    Running(const Running&) = delete;

   private:
    const ArrayCall* outer_;
  };

  void read_settings(nb::handle settings);
  Imported import(std::string_view name, nb::handle array, Access access);
  Imported describe(const Framework& framework, nb::handle array);
  bool join_stream(const Framework& framework, Device device);
  Result allocate(const Dims& shape, DType dtype);
  void choose_workspace();
  Workspace lend_workspace(nb::handle array);
  Workspace allocate_workspace(std::size_t bytes);
  void mark_written() const;

  std::string_view op_;
  Context context_;
  nb::object settings_;
  nb::object workspace_;
  nb::handle first_;
  std::optional<Device> first_device_;
  const Framework* joined_ = nullptr;  // a library whose current stream is known to be the call's
  bool on_own_stream_ = false;         // the call runs on the first array's current stream
  bool must_wait_ = false;             // some array's library cannot be told of work in flight
  std::vector<nb::handle> written_;
  std::vector<nb::object> held_;
  HostLoans loans_;
  std::vector<Buffer> copies_;  // of read-only host arrays
  std::vector<Result> remembered_;
};

}  // namespace stile::python
