// Going on after an exception.

#include <atomic>

#include "support/errors.hpp"
#include "support/runtimes.hpp"
#include "support/values.hpp"
#include "yoke/yoke.hpp"

namespace yoke::test {
namespace {

std::atomic<bool> is_broken = false;

struct FragileCopy {
  static constexpr auto name = "fragile_copy";
  static void cpu(CpuContext&, In<double> x, Out<double> y) {
    if (is_broken) throw Error("the body gave up");
    std::copy_n(x.data, x.size(), y.data);
  }
};

struct Fragile {
  static constexpr auto type = "fragile";
  static Shape set_up(Setup& setup) { return setup.input(); }
  static Recorded record(Pass& pass, const Tensor& x) {
    pass.call<FragileCopy>(x, pass.output());
    return {pass.output(), [](Pass&, const Tensor& dy) { return dy; }};
  }
};

class Recovery : public testing::Test {
 protected:
  ~Recovery() override { is_broken = false; }

  static Model new_model() { return {runtime(Devices::cpu), {{5}, {Fragile{}, Dense{4}}}, {Precision::f64}}; }

  const Dataset data = synthetic_dataset({.samples = 23, .shape = {5}, .outputs = 4});
  const TrainOptions options{.epochs = 2, .batch = 4, .lr = 0.1, .plan = {Grain::step, "1"}};
  Model model = new_model(), undisturbed = new_model();
};

TEST_F(Recovery, ATrainerGoesOnFromWhereItsCallerThrew) {
  const std::vector<EpochResult> expected = Trainer(undisturbed, data, options).run();
  Trainer trainer(model, data, options);
  const auto give_up = [](Index step) { return step < 2 ? true : throw Error("the caller gave up"); };
  EXPECT_THAT([&] { trainer.run_epoch(give_up); }, throws<Error>("the caller gave up"));
  EXPECT_EQ(trainer.steps(), 2);
  const std::vector<EpochResult> epochs = trainer.run();
  EXPECT_EQ(epochs.at(0).loss, expected.at(0).loss);
  EXPECT_TRUE(near(model.state_dict(), undisturbed.state_dict(), 0));
}

TEST_F(Recovery, ATrainerWhoseTaskFailedGoesOnOnlyFromAState) {
  Trainer(undisturbed, data, options).run();
  Trainer trainer(model, data, options);
  trainer.run_epoch();
  const StateDict weights = model.state_dict();
  const TrainingState state = trainer.state();
  is_broken = true;
  EXPECT_THAT([&] { trainer.run_epoch(); }, throws<Error>("the body gave up"));
  is_broken = false;
  EXPECT_THAT([&] { trainer.run_epoch(); }, throws<Error>("the body gave up"));
  model.load_state_dict(weights);
  trainer.restore(state);
  trainer.run();
  EXPECT_TRUE(near(model.state_dict(), undisturbed.state_dict(), 0));
}

TEST_F(Recovery, AFailedStepsResultKeepsItsErrorToItself) {
  const Batch batch{{data.features}, data.targets};
  Stepper step(model, options), expected(undisturbed, options);
  EXPECT_EQ(step(batch).loss(), expected(batch).loss());
  const StateDict weights = model.state_dict();
  const TrainingState state = step.state();
  is_broken = true;
  const StepResult failed = step(batch);
  EXPECT_THAT([&] { step.wait(); }, throws<Error>("the body gave up"));
  is_broken = false;
  model.load_state_dict(weights);
  step.restore(state);
  for (int later = 0; later < 3; ++later) EXPECT_EQ(step(batch).loss(), expected(batch).loss());
  EXPECT_THAT([&] { failed.loss(); }, throws<Error>("the body gave up"));
}

}  // namespace
}  // namespace yoke::test
