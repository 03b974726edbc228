#include "support/files.hpp"

#include <gmock/gmock.h>

#include "stile/error.hpp"

namespace stile {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(Files, RoundTripEveryByte) {
  const std::string path = ::testing::TempDir() + "stile_files_test", contents("a\0\r\n\xff", 5);
  write_file(path, contents);
  EXPECT_EQ(read_file(path), contents);
  write_file(path, {});
  EXPECT_EQ(read_file(path), "");
  std::remove(path.c_str());
}

TEST(Files, ErrorsNameThePathAndTheCause) {
  EXPECT_THAT([] { read_file("no/such.ptx"); },
              ThrowsMessage<InvalidArgument>(HasSubstr("no/such.ptx: cannot read: No such file")));
  EXPECT_THAT([] { read_file("."); }, ThrowsMessage<InvalidArgument>(HasSubstr("Is a directory")));
}

}  // namespace
}  // namespace stile
