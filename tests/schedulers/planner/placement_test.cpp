#include <gmock/gmock.h>

#include "runtime/codelets.hpp"
#include "schedulers/given_costs.hpp"

namespace yoke::test {
namespace {

using namespace detail;

class Dmda : public WithGivenCosts {
 protected:
  /// Nothing is pinned: only the calibrated costs tell dmda that layer 0 is slow on worker 0 and layer 1 on worker 1.
  void expect_each_layer_on_its_fast_worker(Grain grain) {
    constexpr int batch = 4, steps = 10;
    costs.of_call = [](const Call& call, const WorkerKind& kind) {
      return call.label == std::to_string(kind.workers[0]) + ".forward" ? 1e9 : 1;
    };
    const Placement placement = run(Chain{.layers = 2, .layers_differ = true}.workload(), batch, steps, {grain, "1"});

    std::map<std::string, Index> runs;
    for (const Placement::Row& row : placement.rows) runs[row.task + " on " + row.worker] += row.tasks;
    const std::vector<Worker> workers = runtime().workers();
    EXPECT_EQ(runs["0.forward on " + workers[1].name], steps) << to_string(placement);
    EXPECT_EQ(runs["1.forward on " + workers[0].name], steps) << to_string(placement);
    const auto second = std::ranges::find(placement.rows, "1.forward", &Placement::Row::task);
    ASSERT_NE(second, placement.rows.end());
    EXPECT_GE(second->bytes_moved, sizeof(float) * batch * steps) << "the first layer's outputs";
  }
};

TEST_F(Dmda, SendsEachLayerToItsFastEmulatedWorker) {
  use({{"YOKE_EMULATE", "1,1.01"}});
  expect_each_layer_on_its_fast_worker(Grain::layer);
}

TEST_F(Dmda, SendsOneLayerToTheCpuAndOneToTheGpu) {
  YOKE_SKIP_WITHOUT_GPU();
  use({{"STARPU_NCPU", "1"}, {"STARPU_NCUDA", "1"}});
  expect_each_layer_on_its_fast_worker(Grain::layer);
}

TEST_F(Dmda, GetsLayerGrainWhenLayersPreferDifferentWorkers) {
  use({{"YOKE_EMULATE", "1,1.01"}});
  expect_each_layer_on_its_fast_worker(Grain::automatic);
}

TEST_F(Dmda, KeepsAStepWithoutACudaBodyOnTheCores) {
  YOKE_SKIP_WITHOUT_GPU();
  use({{"STARPU_NCPU", "1"}, {"STARPU_NCUDA", "1"}});
  costs.of_call = [](const Call&, const WorkerKind&) { return 100; };
  const Tensor x(runtime(), DType::f64, {1}), y(runtime(), DType::f64, {1});
  const Workload workload{runtime(), [&](CallGraph& graph) {
                            graph.select(0);
                            graph.label("0.forward", Phase::forward);
                            graph.call<AddScaled>(x, 1.0, y);
                          }};
  Execution execution(workload.runtime.engine(), workload.runtime.devices());
  execution.submit(Planner(workload, 1, PlanOptions{}, training_trial_budget, &costs).compile(execution, 1));
  execution.wait();
  EXPECT_EQ(execution.placement().tasks_on(Device::cpu), 1);
}

/// One task, which takes a second on the first worker and a second and a half on the other.
class WholeStep : public WithGivenCosts {
 protected:
  static constexpr Index batch = 4;
  const PlanOptions one_shard{Grain::step, "1"};

  void SetUp() override { emulate("1,1.5", 1e6 / batch); }

  /// Plans a step, and has four of its tasks in a row take a hundred times as long on the first worker.
  Program disturbed(const Workload& workload, Execution& execution) {
    Program program = planner(workload, batch, one_shard).compile(execution, batch);
    for (int task = 0; task < 4; ++task) program.tasks[0]->estimates[0]->observe(1e8);
    return program;
  }

  std::vector<std::string> workers_tried() {
    const Workload workload = Chain().workload();
    const Planner with_trials(workload, batch, one_shard, training_trial_budget, &costs);
    std::vector<std::string> names;
    for (const Worker& worker : workload.runtime.workers()) {
      if (plan({}, batch, {Grain::step, "4@" + worker.name}).was_measured) names.push_back(worker.name);
    }
    return names;
  }
};

TEST_F(WholeStep, StartsOnAWorkerThatAnEarlierRunFoundBusy) {
  {
    const Workload workload = Chain().workload();
    Execution execution(workload.runtime.engine(), workload.runtime.devices());
    disturbed(workload, execution);
  }
  costs.timed.clear();
  stop_starpu();
  EXPECT_EQ(run(Chain().workload(), batch, 1, one_shard).tasks_on("cpu0"), 1);
}

TEST_F(WholeStep, ReturnsToAWorkerThatWasBusy) {
  const Workload workload = Chain().workload();
  Execution execution(workload.runtime.engine(), workload.runtime.devices());
  const Program program = disturbed(workload, execution);
  int steps = 0;
  for (; steps < 2000 && execution.placement().tasks_on("cpu0") == 0; ++steps) {
    program.tasks[0]->estimates[1]->set(1.5e6);
    execution.submit(program);
    execution.wait();
  }
  EXPECT_THAT(steps, testing::AllOf(testing::Gt(500), testing::Lt(2000)));
}

TEST_F(WholeStep, StartsWhereItRanFastestAndNotWhereItsCallsDid) {
  const Workload workload = Chain().workload();
  planner(workload, batch, {Grain::step, "4@cpu0"}).record().step_time->set(2e6);
  EXPECT_EQ(run(workload, batch, 1, one_shard).tasks_on("cpu1"), 1);
}

TEST_F(WholeStep, IsTriedOnEachKindOfWorkerWhoseProbesAreClose) {
  emulate("1,1.5,20", 100);
  EXPECT_THAT(workers_tried(), testing::ElementsAre("cpu0", "cpu1"));
}

TEST_F(WholeStep, IsTriedOnAGpuWhoseProbesWereFarSlower) {
  emulate("1,20", 100);
  const Environment as_a_gpu(Variables{{"STARPU_LIMIT_CUDA_MEM", "1024"}});
  EXPECT_THAT(workers_tried(), testing::ElementsAre("cpu0", "cpu1"));
}

}  // namespace
}  // namespace yoke::test
