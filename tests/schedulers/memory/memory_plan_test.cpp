// What is planned for an emulated GPU of a few megabytes, from given costs.

#include "yoke/schedulers/memory/memory_plan.hpp"

#include <gmock/gmock.h>

#include "schedulers/given_costs.hpp"
#include "support/values.hpp"
#include "yoke/runtime/starpu/storage.hpp"
#include "yoke/training/training_step.hpp"
#include "yoke/yoke.hpp"

namespace yoke::test {
namespace {

using namespace detail;

/// No link is this slow for a megabyte, nor this fast.
constexpr double slow = 1e6, quick = 1e-3;

class MemoryPlans : public WithGivenCosts {
 protected:
  void use_gpu(int mebibytes, double on_gpu, double update_on_core) {
    use({{"YOKE_EMULATE", "1.01,1"}, {"STARPU_LIMIT_CUDA_MEM", std::to_string(mebibytes)}});
    costs.of_call = [=](const Call& call, const WorkerKind& kind) {
      return kind.name == "cpu1" ? on_gpu : call.phase == Phase::update ? update_on_core : slow;
    };
  }

  static TrainingStep step_of(int layers, int width, Index batch, std::optional<double> clip_norm = {}) {
    Architecture architecture{{width}};
    for (int i = 0; i < layers; ++i) architecture.layers.insert(architecture.layers.end(), {Dense{width}, Gelu{}});
    return {Model(runtime(), architecture),
            synthetic_dataset({.samples = batch, .shape = {width}, .outputs = width}),
            {.batch = batch, .clip_norm = clip_norm}};
  }

