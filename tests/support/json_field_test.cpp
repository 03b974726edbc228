#include "support/json_field.hpp"

#include <gmock/gmock.h>

#include "stile/error.hpp"
#include "support/devices.hpp"

namespace stile {
namespace {

TEST(JsonField, NamesTheCommonSlips) {
  for (const auto& slip : {std::pair{" \n", "it is empty"},
                           {"{\"a\": 1,\n}", "take out the comma"},
                           {"[1, 2, ]", "take out the comma"},
                           {R"({"f32": NaN})", R"(write "nan")"},
                           {R"({"f32": -Infinity})", R"(write "nan", "inf" or "-inf")"},
                           {"[1, 2,", "JSON: parse error at line 1"},
                           {R"({"a": null})", R"("a" is null)"},
                           {"{}", R"("a" is missing)"}}) {
    EXPECT_REFUSED(JsonField::parse(slip.first, "f.json")["a"], InvalidArgument, slip.second);
  }
}

}  // namespace
}  // namespace stile
