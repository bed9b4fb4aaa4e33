#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/runtimes.hpp"
#include "yoke/runtime/starpu/inventory.hpp"

namespace yoke::test {
namespace {

TEST(RuntimeOptions, WinOverTheEnvironment) {
  const TemporaryFolder folder;
  const Environment environment({{"STARPU_NCPU", "1"}, {"STARPU_SCHED", "eager"}, {"YOKE_EMULATE", "1,2"}});
  const Runtime on({.cpu_workers = 3,
                    .gpus = 0,
                    .scheduler = "lws",
                    .emulate = std::vector<double>(),
                    .cache = folder.path() / "cache",
                    .trace = folder.path() / "trace.json"});
  EXPECT_EQ(on.workers().size(), 3);
  EXPECT_FALSE(on.emulated());
  EXPECT_EQ(detail::take_inventory(on).scheduler, "lws");
  EXPECT_EQ(detail::take_inventory(on).why_no_gpu, "RuntimeOptions::gpus is 0");
  EXPECT_TRUE(std::filesystem::exists(folder.path() / "trace.json"));
}

TEST(RuntimeOptions, LeaveTheRestToTheEnvironment) {
  const Environment environment(Variables{{"STARPU_SCHED", "eager"}});
  const Runtime on({.emulate = {{1, 2.5}}});
  EXPECT_EQ(on.workers().at(1).slowdown, 2.5);
  EXPECT_EQ(detail::take_inventory(on).scheduler, "eager");
}

TEST(RuntimeOptions, AreRefusedByName) {
  stop_starpu();
  EXPECT_THAT([] { Runtime({.cpu_workers = -1}); }, throws("RuntimeOptions::cpu_workers=-1"));
  EXPECT_THAT([] { Runtime({.cpu_workers = 0, .gpus = 0}); }, throws("cpu_workers=0", "gpus is 0"));
  EXPECT_THAT([] { Runtime({.scheduler = "dmdaa"}); }, throws("did you mean 'dmda"));
  EXPECT_THAT([] { Runtime({.emulate = {{1, 0.5}}}); }, throws("RuntimeOptions::emulate", "'0.5'"));
}

TEST(RuntimeOptions, CannotChangeARunningStarpu) {
  stop_starpu();
  const Runtime first({.cpu_workers = 1, .gpus = 0});
  EXPECT_EQ(Runtime().workers().size(), 1);
  EXPECT_EQ(Runtime({.cpu_workers = 1}).workers().size(), 1);
  EXPECT_THAT([] { Runtime({.cpu_workers = 2}); }, throws("RuntimeOptions::cpu_workers", "first Runtime"));
}

}  // namespace
}  // namespace yoke::test