  Cut tasks_of(const TrainingStep& step) {
    const Workload workload = step.workload();
    const Cut cut = workload.cut(Grain::step, {{step.feed.batch(), "cpu1"}});
    Calibration calibration(workload, costs, step.feed.batch());
    return MemoryPlan(workload, cut, calibration, Devices::all).cut();
  }
};

std::vector<std::string> offloaded_updates(const Cut& cut) {
  std::vector<std::string> names;
  for (const Run& run : cut.runs) {
    if (run.group == "offloaded update") names.push_back(run.name);
  }
  return names;
}

TEST_F(MemoryPlans, RecomputeActivationsIfThatIsQuickerThanTheLinkAndOtherwiseMoveThem) {
  const auto plan_for = [&](double on_gpu) {
    use_gpu(12, on_gpu, quick);
    return planner(step_of(16, 32, 4096).workload(), 4096, {.shards = "4096@cpu1"}).plan().memory.value();
  };
  const Plan::Memory on_slow_gpu = plan_for(slow);
  EXPECT_EQ(on_slow_gpu.recomputed_calls, 0);
  EXPECT_GT(on_slow_gpu.host_transit, 6 << 20);

  forget_timings();
  const Plan::Memory on_quick_gpu = plan_for(quick);
  EXPECT_GT(on_quick_gpu.recomputed_calls, 8);
  EXPECT_LT(on_quick_gpu.host_transit, on_slow_gpu.host_transit / 4);
}

TEST_F(MemoryPlans, KeepTheFirstLayersAndUpdateTheOthersDuringTheBackwardPass) {
  use_gpu(16, 10, slow);
  const Cut cut = tasks_of(step_of(8, 512, 8));
  const std::vector<std::string> updates = offloaded_updates(cut);
  ASSERT_THAT(updates.size(), testing::AllOf(testing::Gt(2), testing::Lt(8)));
  for (std::size_t i = 0; i < updates.size(); ++i) EXPECT_EQ(updates[i], std::to_string(14 - 2 * i) + ".update");

  const auto first_update = std::ranges::find(cut.runs, "14.update", &detail::Run::name);
  const auto goes_back_through_layer_10 = [](const detail::Run& run) {
    return std::ranges::count(run.calls, "10.backward", &Call::label) > 0;
  };
  EXPECT_TRUE(std::any_of(first_update, cut.runs.end(), goes_back_through_layer_10));
}

TEST_F(MemoryPlans, StartTheNextStepWithoutWaitingForTheHostsWeights) {
  use_gpu(16, 1500, slow);
  const Cut cut = tasks_of(step_of(8, 512, 8));
  ASSERT_FALSE(offloaded_updates(cut).empty());
  for (const detail::Run& run : cut.runs) EXPECT_TRUE(!run.room || run.calls.size() <= 2) << run.name;
  for (const Move& move : cut.runs[0].moves) EXPECT_LT(move.storage->bytes(), 512 * 512 * sizeof(float));
}

TEST_F(MemoryPlans, KeepALastLayerWhoseUpdateWouldHoldUpTheStep) {
  use_gpu(32, 1000, quick);
  costs.of_call = [](const Call& call, const WorkerKind& kind) {
    if (kind.name == "cpu1") return 1000.0;
    return call.phase == Phase::update ? static_cast<double>(call.operands[0].tensor.size()) / 10 : slow;
  };
  Architecture architecture{{256}, std::vector<Layer>(40, Dense{256})};
  architecture.layers.emplace_back(Dense{3072});
  const TrainingStep step{
      Model(runtime(), architecture), synthetic_dataset({.samples = 8, .shape = {256}, .outputs = 3072}), {.batch = 8}};
  EXPECT_THAT(offloaded_updates(tasks_of(step)),
              testing::AllOf(testing::Contains("39.update"), testing::Not(testing::Contains("40.update"))));
}

TEST_F(MemoryPlans, KeepTheFirstLayersIfMostUpdatesAreSlow) {
  use_gpu(32, 1000, quick);
  costs.of_call = [](const Call& call, const WorkerKind& kind) {
    if (kind.name == "cpu1") return 1000.0;
    return call.phase == Phase::update ? static_cast<double>(call.operands[0].tensor.size()) : slow;
  };
  Architecture architecture{{256}};
  for (int i = 0; i < 12; ++i)
    architecture.layers.insert(architecture.layers.end(), {Dense{128}, Dense{512}, Dense{512}});
  const TrainingStep step{
      Model(runtime(), architecture), synthetic_dataset({.samples = 8, .shape = {256}, .outputs = 512}), {.batch = 8}};
  EXPECT_THAT(offloaded_updates(tasks_of(step)),
              testing::AllOf(testing::Contains("35.update"), testing::Not(testing::Contains("3.update"))));
}

TEST_F(MemoryPlans, WithClippingUpdateTheLayersInTheOrderThatTheNextStepNeedsThem) {
  use_gpu(16, 10, slow);
  const std::vector<std::string> updates = offloaded_updates(tasks_of(step_of(8, 512, 8, 1.0)));
  ASSERT_GT(updates.size(), 2);
  EXPECT_EQ(updates.back(), "14.update");
  EXPECT_EQ(updates[updates.size() - 2], "12.update");
}

TEST_F(MemoryPlans, ExpectTheCoresToUpdateNoFasterThanTheHostsMemoryAllows) {
  use_gpu(24, 10, quick);
  costs.of_streamed_byte = 1;
  const TrainingStep step = step_of(12, 384, 8);
  const Plan::Memory memory = planner(step.workload(), 8, {.shards = "8@cpu1"}).plan().memory.value();
  // Adam reads and writes a weight and its two moments, and reads the gradient.
  const double state = 12 * 385 * 384 * 3 * sizeof(float) - static_cast<double>(memory.gpu_state);
  EXPECT_NEAR(memory.updates_on_cores_us, state * 7 / 3, 0.01 * state * 7 / 3);
}

TEST_F(MemoryPlans, LeaveItToDmdaToMoveUpdatesFromSlowCoresToTheGpu) {
  const auto updates_on = [&](double update_on_core) {
    forget_timings();
    use_gpu(24, 10, update_on_core);
    std::map<std::string, Index> counts;
    for (const Placement::Row& row : run(step_of(12, 384, 8).workload(), 8, 1, {.shards = "8@cpu1"}).rows) {
      if (row.task == "offloaded update") counts[row.worker] += row.tasks;
    }
    return counts;
  };
  using testing::ElementsAre, testing::Key;
  EXPECT_THAT(updates_on(1000 * slow), ElementsAre(Key("cpu1")));
  EXPECT_THAT(updates_on(quick), testing::Contains(Key("cpu0")));
}

}  // namespace
}  // namespace yoke::test
