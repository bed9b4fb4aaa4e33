#include <filesystem>
#include <thread>

#include <malloc.h>

#include "support/runtimes.hpp"
#include "support/values.hpp"
#include "yoke/yoke.hpp"

namespace yoke::test {
namespace {

const Architecture small_network{{8}, {Dense{.units = 8}, LayerNorm{}, Dense{.units = 10}}};

StateDict trained(const Runtime& runtime, const PlanOptions& plan) {
  const Model model(runtime, small_network, {Precision::f64});
  Trainer(model, synthetic_dataset({.samples = 64, .shape = {8}}),
          {.epochs = 1, .optimizer = Optimizer::sgd, .lr = 0.1, .plan = plan})
      .run();
  return model.state_dict();
}

std::ptrdiff_t entries_of(const char* folder) { return std::distance(std::filesystem::directory_iterator(folder), {}); }

YOKE_TEST_ON_EACH_DEVICE(LongRuns);

TEST_P(LongRuns, TakeAMillionStepsInFlatMemory) {
  Trainer trainer(Model(runtime(), {{8}, {Dense{.units = 10}}}), synthetic_dataset({.samples = 10'000, .shape = {8}}),
                  {.epochs = 104, .batch = 1, .optimizer = Optimizer::sgd});
  for (int epoch = 0; epoch < 4; ++epoch) trainer.run_epoch();
  const std::size_t heap = mallinfo2().uordblks;
  const Index allocations = runtime().counters().allocations;
  EXPECT_EQ(trainer.run().size(), 100);
  EXPECT_LT(mallinfo2().uordblks, heap + (1 << 20));
  EXPECT_EQ(runtime().counters().allocations, allocations) << "on any device";
}

TEST(Stress, ARuntimeStartsAndStopsAHundredTimes) {
  const Environment one_core(Variables{{"STARPU_NCPU", "1"}});
  const StateDict expected = trained(Runtime(), {Grain::step, "1"});
  const auto threads = entries_of("/proc/self/task"), files = entries_of("/proc/self/fd");
  for (int start = 0; start < 100; ++start) ASSERT_TRUE(near(trained(Runtime(), {Grain::step, "1"}), expected, 1e-10));
  EXPECT_LE(entries_of("/proc/self/task"), threads + 2);
  EXPECT_LE(entries_of("/proc/self/fd"), files + 2);
}

TEST(Stress, MoreWorkersThanCoresGiveTheSameWeights) {
  const StateDict expected = trained(runtime(), {Grain::step, "1"});
  const Environment crowded(Variables{{"STARPU_NCPU", std::to_string(std::thread::hardware_concurrency() + 6)}});
  const Runtime runtime;
  for (const PlanOptions& plan : {PlanOptions{}, PlanOptions{Grain::layer, "8"}})
    EXPECT_TRUE(near(trained(runtime, plan), expected, 1e-10));
}

}  // namespace
}  // namespace yoke::test
