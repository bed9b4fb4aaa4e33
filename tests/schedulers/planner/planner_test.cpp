#include "yoke/schedulers/planner/planner.hpp"

#include "schedulers/given_costs.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/runtimes.hpp"
#include "support/values.hpp"
#include "yoke/schedulers/planner/plan_settings.hpp"
#include "yoke/yoke.hpp"

namespace yoke::test {
namespace {

using namespace detail;
using testing::ElementsAre;

using Planning = WithGivenCosts;

TEST_F(Planning, SizesShardsByTheWorkersSpeeds) {
  emulate("1,3", 1e6);
  const Plan chosen = plan({}, 64);
  EXPECT_EQ(chosen.shards_setting(), "48@cpu0,16@cpu1");
  EXPECT_EQ(plan({}, 64, {chosen.grain, chosen.shards_setting()}).shards, chosen.shards);
  EXPECT_GE(run(Chain().workload(), 64, 10).tasks_on("cpu1"), 10);
}

TEST_F(Planning, GivesNothingToAWorkerThatWouldCostMoreThanItAdds) {
  emulate("1,50", 1e6);
  EXPECT_EQ(plan({}, 128).shards_setting(), "1") << "two samples would save less than the margin for a mix";
  EXPECT_EQ(run(Chain().workload(), 128, 10).tasks_on("cpu1"), 0);
}

TEST_F(Planning, GivesForcedSizesToTheWorkersTheySuit) {
  emulate("3,1", 1000);
  EXPECT_EQ(plan({}, 16, {.shards = "4,12"}).shards_setting(), "4@cpu0,12@cpu1");
}

TEST_F(Planning, CorrectsTheStoredModelsAfterARunThatWasFarOff) {
  emulate("1", 500);
  const auto probes_after_a_run_of = [&](double step_us) {
    {
      const Workload workload = Chain().workload();
      Planner first = planner(workload, 4);
      first.record().correct(first.plan().expected_step_us, step_us);
    }
    costs.timed.clear();
    stop_starpu();
    const Plan next = plan({}, 4);
    EXPECT_TRUE(next.was_measured);
    EXPECT_EQ(next.expected_step_us, step_us);
    return costs.timed.size();
  };
  EXPECT_EQ(probes_after_a_run_of(2500), 0);
  EXPECT_GT(probes_after_a_run_of(20'000), 0);
}

TEST_F(Planning, PutsSeveralShortStepsInOneTask) {
  emulate("1", 10);
  EXPECT_EQ(plan({}, 2).steps_per_task, 200);
  EXPECT_EQ(plan({}, 512).steps_per_task, 1);
}

/// Four cores, on which a layer takes a microsecond for a sample, and as a team a third of that.
class PlanningOnCores : public WithGivenCosts {
 protected:
  void SetUp() override {
    use({{"STARPU_NCPU", "4"}, {"STARPU_NCUDA", "0"}});
    costs.of_call = [](const Call& call, const WorkerKind& kind) {
      return call.phase == Phase::forward ? samples_of(call) / (kind.is_team ? 3.0 : 1.0) : 0;
    };
  }
};

TEST_F(PlanningOnCores, CountsWhatThousandsOfHandlesCost) {
  costs.overheads = {.task = 10, .handle = 4};
  const Chain deep{.layers = 1000};
  EXPECT_EQ(plan(deep, 16).shards.size(), 1) << "a shard's 2,000 handles cost 8 ms, and its samples at most 16";
  EXPECT_EQ(plan(deep, 1024).shards.size(), 4);
}

TEST_F(PlanningOnCores, KeepsOneShardUnlessUntriedShardsWinClearly) {
  costs.of_call = [](const Call& call, const WorkerKind&) {
    return call.phase == Phase::forward ? 5000 + 10.0 * samples_of(call) : 0;
  };
  const Workload workload = Chain().workload();
  const std::vector<Plan> plans = planner(workload, 64).candidates();
  ASSERT_GT(plans.size(), 1);
  EXPECT_EQ(plans[0].shards.size(), 1);
  EXPECT_LT(plans[1].expected_step_us, plans[0].expected_step_us);
}

TEST_F(PlanningOnCores, RecordsNoShardsThatTheirHandlesAloneRuleOut) {
  costs.overheads = {.task = 10, .handle = 40};
  const Workload deep = Chain{.layers = 1000}.workload();
  int most_shards = 0;
  planner({deep.runtime,
           [&](CallGraph& graph) {
             most_shards = std::max(most_shards, graph.shards());
             deep.record(graph);
           }},
          16);
  EXPECT_EQ(most_shards, 2) << "which shows what a shard costs";
}

TEST_F(PlanningOnCores, KeepsOneCopyOfALargeModelsGradients) {
  const Chain large{.layers = 4, .weights = 25'000'000};
  const Workload workload = large.workload();
  const Planner planned = planner(workload, 1024);
  for (const Plan& candidate : planned.candidates()) EXPECT_EQ(candidate.shards.size(), 1) << candidate.settings();
  EXPECT_EQ(plan(large, 1024, {.shards = "4"}).shards.size(), 4) << "unless the user asks for more";
  EXPECT_EQ(plan({.layers = 4, .weights = 1'000'000}, 1024).shards.size(), 4);
}

Trainer trainer(Index batch, const PlanOptions& plan = {}, Index steps = 10) {
  return {Model(runtime(), {{4}, {Dense{.units = 3}}}),
          synthetic_dataset({.samples = steps * batch, .shape = {4}, .outputs = 3}),
          {.epochs = 1, .batch = batch, .plan = plan}};
}

TEST_F(Planning, GivesALargeModelTheCoresAsATeam) {
  use({{"STARPU_NCUDA", "0"}});
  if (!runtime().engine()->kinds().back().is_team) GTEST_SKIP() << "a team needs two cores";
  costs.of_call = [](const Call& call, const WorkerKind& kind) {
    return call.phase == Phase::forward ? samples_of(call) * (kind.is_team ? 6 : 10) : 0;
  };
  EXPECT_EQ(plan({.layers = 4, .weights = 25'000'000}, 1024).shards_setting(), "1024@team");
}

TEST_F(Planning, LeavesEveryCoreFreeForShardsAfterATeamHasRun) {
  use({{"STARPU_NCPU", "2"}, {"STARPU_NCUDA", "0"}});
  const Runtime kept = runtime();
  if (!kept.engine()->kinds().back().is_team) GTEST_SKIP() << "a team needs two cores";
  costs.of_call = [](const Call& call, const WorkerKind& kind) {
    return call.phase != Phase::forward ? 0 : kind.is_team ? 1e5 : 1e6;
  };
  run(Chain().workload(), 2, 200, {.shards = "2@team"});
  const Placement shards = run(Chain().workload(), 2, 10, {.shards = "2"});
  for (const char* core : {"cpu0", "cpu1"}) EXPECT_GT(shards.tasks_on(core), 0) << core;
}

TEST_F(Planning, ATrainerRunsAsManyStepsInATaskAsItsPlanSays) {
  use({{"YOKE_EMULATE", "1"}});
  Trainer training = trainer(2, {.shards = "1"}, 1000);
  training.run();
  EXPECT_LE(training.placement().tasks_on("cpu"), 1000 / training.plan().steps_per_task + 4);
  EXPECT_EQ(training.steps(), 1000);
}

TEST_F(Planning, RefusesAPlanThatItCannotHonour) {
  use({{"YOKE_EMULATE", "1"}});
  for (const auto& [shards, cause] :
       std::vector<std::pair<std::string, std::string>>{{"0", "positive sizes"},
                                                        {"two", "positive sizes"},
                                                        {"4,", "positive sizes"},
                                                        {"9", "too few samples"},
                                                        {"4,3", "add up to 7"},
                                                        {"8@cuda", "the workers here are cpu, cpu0"},
                                                        {"99999999999", "positive sizes"}}) {
    const PlanOptions forced{.shards = shards};
    EXPECT_THAT([&] { trainer(8, forced); }, throws(cause)) << shards;
  }
  const Environment wrong_grain(Variables{{"YOKE_GRAIN", "fine"}});
  EXPECT_THAT([] { trainer(8); }, throws("YOKE_GRAIN", "'fine'"));
  EXPECT_EQ(trainer(8, {Grain::layer}).plan().grain, Grain::layer) << "an option wins over a variable";
}

TEST(Shards, ReadBackFromTheirSettingAndShrinkInProportion) {
  for (const char* setting : {"3", "7,3", "6@cuda,2x2@cpu", "10@team", "2x4,2"}) {
    EXPECT_EQ((Plan{Grain::step, *parse_shards(setting, 10)}.shards_setting()), setting);
  }
  const Shards shards = *parse_shards("12@cuda,2x2@cpu", 16);
  EXPECT_EQ((Plan{Grain::step, scaled_shards(shards, 8)}.shards_setting()), "6@cuda,2x1@cpu");
  EXPECT_THAT(scaled_shards(shards, 1), ElementsAre(Plan::Shard{1, "cuda"}));
}

Architecture small_cnn() {
  return {{3, 20, 20},
          {Conv2d{.filters = 8, .kernel = 3}, Relu{}, MaxPool2d{.kernel = 2}, Conv2d{.filters = 16, .kernel = 3},
           Tanh{}, Flatten{}, Dense{.units = 40}, Dense{.units = 10}}};
}

StateDict trained(Precision precision, const PlanOptions& plan) {
  const Model model(runtime(Devices::cpu), small_cnn(), {precision});
  Trainer(model, synthetic_dataset({.samples = 50, .shape = {3, 20, 20}}),
          {.epochs = 2, .batch = 16, .optimizer = Optimizer::sgd, .lr = 0.05, .plan = plan})
      .run();
  return model.state_dict();
}

TEST(Plans, GiveTheSameBitsWhenForcedOnCpuWorkers) {
  const StateDict first = trained(Precision::f32, {Grain::step, "7"});
  const Environment other_workers(Variables{{"STARPU_NCPU", "3"}, {"STARPU_SCHED", "lws"}});
  EXPECT_TRUE(near(trained(Precision::f32, {Grain::step, "7"}), first, 0));
}

TEST(Plans, MayUseTheCoresAsOneTeam) {
  if (!runtime().engine()->kinds().back().is_team) GTEST_SKIP() << "a team needs two cores";
  for (const auto& [precision, tolerance] : {std::pair(Precision::f64, 1e-10), {Precision::f32, 1e-4}}) {
    const StateDict alone = trained(precision, {Grain::step, "1"});
    EXPECT_TRUE(near(trained(precision, {Grain::step, "16@team"}), alone, tolerance));
    EXPECT_TRUE(near(trained(precision, {Grain::layer, "9@team,7@team"}), alone, tolerance));
  }
  EXPECT_THAT([] { trained(Precision::f32, {.shards = "8@team,8@cpu"}); },
              throws("both the team and single CPU workers"));
}

TEST(Calibration, LeavesWeightsAndTheStepUntouched) {
  const TemporaryFolder cache;
  const Environment uncalibrated(Variables{{"YOKE_CACHE", cache.path()}});
  const Model model(runtime(), small_cnn());
  const StateDict before = model.state_dict();
  const Trainer trainer(model, synthetic_dataset({.samples = 32, .shape = {3, 20, 20}}), {.batch = 8, .lr = 0.1});
  EXPECT_GT(runtime().placement().tasks_on(""), 0);
  EXPECT_TRUE(near(model.state_dict(), before, 0));
  EXPECT_EQ(trainer.state().loss_sum, 0);
  for (const auto& [name, state] : trainer.state().optimizer)
    EXPECT_TRUE(near(values_of(state), Values(state.size()), 0)) << name;
}

}  // namespace
}  // namespace yoke::test
