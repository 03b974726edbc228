// Users' own kernels: compiling, inspecting and loading them.
#include "stile/module.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "stile/cache.hpp"

namespace stile::python {
namespace {

using Options = std::vector<std::string>;

void bind_compiler(nb::module_& module) {
  nb::class_<KernelResources>(module, "KernelResources", "What ptxas says of one kernel.")
      .def_ro("name", &KernelResources::name)
      .def_ro("registers", &KernelResources::registers)
      .def_ro("static_shared_bytes", &KernelResources::static_shared_bytes)
      .def_ro("stack_bytes", &KernelResources::stack_bytes)
      .def_ro("spill_bytes", &KernelResources::spill_bytes);
  nb::class_<Assembly>(module, "Assembly", "A cubin, and ptxas's report on it.")
      .def_prop_ro("cubin", [](const Assembly& self) { return nb::bytes(self.cubin.data(), self.cubin.size()); })
      .def_ro("kernels", &Assembly::kernels)
      .def_ro("warnings", &Assembly::warnings)
      .def(
          "sass", [](const Assembly& self) { return disassemble(self.cubin); }, WithoutGil(), "Needs nvdisasm.");
  module.def(
      "compile_to_ptx",
      [](const std::string& source, std::string_view target, const std::string& name, const Options& options,
         bool scrub) {
        return compile_to_ptx({source, name, options, scrub}, target);
      },
      "source"_a, "target"_a = "sm_90a", nb::kw_only(), "name"_a = "kernel.cu", "options"_a = nb::tuple(),
      "scrub"_a = false, WithoutGil(), "Compiles CUDA C++, with no GPU.");
  module.def("assemble", assemble, "ptx"_a, "target"_a = "sm_90a", nb::kw_only(), "name"_a = "kernel.ptx", WithoutGil(),
             "Assembles PTX, with no GPU.");

  nb::class_<CompileCounts>(module, "CompileCounts", "How many times this process has run each compiler.")
      .def_ro("to_ptx", &CompileCounts::to_ptx)
      .def_ro("to_cubin", &CompileCounts::to_cubin);
  module.def("compile_counts", compile_counts, "A hit in the disk cache does not count.");
}

Module from_file(Device device, nb::handle path) {
  const nb::bytes name(nb::module_::import_("os").attr("fsencode")(path));
  const std::string encoded(name.c_str(), name.size());
  const ReleaseGil release;
  return Module::from_file(device, encoded);
}

}  // namespace

void bind_module(nb::module_& module) {
  bind_compiler(module);
  nb::class_<Module>(module, "Module", "Kernels loaded on one device.")
      .def_static(
          "compile",
          [](Device device, const std::string& source, const std::string& name, const Options& options, bool scrub) {
            return Module::compile(device, {source, name, options, scrub});
          },
          "device"_a, "source"_a, nb::kw_only(), "name"_a = "kernel.cu", "options"_a = nb::tuple(), "scrub"_a = false,
          WithoutGil(),
          "Compiles CUDA C++, which may include <stile/...> headers. Options are NVRTC's, such as '-DTILE=64'.\n\n"
          "With `scrub`, each kernel zeroes its shared memory before it exits.")
      .def_static("from_ptx", &Module::from_ptx, "device"_a, "ptx"_a, nb::kw_only(), "name"_a = "kernel.ptx",
                  WithoutGil())
      .def_static("from_file", from_file, "device"_a, "path"_a, "Loads a .cu or .ptx file.")
      .def("kernel", &Module::kernel, "name"_a, WithoutGil())
      .def_prop_ro("device", &Module::device)
      .def_prop_ro("kernel_names", &Module::kernel_names)
      .def_prop_ro("ptx", &Module::ptx);
}

}  // namespace stile::python
