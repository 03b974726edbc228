#include "cli/command.hpp"
#include "cli/sample_options.hpp"
#include "stile/detail/sample_call.hpp"
#include "stile/error.hpp"
#include "stile/module.hpp"
#include "support/extension.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace stile::cli {
namespace {

std::string summary(const Assembly& assembly) {
  std::string lines;
  for (const KernelResources& kernel : assembly.kernels) {
    lines += text("{}: {} registers, {} bytes of static shared memory, {} of stack, {} spilled\n", kernel.name,
                  kernel.registers, kernel.static_shared_bytes, kernel.stack_bytes, kernel.spill_bytes);
  }
  if (assembly.kernels.empty()) lines += "no kernels\n";
  for (const std::string& warning : assembly.warnings) lines += text("warning: {}\n", warning);
  return lines;
}

class Inspect final : public Command {
 public:
  std::vector<Option> options() override {
    return with_sample_options(call_,
                               {
                                   {"WHAT", &what_, "A .cu or .ptx file, or an op: " + detail::sample_usage(), true},
                                   {"SIZES", &call_.sizes, "The op's sizes"},
                                   {"--source", &show_source_, "Print the CUDA C++"},
                                   {"--ptx", &show_ptx_, "Print the PTX"},
                                   {"--sass", &show_sass_, "Print the SASS, which needs nvdisasm"},
                                   {"--target", &target_, "The architecture to compile for"},
                                   {"-D", &macros_, "Define a macro, as NAME=VALUE"},
                                   {"-I", &folders_, "Search this folder for headers"},
                               });
  }

  Status run() override {
    call_.op = what_;
    const auto backends = target_ == "sm_90a" ? std::vector<std::string>{} : std::vector<std::string>{"portable"};
    if (Plan plan; detail::plan_sample(call_, {.backends = backends, .dry_run = &plan})) {
      show(plan);
    } else if (!call_.sizes.empty() || !(has_extension(what_, ".cu") || has_extension(what_, ".ptx"))) {
      fail<InvalidArgument>("cannot inspect '{}'; give a .cu or .ptx file alone, or one of {}", what_,
                            detail::sample_usage());
    } else if (has_extension(what_, ".cu")) {
      show(Source{read_file(what_), what_});
    } else if (show_source_) {
      fail<InvalidArgument>("{} is PTX, so --source has nothing to show; use --ptx", what_);
    } else {
      show_ptx(read_file(what_), what_);
    }
    return Status::fine;
  }

 private:
  bool wants_summary() const { return !show_source_ && !show_ptx_ && !show_sass_; }

  void show(const Plan& plan) const {
    for (const Plan::Launch& launch : plan.launches) {
      const LaunchConfig& config = launch.config;
      if (wants_summary()) {
        print(text("{} ({}): grid {}, block {}, cluster {}, {} bytes of dynamic shared memory\n", launch.kernel,
                   launch.backend, to_string(config.grid), to_string(config.block), to_string(config.cluster),
                   config.shared_bytes));
      }
      show(launch.source);
    }
    if (wants_summary()) print(text("workspace: {} bytes\n", plan.workspace_bytes));
  }

  void show(Source source) const {
    for (const std::string& macro : macros_) source.options.push_back("-D" + macro);
    for (const std::string& folder : folders_) source.options.push_back("-I" + folder);
    if (show_source_) print(source.text);
    if (!show_source_ || show_ptx_ || show_sass_) show_ptx(compile_to_ptx(source, target_), source.name + "'s PTX");
  }

  void show_ptx(const std::string& ptx, const std::string& name) const {
    if (show_ptx_) print(ptx);
    if (show_sass_) print(disassemble(assemble(ptx, target_, name).cubin));
    if (wants_summary()) print(summary(assemble(ptx, target_, name)));
  }

  std::string what_;
  SampleCall call_;
  bool show_source_ = false, show_ptx_ = false, show_sass_ = false;
  std::string target_ = "sm_90a";
  std::vector<std::string> macros_, folders_;
};

const Registration<Inspect> inspect_command("inspect",
                                            "Show a kernel's registers, shared memory, spills, PTX and SASS");

}  // namespace
}  // namespace stile::cli
