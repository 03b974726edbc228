#include <unistd.h>

#include <filesystem>
#include <future>

#include "runtime/compiler/log.hpp"
#include "runtime/compiler/toolkit.hpp"
#include "stile/cache.hpp"
#include "stile/error.hpp"
#include "stile/module.hpp"
#include "support/devices.hpp"
#include "support/environment.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace stile::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr const char* target = "sm_90a";

std::string storing(std::string_view value, std::string_view before = "") {
  return text("{}\nextern \"C\" __global__ void store(int* out) {{ *out = {}; }}\n", before, value);
}

// Each test has an empty cache, and a folder for headers.
class Compiler : public ::testing::Test {
 protected:
  void SetUp() override {
    fs::create_directories(folder / "include");
    setenv("STILE_CACHE_DIR", cache.c_str(), 1);
  }

  void TearDown() override {
    setenv("STILE_CACHE_DIR", usual_cache.c_str(), 1);
    unsetenv("STILE_CACHE_LIMIT_MB");
    fs::remove_all(folder);
  }

  static bool compiles_anew(const Source& source, std::string_view to = target) {
    const CompileCounts before = compile_counts();
    compile_to_ptx(source, to);
    return compile_counts() != before;
  }

  fs::path only_entry() const {
    EXPECT_EQ(cache_status().entries, 1);
    return fs::directory_iterator(cache)->path();
  }

  const std::string usual_cache = environment_variable("STILE_CACHE_DIR");
  const fs::path folder = fs::temp_directory_path() / text("stile compiler test {}", getpid());
  const fs::path cache = folder / "cache";
};

TEST_F(Compiler, NamesTheLineOfAnError) {
  EXPECT_REFUSED(compile_to_ptx({storing("missing"), "mine.cu"}, target), CompileError, "mine.cu(2): error");
  EXPECT_REFUSED(compile_to_ptx({"", "mine.cu", {"--no-such"}}, target), CompileError, "--no-such");
  EXPECT_REFUSED(assemble(".version 8.0\n.target sm_90a\nnonsense", target, "mine.ptx"), CompileError,
                 "mine.ptx, line 3");
  EXPECT_REFUSED(compile_to_ptx({}, "hopper"), InvalidArgument, "target is 'hopper'");
  EXPECT_REFUSED(compile_to_ptx({std::string("\xFF\xFEi\0n\0t\0", 8)}, target), InvalidArgument, "UTF-16");
  EXPECT_REFUSED(compile_to_ptx({"// one\rtwo\r"}, target), InvalidArgument, "CR alone");
  EXPECT_REFUSED(Module::from_file(Device::sim(), "kernel.cubin"), InvalidArgument, ".cu or .ptx");
  EXPECT_EQ(cache_status().entries, 0);
}

TEST_F(Compiler, WritesLayoutsInItsMessagesAsTheyAreTyped) {
  const char* before = R"cu(#include <stile/layout/notation.hpp>
template <stile::Layout> struct Tile {};
using namespace stile;
constexpr Layout layout = "(4,(2,3)):(-6,(3,1))"_layout;)cu";
  EXPECT_REFUSED(compile_to_ptx({storing("Tile<layout>{}", before)}, target), CompileError,
                 "from \"Tile<stile::Layout{(4,(2,3)):(-6,(3,1))}>\" to \"int\"");

  const std::string brackets = R"({(unsigned char)'\001', <31 repetitions of (unsigned char)'\000'>})";
  const std::string later = "{{{{4LL, 2LL}, <31 repetitions of {0LL, 0LL}>}, " + brackets + ", " + brackets + ", 1}}";
  EXPECT_EQ(detail::with_layouts_in_short("P{" + later + ", 4LL}"), "P{(4):(2), 4LL}");
  const std::string cut_short = later.substr(0, later.size() - 1);
  EXPECT_EQ(detail::with_layouts_in_short(cut_short), cut_short);
}

TEST_F(Compiler, TakesAnArchitectureAmongTheOptionsButNeedsPtx) {
  EXPECT_THAT(compile_to_ptx({storing("1"), "a.cu", {"-arch=sm_80"}}, target), HasSubstr(".target sm_80"));
  EXPECT_REFUSED(compile_to_ptx({storing("1"), "a.cu", {"-dlto"}}, target), InvalidArgument, "makes no PTX");
}

TEST_F(Compiler, SaysWhenTheAssemblerIsTooOld) {
  EXPECT_REFUSED(assemble(".version 99.0\n.target sm_90a", target), CompileError, "is older than the compiler");
}

TEST_F(Compiler, ReadsWindowsFilesAlike) {
  const std::string ptx = compile_to_ptx({storing("VALUE", "#define VALUE \\\n 5")}, target);
  EXPECT_THAT(ptx, HasSubstr("\"kernel.cu\""));
  EXPECT_EQ(compile_to_ptx({"\xEF\xBB\xBF" + storing("VALUE", "#define VALUE \\\r\n 5\r")}, target), ptx);
  EXPECT_EQ(assemble("\xEF\xBB\xBF" + ptx, target).cubin, assemble(ptx, target).cubin);
}

