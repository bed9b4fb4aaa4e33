#include "yoke/runtime/support/printable.hpp"

#include <gtest/gtest.h>

namespace yoke::test {
namespace {

using detail::printable;
using namespace std::string_literals;

TEST(Printable, LeavesTextOfAnyLanguageAsItIs) {
  for (const std::string text : {"", R"(C:\cats "and" dogs)", "crème brûlée", "猫", "قطة", "👩\u200d🔬"})
    EXPECT_EQ(printable(text), text);
}

TEST(Printable, ShowsWhatATerminalWouldObey) {
  EXPECT_EQ(printable("a\tb\r\nc\0d\x7f"s), R"(a\tb\r\nc\u0000d\u007f)");
  EXPECT_EQ(printable("\x1b[31mred\a"), R"(\u001b[31mred\u0007)");
  EXPECT_EQ(printable("\xc2\x9b\xe2\x80\xa8"), R"(\u009b\u2028)");
}

TEST(Printable, ShowsBytesThatAreNotUtf8) {
  EXPECT_EQ(printable("caf\xe9 \x9b \xc0\x9b é\xe7\x8c"), R"(caf\xe9 \x9b \xc0\x9b é\xe7\x8c)");
}

}  // namespace
}  // namespace yoke::test
