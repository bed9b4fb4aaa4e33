#include <gmock/gmock.h>
#include <starpu.h>

#include "support/programs.hpp"

namespace yoke::test {
namespace {

TEST(Fxt, StarpusOwnReaderFindsTheTasksInItsTrace) {
#ifdef STARPU_USE_FXT
  if (!std::filesystem::exists(YOKE_FXT_TOOL)) GTEST_SKIP() << "StarPU's tools are on the machine that built this";
  const TemporaryFolder folder;
  const auto model = folder.write("m.json", R"({"input": [6], "layers": [{"type": "dense", "units": 3}]})");
  const Outcome outcome = run_program(
      {"yoke", "train", model, "--data", "synthetic:16", "--epochs", "1", "--grain", "layer", "--shards", "1"},
      {{"STARPU_FXT_TRACE", "1"}, {"STARPU_FXT_PREFIX", folder.path()}, {"STARPU_FXT_SUFFIX", "trace"}});
  ASSERT_EQ(outcome.status, 0) << outcome.err;

  const Outcome read = run_program({YOKE_FXT_TOOL, "-i", folder.path() / "trace_0", "-d", folder.path()});
  ASSERT_EQ(read.status, 0) << read.err;
  EXPECT_THAT(contents(folder.path() / "tasks.rec"), testing::HasSubstr("Name: 0.backward"));
#else
  GTEST_SKIP() << "this StarPU was built without FxT";
#endif
}

}  // namespace
}  // namespace yoke::test
