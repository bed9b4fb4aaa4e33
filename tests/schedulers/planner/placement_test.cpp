#include <gmock/gmock.h>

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

}  // namespace
}  // namespace yoke::test