TEST_F(Compiler, KeepsAFileNameAsText) {
  const std::string ptx = compile_to_ptx({storing("1", "// é"), "naïve 核\\.cu"}, target);
  EXPECT_EQ(assemble(ptx, target).kernels.size(), 1U);
  EXPECT_REFUSED(compile_to_ptx({storing("1"), "a\"b.cu"}, target), InvalidArgument, "quotation marks");
}

TEST_F(Compiler, OffersEmbeddedAndStandardHeaders) {
  const char* includes = "#include <stile/layout/dtype.hpp>\n#include <cstdint>\n#include <math.h>";
  EXPECT_THAT(compile_to_ptx({storing("std::int32_t{1000} * size_of(stile::DType::int64)", includes)}, target),
              HasSubstr("8000"));
}

TEST_F(Compiler, OffersTheToolkitsHeaders) {
  if (toolkit::include_folders().empty()) GTEST_SKIP() << "CUDA's headers are not installed";
  const char* includes =
      "#include <cstdint>\n#include <cuda.h>\n#include <cuda_bf16.h>\n#include <cuda_fp16.h>\n#include <type_traits>";
  const char* value = "sizeof(CUtensorMap) * sizeof(__half) * sizeof(__nv_bfloat16) + std::is_signed_v<int64_t>";
  EXPECT_THAT(compile_to_ptx({storing(value, includes)}, target), HasSubstr("513"));
}

TEST_F(Compiler, ReportsEachKernelsResources) {
  const Assembly assembly = assemble(compile_to_ptx({R"(
extern "C" __global__ __maxnreg__(24) void crowded(volatile float* x) {
  __shared__ volatile float tile[100];
  float kept[64];
  for (int i = 0; i < 64; ++i) kept[i] = x[i];
  for (int i = 0; i < 64; ++i) x[i] = tile[threadIdx.x] = kept[63 - i];
})"},
                                                    target),
                                     target);
  ASSERT_EQ(assembly.kernels.size(), 1U);
  const KernelResources& kernel = assembly.kernels[0];
  EXPECT_EQ(kernel.name, "crowded");
  EXPECT_EQ(kernel.registers, 24);
  EXPECT_EQ(kernel.static_shared_bytes, 400);
  EXPECT_GE(kernel.stack_bytes, (64 - 24) * 4);
  EXPECT_GE(kernel.spill_bytes, 2 * (64 - 24) * 4);
  EXPECT_TRUE(assembly.cubin.starts_with("\177ELF"));
}

TEST_F(Compiler, HonoursSetmaxnregOrSaysWhyNot) {
  const auto warnings = [](std::string_view bounds) {
    const std::string code =
        text(R"(__global__ {} void k() {{ asm volatile("setmaxnreg.dec.sync.aligned.u32 40;"); }})", bounds);
    return assemble(compile_to_ptx({code}, target), target).warnings;
  };
  EXPECT_THAT(warnings("__launch_bounds__(384, 1)"), IsEmpty());
  EXPECT_THAT(warnings(""), Contains(HasSubstr("setmaxnreg")));
}

TEST_F(Compiler, CompilesFromSeveralThreads) {
  std::vector<std::future<std::string>> results;
  results.reserve(4);
  for (int i = 0; i < 4; ++i) {
    results.push_back(std::async(std::launch::async, [i] {
      std::string ptx = compile_to_ptx({storing(std::to_string(7000 + i % 3))}, target);
      assemble(ptx, target);
      return ptx;
    }));
  }
  for (int i = 0; i < 4; ++i) EXPECT_THAT(results[i].get(), HasSubstr(std::to_string(7000 + i % 3)));
  EXPECT_EQ(cache_status().entries, 6);
}

TEST_F(Compiler, KeysTheCacheBySourceNameOptionsAndTarget) {
  const std::string code = storing("1");
  EXPECT_TRUE(compiles_anew({code}));
  EXPECT_FALSE(compiles_anew({code}));
  EXPECT_TRUE(compiles_anew({storing("2")}));
  EXPECT_TRUE(compiles_anew({code, "other.cu"}));
  EXPECT_TRUE(compiles_anew({code, "kernel.cu", {"-DA"}}));
  EXPECT_TRUE(compiles_anew({code}, "sm_80"));
}

