#include "yoke/schedulers/planner/planner.hpp"

#include <thread>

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

/// Sleeps in proportion to its samples, so that its cost does not depend on how busy the machine is.
struct Sleep {
  static constexpr auto name = "sleep";
  static inline std::atomic<Index> largest_shard, microseconds_per_sample;
  static void cpu(CpuContext&, In<double, 2> x, Out<double, 2> y) {
    largest_shard = std::max<Index>(largest_shard, x.extent(0));
    std::this_thread::sleep_for(std::chrono::microseconds(microseconds_per_sample * x.extent(0)));
    std::copy_n(x.data, x.size(), y.data);
  }
};

struct Sleepy {
  static constexpr auto type = "sleepy";
  Shape set_up(Setup& setup) const { return setup.input(); }
  Recorded record(Pass& pass, const Tensor& x) const {
    const Tensor y = pass.output();
    pass.call<Sleep>(x, y);
    return {y};
  }
};

/// Starts with no stored models.
class Planning : public testing::Test {
 protected:
  void emulate(const std::string& factors, Index microseconds_per_sample) {
    environment_.emplace(Variables{{"YOKE_EMULATE", factors}, {"YOKE_CACHE", cache_.path()}});
    Sleep::microseconds_per_sample = microseconds_per_sample;
    Sleep::largest_shard = 0;
  }

  static Trainer trainer(Index batch, const PlanOptions& plan = {}, Index steps = 10) {
    const Model model(runtime(), {{4}, {Sleepy{}, Dense{.units = 3}}}, {Precision::f64});
    return {model,
            synthetic_dataset({.samples = steps * batch, .shape = {4}, .outputs = 3}),
            {.epochs = 1, .batch = batch, .plan = plan}};
  }

 private:
  TemporaryFolder cache_;
  std::optional<Environment> environment_;
};

TEST_F(Planning, SizesShardsByTheWorkersSpeeds) {
  emulate("1,3", 1000);
  Trainer training = trainer(64);
  const Plan plan = training.plan();
  ASSERT_EQ(plan.shards.size(), 2) << plan.settings();
  EXPECT_EQ(plan.shards[0].workers, "cpu0");
  EXPECT_NEAR(plan.shards[0].samples, 48, 3);
  training.run();
  EXPECT_GE(training.placement().tasks_on("cpu1"), 10);
  EXPECT_EQ(trainer(64, {plan.grain, plan.shards_setting()}).plan().shards, plan.shards);
}

TEST_F(Planning, GivesNothingToAWorkerThatWouldCostMoreThanItAdds) {
  emulate("1,50", 1000);
  Trainer training = trainer(16);
  training.run();
  EXPECT_EQ(training.placement().tasks_on("cpu1"), 0) << training.plan().settings();
}

TEST_F(Planning, GivesForcedSizesToTheWorkersTheySuit) {
  emulate("3,1", 1000);
  EXPECT_EQ(trainer(16, {.shards = "4,12"}).plan().shards_setting(), "4@cpu0,12@cpu1");
}

TEST_F(Planning, ExtrapolatesFromSmallProbesAndRemembersThem) {
  emulate("1", 2000);
  const Plan plan = trainer(4096, {}, 1).plan();
  EXPECT_LE(Sleep::largest_shard, 16);
  EXPECT_FALSE(plan.was_measured);
  EXPECT_NEAR(plan.expected_step_us, 4096 * 2000, 4096 * 1000);

  stop_starpu();
  Sleep::largest_shard = 0;
  EXPECT_EQ(trainer(4096, {}, 1).plan().expected_step_us, plan.expected_step_us);
  EXPECT_EQ(Sleep::largest_shard, 0);
}

TEST_F(Planning, CorrectsTheStoredModelsAfterARunThatWasFarOff) {
  emulate("1", 500);
  const double predicted = trainer(4).plan().expected_step_us;
  Sleep::microseconds_per_sample = 5000;
  trainer(4, {}, 16).run();
  stop_starpu();
  const Plan next = trainer(4).plan();
  EXPECT_TRUE(next.was_measured);
  EXPECT_GT(next.expected_step_us, 3 * predicted);
}

TEST_F(Planning, PutsSeveralShortStepsInOneTask) {
  emulate("1", 0);
  Trainer training = trainer(2, {}, 1000);
  training.run();
  EXPECT_GT(training.plan().steps_per_task, 1);
  EXPECT_LE(training.placement().tasks_on("cpu"), 1000 / training.plan().steps_per_task + 4);
  EXPECT_EQ(training.steps(), 1000);
}

TEST_F(Planning, RefusesAPlanThatItCannotHonour) {
  emulate("1", 0);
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
