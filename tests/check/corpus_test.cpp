// The conformance corpus, under the checks: outputs as an H100 gave them, and exactly the expected findings.
#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <filesystem>

#include "check/findings.hpp"
#include "launch/npy.hpp"
#include "stile/launch_file.hpp"
#include "support/files.hpp"
#include "support/json_field.hpp"
#include "support/paths.hpp"
#include "support/text.hpp"

namespace stile::testing {
namespace {

// With no corpus there is one case, which is skipped.
std::vector<std::string> cases_in(const std::vector<std::string>& folders) {
  std::set<std::string> cases;
  for (const std::string& folder : folders) {
    std::error_code missing;
    for (const auto& entry : std::filesystem::directory_iterator(shared_path("ptx/" + folder), missing)) {
      cases.insert(folder + "/" + entry.path().filename().string());
    }
  }
  if (cases.empty()) return {"missing"};
  return {cases.begin(), cases.end()};
}

std::string name_of_case(const ::testing::TestParamInfo<std::string>& test) {
  return test.param.substr(test.param.find('/') + 1);
}

double value_at(const std::string& data, std::size_t at, const std::string& type) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, &data[at], type == "float32" ? 4 : 2);
  if (type != "float16") return std::bit_cast<float>(type == "bfloat16" ? bits << 16 : bits);
  const std::uint32_t magnitude = bits & 0x7fff, sign = bits >> 15 << 31;
  if (magnitude >= 0x7c00) return std::bit_cast<float>(sign | 0x7f800000 | magnitude << 13);
  return std::bit_cast<float>(sign | magnitude << 13) * 0x1p112;
}

void expect_output(const std::string& got, const std::string& want, const JsonField& output) {
  ASSERT_EQ(got.size(), want.size());
  const double relative = output["rtol"].number(), absolute = output["atol"].number();
  if (relative == 0 && absolute == 0) {
    EXPECT_EQ(std::mismatch(got.begin(), got.end(), want.begin()).first - got.begin(), std::ssize(got))
        << "is the first byte that differs";
    return;
  }
  const std::string& type = output["as"].string();
  for (std::size_t at = 0; at < got.size(); at += type == "float32" ? 4 : 2) {
    const double value = value_at(got, at, type), expected = value_at(want, at, type);
    if (value == expected || (std::isnan(value) && std::isnan(expected))) continue;
    ASSERT_NEAR(value, expected, absolute + relative * std::abs(expected)) << "at byte " << at;
  }
}

class Corpus : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { SKIP_WITHOUT_SHARED("ptx"); }
  static std::string path_of(const std::string& file) { return shared_path("ptx/" + GetParam() + "/" + file); }
  static JsonField expectations() { return JsonField::parse(read_file(path_of("expect.json")), "expect.json"); }
};

class CorrectCorpus : public Corpus {};
class FaultyCorpus : public Corpus {};

TEST_P(CorrectCorpus, GivesItsOutputsAndNoFinding) {
  const LaunchFile launch(path_of("launch.json"), Device::sim());
  const Checker checker;
  launch.run(checker.stream());
  EXPECT_EQ(checker.report().verdict(), Verdict::clean) << checker.report().text();
  for (const auto& [name, output] : expectations()["outputs"].members()) {
    SCOPED_TRACE(name);
    std::string got(launch.buffer(name).bytes(), '\0');
    launch.buffer(name).download(got.data(), got.size());
    expect_output(got, launch::parse_npy(read_file(path_of(output["file"].string())), name).data, output);
  }
}

TEST_P(FaultyCorpus, GivesItsFindingAndNoOtherKind) {
  const CheckReport report = check_launch_file(path_of("launch.json"));
  EXPECT_EQ(report.verdict(), Verdict::findings) << report.text();
  std::set<std::string> kinds;
  for (const JsonField& finding : expectations()["findings"].elements()) {
    std::vector<int> lines{static_cast<int>(finding["line"].number())};
    if (const auto other = finding.find("other_line")) lines.push_back(static_cast<int>(other->number()));
    EXPECT_TRUE(has_finding(report, finding["kind"].string(), "kernel.cu", lines)) << report.text();
    kinds.insert(finding["kind"].string());
  }
  EXPECT_EQ(kinds_in(report), kinds) << report.text();
}

INSTANTIATE_TEST_SUITE_P(All, CorrectCorpus, ::testing::ValuesIn(cases_in({"run", "leaks"})), name_of_case);
INSTANTIATE_TEST_SUITE_P(All, FaultyCorpus, ::testing::ValuesIn(cases_in({"faults"})), name_of_case);

}  // namespace
}  // namespace stile::testing
