#include <cstdlib>

#include <gmock/gmock.h>

#include "support/files.hpp"
#include "support/runtimes.hpp"

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  // Tests neither depend on the user's performance models nor leave any behind.
  const yoke::test::TemporaryFolder cache;
  setenv("YOKE_CACHE", cache.path().c_str(), 1);
  const int status = RUN_ALL_TESTS();
  yoke::test::stop_starpu();
  return status;
}
