// The answers of C++ CuTe, and the inputs that it gets wrong.
#include <nlohmann/json.hpp>
#include <sstream>

#include "layout/helpers.hpp"
#include "support/files.hpp"
#include "support/paths.hpp"

namespace stile::testing {
namespace {

std::vector<nlohmann::json> records_of(const std::string& relative) {
  std::istringstream lines(read_file(shared_path(relative)));
  std::vector<nlohmann::json> records;
  for (std::string line; std::getline(lines, line);) records.push_back(nlohmann::json::parse(line));
  EXPECT_FALSE(records.empty());
  return records;
}

TEST(Conformance, EveryCaseGivesItsExactText) {
  SKIP_WITHOUT_SHARED("layout/cases.jsonl");
  for (const auto& record : records_of("layout/cases.jsonl")) {
    EXPECT_EQ(answer(record["expr"]), record["want"].get<std::string>()) << record["expr"];
  }
}

TEST(Conformance, EveryTrapIsRightOrRefused) {
  SKIP_WITHOUT_SHARED("layout/traps.jsonl");
  for (const auto& record : records_of("layout/traps.jsonl")) {
    const std::string expression = record["expr"];
    SCOPED_TRACE(expression);
    const auto result = unless_refused([&] { return evaluate_layout(expression); });
    if (!result) continue;
    const auto& values = record["values"];
    ASSERT_FALSE(values.is_null());
    const Table table = table_of(std::get<Layout>(*result));
    ASSERT_TRUE(expression.starts_with("left_inverse") ? table.size() >= values.size() : table.size() == values.size());
    for (std::size_t i = 0; i < values.size(); ++i) EXPECT_TRUE(values[i].is_null() || values[i] == table[i]) << i;
  }
}

}  // namespace
}  // namespace stile::testing
