#include "yoke/runtime/support/scoped_variables.hpp"

#include <gtest/gtest.h>

namespace yoke::test {
namespace {

TEST(ScopedVariables, PutBackAVariableThatWasChangedTwice) {
  constexpr const char* name = "SCOPED_BY_A_TEST";
  detail::ScopedVariables outer;
  outer.set(name, "original");
  {
    detail::ScopedVariables inner;
    inner.unset(name);
    inner.set(name, "changed");
    EXPECT_EQ(detail::environment(name), "changed");
  }
  EXPECT_EQ(detail::environment(name), "original");
}

}  // namespace
}  // namespace yoke::test
