#include "yoke/schedulers/planner/plan_watch.hpp"

#include <thread>

#include <gmock/gmock.h>

#include "schedulers/given_costs.hpp"

namespace yoke::test {
namespace {

using namespace detail;

/// Steps whose times a test gives. The planner expects 1 ms of four cores, 2 ms of two and 4 ms of one.
class Watched : public testing::Test {
 protected:
  Watched() { watch_.follow(on(4), {on(2), on(1)}); }

  /// Returns the steps that each number of cores did.
  std::map<int, int> run(double seconds, const std::map<int, double>& step_ms) {
    std::map<int, int> steps;
    double ms = 0;
    while (ms < seconds * 1e3) {
      if (watch_.review()) {
        cores = std::stoi(watch_.settings(PlanOptions{}).shards);
        watch_.follow(on(cores), {});
      }
      watch_.pace()->add(1, step_ms.at(cores) * 1e3);
      ++steps[cores];
      ms += step_ms.at(cores);
    }
    return steps;
  }

  int cores = 4;

 private:
  static Plan on(int count) { return {.shards = equal_shards(8, count), .expected_step_us = 4000.0 / count}; }

  PlanWatch watch_;
};

TEST_F(Watched, KeepsAPlanThatIsLateButStillTheBestAndIgnoresAHiccup) {
  EXPECT_EQ(run(5, {{4, 2.2}}).size(), 1);
  EXPECT_EQ(run(0.01, {{4, 500}}).size(), 1);
  EXPECT_EQ(run(5, {{4, 1}}).size(), 1);
}

TEST_F(Watched, FindsThePlanThatSuitsABusyMachineAndLosesLittleInLookingAgain) {
  const std::map<int, double> busy{{4, 12}, {2, 10}, {1, 4.2}};
  run(2, busy);
  EXPECT_EQ(cores, 1);
  const std::map<int, int> steps = run(120, busy);
  EXPECT_GT(steps.at(4), 0);
  EXPECT_GT(steps.at(1), 0.95 * 120e3 / 4.2);
}

TEST_F(Watched, LeavesAPlanThatIsALittleSlowerThanOneWorker) {
  run(3, {{4, 4.3}, {2, 4.4}, {1, 4}});
  EXPECT_EQ(cores, 1);
}

TEST_F(Watched, GoesBackOnceTheMachineIsQuiet) {
  run(2, {{4, 12}, {2, 10}, {1, 4}});
  ASSERT_EQ(cores, 1);
  run(15, {{4, 1}, {2, 2}, {1, 4}});
  EXPECT_EQ(cores, 4);
}

TEST_F(Watched, ReturnsToTheFirstPlanIfTheOthersAreSlowerStill) {
  run(3, {{4, 6}, {2, 9}, {1, 12}});
  EXPECT_EQ(cores, 4);
}

using Alternatives = WithGivenCosts;

TEST_F(Alternatives, AreListedOnlyForAnAutomaticPlan) {
  use({{"STARPU_NCPU", "2"}, {"STARPU_NCUDA", "0"}});
  costs.of_call = [](const Call& call, const WorkerKind&) { return 100.0 * samples_of(call); };
  const Workload workload = Chain{}.workload();
  const Planner automatic = planner(workload, 64);
  ASSERT_EQ(automatic.plan().shards.size(), 2);
  ASSERT_EQ(automatic.alternatives().size(), 1);
  EXPECT_EQ(automatic.alternatives()[0].shards_setting(), "1");
  EXPECT_THAT(planner(workload, 64, {.shards = "2"}).alternatives(), testing::IsEmpty());
}

/// Holds its core until every other shard has run.
struct WaitsForTheOthers {
  static constexpr auto name = "waits_for_the_others";
  static inline std::atomic<int> arrived = 0;
  static void cpu(CpuContext&, Out<float> y, int shards) {
    const bool is_first = arrived++ == 0;
    while (is_first && arrived < shards) std::this_thread::yield();
    y[0] = 0;
  }
};

using SurplusShards = WithGivenCosts;

TEST_F(SurplusShards, GoToTheCoreThatIsFree) {
  constexpr int shards = 12;
  use({{"STARPU_NCPU", "2"}, {"STARPU_NCUDA", "0"}});
  costs.of_call = [](const Call&, const WorkerKind&) { return 100.0; };
  const Workload workload{runtime(), [&](CallGraph& graph) {
                            for (int shard = 0; shard < graph.shards(); ++shard) {
                              graph.select(shard);
                              graph.call<WaitsForTheOthers>(graph.temporary(DType::f32, {1}), shards);
                            }
                          }};
  std::vector<Index> tasks;
  for (const Placement::Row& row : run(workload, shards, 1, {Grain::step, std::to_string(shards)}).rows)
    tasks.push_back(row.tasks);
  EXPECT_THAT(tasks, testing::UnorderedElementsAre(1, shards - 1));
}

}  // namespace
}  // namespace yoke::test
