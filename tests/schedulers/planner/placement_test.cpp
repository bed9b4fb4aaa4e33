#include <thread>

#include <starpu.h>

#include "schedulers/lopsided.hpp"
#include "support/files.hpp"
#include "support/runtimes.hpp"
#include "support/values.hpp"
#include "yoke/yoke.hpp"

namespace yoke::test {

void LopsidedCopy::cpu(CpuContext&, In<double> x, Out<double> y, int slow_worker) {
  if (starpu_worker_get_id() == slow_worker) std::this_thread::sleep_for(std::chrono::milliseconds(delay_ms));
  std::copy_n(x.data, x.size(), y.data);
}

namespace {

/// Nothing is pinned: only the calibrated models tell dmda that layer 1 is slow on worker 0 and layer 2 on worker 1.
void expect_each_layer_on_its_fast_worker(Grain grain) {
  const Runtime on = runtime();
  const Dataset data = synthetic_dataset({.samples = 80, .shape = {6}, .outputs = 3});
  const auto train = [&](const Layer& first, const Layer& second) {
    const Model model(on, {{6}, {Dense{.units = 5}, first, second, Dense{.units = 3}}}, {Precision::f64});
    Trainer trainer(model, data,
                    {.epochs = 1, .batch = 4, .optimizer = Optimizer::sgd, .lr = 0.1, .plan = {grain, "1"}});
    trainer.run();
    return std::pair(model.state_dict(), trainer.placement());
  };
  const auto [weights, placement] = train(Lopsided{0}, Lopsided{1});

  int lopsided_rows = 0;
  for (const Placement::Row& row : placement.rows) {
    if (!row.task.starts_with("1.") && !row.task.starts_with("2.")) continue;
    ++lopsided_rows;
    EXPECT_EQ(row.worker, on.workers()[row.task.starts_with("1.") ? 1 : 0].name) << row.task;
    EXPECT_EQ(row.tasks, 20);
    if (row.task == "2.forward" || row.task == "1.backward") {
      EXPECT_EQ(row.bytes_moved, sizeof(double) * 20 * 4 * 5) << "the activations of " << row.task;
    }
  }
  EXPECT_EQ(lopsided_rows, 4) << to_string(placement);
  EXPECT_TRUE(near(weights, train(Reshape{{5}}, Reshape{{5}}).first, 1e-12));
}

TEST(Dmda, SendsEachLayerToItsFastEmulatedWorker) {
  const TemporaryFolder cache;
  const Environment emulated(Variables{{"YOKE_EMULATE", "1,1.01"}, {"YOKE_CACHE", cache.path()}});
  expect_each_layer_on_its_fast_worker(Grain::layer);
}

TEST(Dmda, SendsOneLayerToTheCpuAndOneToTheGpu) {
  const TemporaryFolder cache;
  const Environment one_of_each(Variables{{"STARPU_NCPU", "1"}, {"STARPU_NCUDA", "1"}, {"YOKE_CACHE", cache.path()}});
  YOKE_SKIP_WITHOUT_GPU();
  expect_each_layer_on_its_fast_worker(Grain::layer);
}

TEST(Planner, ChoosesLayerGrainWhenLayersPreferDifferentWorkers) {
  const TemporaryFolder cache;
  const Environment emulated(Variables{{"YOKE_EMULATE", "1,1.01"}, {"YOKE_CACHE", cache.path()}});
  expect_each_layer_on_its_fast_worker(Grain::automatic);
}

}  // namespace
}  // namespace yoke::test
