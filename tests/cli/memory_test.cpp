#include "cli/workspace.hpp"

namespace yoke::test {
namespace {

using LargeModel = Workspace;

TEST_F(LargeModel, IsSavedResumedAndUsedWithoutASecondCopy) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "a sanitizer holds on to freed memory";
#endif
  constexpr double weight_megabytes = 6000.0 * 6000 * sizeof(float) / 1e6;
  folder.write("large.json", R"({"input": [4], "layers": [
      {"type": "dense", "units": 6000}, {"type": "dense", "units": 6000}, {"type": "dense", "units": 3}]})");
  const auto peak_of = [&](const std::string& command) {
    return peak_megabytes("STARPU_NCUDA=0 STARPU_NCPU=1 yoke " + command);
  };
  const std::string options = " --data fruit.csv --batch 1000 --shards 1 --grain step ";
  const double idle = peak_of("train model.json" + options + "--epochs 1 --out small");
  const auto copies_of_weights = [&](const std::string& command) {
    return (peak_of(command) - idle) / weight_megabytes;
  };

  // Adam keeps two moments beside each weight and its gradient.
  EXPECT_LT(copies_of_weights("train large.json" + options + "--epochs 1 --out m"), 4.6);
  EXPECT_LT(copies_of_weights("train large.json" + options + "--epochs 2 --out m --resume"), 4.6);
  EXPECT_LT(copies_of_weights("train large.json" + options + "--epochs 1 --init m"), 4.6);
  EXPECT_LT(copies_of_weights("predict m fruit.csv"), 1.3);
  EXPECT_LT(copies_of_weights("eval m --data fruit.csv"), 1.3);
}

TEST_F(LargeModel, LetsGoOfTheCheckpointThatItResumed) {
  output_of("yoke train model.json --data fruit.csv --epochs 1 --out m");
  const std::string open_files = output_of(
      "yoke train model.json --epochs 100000000 --out m --resume >log & trap 'kill -KILL $!' EXIT\n"
      "until grep -qs 'epoch 2/' log; do kill -0 $!; sleep 0.01; done; readlink /proc/$!/fd/* || true");
  EXPECT_THAT(open_files, testing::HasSubstr("/log"));
  EXPECT_THAT(open_files, testing::Not(testing::HasSubstr("/m (deleted)")));
}

}  // namespace
}  // namespace yoke::test
