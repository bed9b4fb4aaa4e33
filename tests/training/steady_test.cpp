#include <malloc.h>

#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/runtimes.hpp"
#include "support/values.hpp"
#include "yoke/yoke.hpp"

namespace yoke::test {
namespace {

YOKE_TEST_ON_EACH_DEVICE(SteadySteps);

TEST_P(SteadySteps, AllocateAndMoveNothing) {
  const Environment one_core(
      Variables{{"STARPU_NCPU", "1"}});  // each further worker warms up when it first gets a task
  for (const Grain grain : {Grain::layer, Grain::step}) {
    const Model model(runtime(), read_model_file(source_path("examples/models/two_conv.json")));
    Trainer trainer(model, synthetic_dataset({.samples = 13, .shape = {1, 28, 28}}),
                    {.batch = 2, .plan = {grain, "1"}});
    for (int epoch = 0; epoch < 4; ++epoch) trainer.run_epoch();
    const Counters before = runtime().counters();
    trainer.run_epoch();
    EXPECT_EQ(runtime().counters().allocations, before.allocations);
    EXPECT_LE(runtime().counters().bytes_moved - before.bytes_moved, 32) << "the epoch's two totals, there and back";
  }
}

TEST_P(SteadySteps, KeepMemoryFlat) {
  const Model model(runtime(), {{8}, {Dense{.units = 8}, Relu{}, Dense{.units = 10}}});
  Trainer trainer(model, synthetic_dataset({.samples = 12'000, .shape = {8}}),
                  {.batch = 4, .plan = {Grain::layer, "2"}});
  const std::size_t before = mallinfo2().uordblks;
  std::size_t most = 0;
  trainer.run_epoch([&](Index step) {
    if (step % 100 == 0) most = std::max(most, mallinfo2().uordblks);
    return true;
  });
  ASSERT_GT(trainer.placement().tasks_on(""), 60'000);
  EXPECT_LT(most, before + (8 << 20)) << "a task in flight takes about 2 kB";
}

TEST_P(SteadySteps, GoOnFromWhereTheyWereStopped) {
  const Dataset data = synthetic_dataset({.samples = 41, .shape = {8}});
  const TrainOptions options{.epochs = 2, .batch = 4, .schedule = Schedule::cosine, .plan = {Grain::layer, "1"}};
  const auto model = [] { return Model(runtime(), {{8}, {Dense{.units = 10}}}); };
  const Model whole = model(), parts = model();
  const double loss = Trainer(whole, data, options).run().front().loss;

  Trainer first(parts, data, options), second(parts, data, options);
  EXPECT_FALSE(first.run_epoch([](Index step) { return step < 7; }).finished);
  second.restore(first.state());
  EXPECT_EQ(second.run().front().loss, loss);
  EXPECT_TRUE(near(parts.state_dict(), whole.state_dict(), 0));
}

TEST(Trainer, RefusesOptionsAndDataThatDoNotFit) {
  const Model model(runtime(), {{2, 3, 4}, {Flatten{}, Dense{.units = 3}}});
  const auto data = [](const Shape& shape, Index outputs = 3) {
    return synthetic_dataset({.samples = 30, .shape = shape, .outputs = outputs});
  };
  const auto refusal = [&](const Dataset& given, const TrainOptions& options = {}) {
    return [=] { Trainer(model, given, options); };
  };
  EXPECT_THAT(refusal(data({4, 3, 2})), throws("[4,3,2]", "[2,3,4]"));
  EXPECT_THAT(refusal(data({24}, 9)), throws("has class", "3 outputs"));
  EXPECT_THAT(refusal({data({24}).features}), throws("no labels"));
  EXPECT_THAT(refusal({}), throws("no samples"));
  EXPECT_THAT(refusal(data({24}), {.batch = 0}), throws("batch"));
  EXPECT_THAT(refusal(data({24}), {.lr = NAN}), throws("learning rate"));
  EXPECT_THAT(refusal(data({24}), {.momentum = 0.9}), throws("momentum applies only"));
}

}  // namespace
}  // namespace yoke::test
