#include <cstdlib>

#include <gmock/gmock.h>

#include "support/files.hpp"

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  // Tests neither depend on the user's performance models nor leave any behind.
  const yoke::test::TemporaryFolder cache;
  setenv("YOKE_CACHE", cache.path().c_str(), 1);
  return RUN_ALL_TESTS();
}