TEST_F(Compiler, NoticesAnEditToAnyIncludedFile) {
  const std::string include = folder / "include";
  write_file(folder / "include/outer.h", "#pragma once\n#  include \"inner.h\"\n#include \"../include/outer.h\"");
  const std::string angled = storing("VALUE", "#include <outer.h>");
  const std::vector<Source> sources = {
      {angled, "a.cu", {"-I" + include}},
      {angled, "a.cu", {"--include-path=" + include}},
      {angled, "a.cu", {"-I", include}},
      {storing("VALUE", "#include \"include/outer.h\""), folder / "a.cu"},
      {storing("VALUE"), "a.cu", {"--pre-include=" + include + "/outer.h"}},
      {storing("VALUE", "#define NAME <outer.h>\n#include NAME"), "a.cu", {"-I" + include}},
  };
  for (const char* value : {"4321", "8765"}) {
    write_file(folder / "include/inner.h", text("#ifndef VALUE\n#define VALUE {}\n#endif", value));
    for (const Source& source : sources) EXPECT_THAT(compile_to_ptx(source, target), HasSubstr(value)) << source.text;
  }
  EXPECT_FALSE(compiles_anew(sources.front()));
}

TEST_F(Compiler, NoticesAHeaderThatAppears) {
  const Source source{
      storing("VALUE", "#if __has_include(\"new.h\")\n#define VALUE 4321\n#else\n#define VALUE 8765\n#endif"),
      folder / "a.cu"};
  EXPECT_THAT(compile_to_ptx(source, target), HasSubstr("8765"));
  write_file(folder / "new.h", "");
  EXPECT_THAT(compile_to_ptx(source, target), HasSubstr("4321"));
}

TEST_F(Compiler, RebuildsADamagedEntry) {
  compile_to_ptx({storing("8765")}, target);
  const std::string another = read_file(only_entry());
  fs::remove(only_entry());
  const Source source{storing("4321")};
  const std::string ptx = compile_to_ptx(source, target), entry = read_file(only_entry());
  std::string altered = entry;
  altered.replace(altered.rfind("4321"), 4, "4322");
  for (const std::string& damaged : {std::string(), entry.substr(0, entry.size() / 2), altered, another}) {
    write_file(only_entry(), damaged);
    EXPECT_EQ(compile_to_ptx(source, target), ptx);
    EXPECT_EQ(read_file(only_entry()), entry);
  }
}

TEST_F(Compiler, WorksWithACacheFolderThatCannotBeMade) {
  write_file(cache, "a file in the way");
  EXPECT_FALSE(cache_status().writable);
  EXPECT_THAT(compile_to_ptx({storing("4321")}, target), HasSubstr("4321"));
}

TEST_F(Compiler, ReadsAReadOnlyCache) {
  compile_to_ptx({storing("1")}, target);
  fs::permissions(cache, static_cast<fs::perms>(0555));
  // Permissions do not bind root.
  const uid_t user = geteuid();
  constexpr uid_t nobody = 65534;
  if (user == 0 && seteuid(nobody) != 0) GTEST_SKIP() << "cannot give up root";
  EXPECT_FALSE(compiles_anew({storing("1")}));
  EXPECT_THAT(compile_to_ptx({storing("4321")}, target), HasSubstr("4321"));
  EXPECT_EQ(seteuid(user), 0);
  EXPECT_EQ(cache_status().entries, 1);
  fs::permissions(cache, fs::perms::owner_all);
}

TEST_F(Compiler, KeepsItsEntriesWhenOneIsLargerThanTheLimit) {
  setenv("STILE_CACHE_LIMIT_MB", "1", 1);
  compile_to_ptx({storing("1")}, target);
  fs::last_write_time(only_entry(), fs::file_time_type::clock::now() - std::chrono::hours(1));
  const Assembly large =
      assemble(".version 8.0\n.target sm_90a\n.address_size 64\n.visible .global .b8 table[2000000] = {1};", target);
  EXPECT_GT(large.cubin.size(), 1U << 20);
  EXPECT_FALSE(compiles_anew({storing("1")}));
}

TEST_F(Compiler, EvictsWhatWasUsedLongestAgoAndNothingElse) {
  setenv("STILE_CACHE_LIMIT_MB", "1", 1);
  const auto now = fs::file_time_type::clock::now();
  compile_to_ptx({storing("1")}, target);
  fs::last_write_time(only_entry(), now - std::chrono::hours(2));
  const fs::path stale = cache / (std::string(64, '0') + ".stile"), foreign = cache / "notes.txt";
  for (const fs::path& path : {stale, foreign}) {
    write_file(path, std::string(1 << 20, ' '));
    fs::last_write_time(path, now - std::chrono::hours(1));
  }
  EXPECT_FALSE(compiles_anew({storing("1")}));
  EXPECT_TRUE(compiles_anew({storing("2")}));
  EXPECT_FALSE(fs::exists(stale));
  EXPECT_TRUE(fs::exists(foreign));
  EXPECT_FALSE(compiles_anew({storing("1")}));

  setenv("STILE_CACHE_LIMIT_MB", "1GB", 1);
  EXPECT_REFUSED(cache_status(), InvalidArgument, "STILE_CACHE_LIMIT_MB is '1GB'");
}

}  // namespace
}  // namespace stile::testing
