// Shards on several GPUs, for which emulated workers with a memory limit stand.

#include "support/runtimes.hpp"
#include "support/values.hpp"
#include "yoke/yoke.hpp"

namespace yoke::test {
namespace {

constexpr Index steps = 3, batch = 8;

struct Trained {
  StateDict weights;
  Index shard_tasks = 0;  ///< on the last worker
};

/// The gradients take 48 MiB, which makes two buckets. The first layer is small.
Trained train(const std::string& shards, std::optional<double> clip_norm) {
  Architecture architecture{{8}, {Dense{8}, Tanh{}, Dense{1024}}};
  for (int i = 0; i < 6; ++i) architecture.layers.insert(architecture.layers.end(), {Tanh{}, Dense{1024}});
  architecture.layers.insert(architecture.layers.end(), {Dropout{0.1}, Dense{4}});
  const Model model(runtime(), architecture, {Precision::f64});
  Trainer trainer(model, synthetic_dataset({.samples = steps * batch, .shape = {8}, .outputs = 4}),
                  {.epochs = 1,
                   .batch = batch,
                   .optimizer = Optimizer::sgd,
                   .lr = 0.1,
                   .clip_norm = clip_norm,
                   .plan = {Grain::step, shards}});
  trainer.run();
  Trained trained{model.state_dict()};
  for (const Placement::Row& row : trainer.placement().rows)
    trained.shard_tasks += row.task == "shard" && row.worker == "cpu4" ? row.tasks : 0;
  return trained;
}

TEST(Buckets, OnFourDevicesGiveTheWeightsOfOne) {
  const Environment four_gpus({{"YOKE_EMULATE", "1,1,1,1,1"}, {"STARPU_LIMIT_CUDA_MEM", "1024"}});
  const std::string on_each = "2@cpu1,2@cpu2,2@cpu3,2@cpu4";
  const Trained plain = train(on_each, {}), clipped = train(on_each, 0.01);
  EXPECT_EQ(plain.shard_tasks, 2 * steps);
  EXPECT_FALSE(near(plain.weights, clipped.weights, 1e-4));
  EXPECT_TRUE(near(plain.weights, train("8@cpu1", {}).weights, 1e-9));
  EXPECT_TRUE(near(clipped.weights, train("8@cpu1", 0.01).weights, 1e-9));
}

TEST(Buckets, AreNotMadeBesideACore) {
  const Environment four_gpus({{"YOKE_EMULATE", "1,1,1,1,1"}, {"STARPU_LIMIT_CUDA_MEM", "1024"}});
  EXPECT_EQ(train("4@cpu0,4@cpu4", {}).shard_tasks, steps);
}

}  // namespace
}  // namespace yoke::test
