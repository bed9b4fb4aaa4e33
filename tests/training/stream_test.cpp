#include <filesystem>
#include <string>

#include <fmt/core.h>

#include "support/arrangements.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/values.hpp"
#include "yoke/data/formats/image_codecs.hpp"
#include "yoke/yoke.hpp"

namespace yoke::test {
namespace {

constexpr Index batch = 5;

const Architecture small_cnn{{3, 7, 9}, {Conv2d{.filters = 2, .kernel = 3}, Relu{}, Flatten{}, Dense{.units = 3}}};

/// Three classes of noisy PNG files of several sizes.
struct Photos : TemporaryFolder {
  explicit Photos(int count = 46, Index side = 10) {
    for (int n = 0; n < count; ++n) {
      const Shape shape{side + n % 4, side + 2, 3};
      Values pixels = random_values(shape.size(), n);
      for (double& pixel : pixels) pixel = 128 + 127 * pixel;
      write(fmt::format("{}/{}.png", n % 3, n), detail::io::encode_png(Array(shape, pixels).converted(DType::u8)));
    }
  }

  TrainingData load(Streaming stream, const Architecture& architecture = small_cnn) const {
    return load_training({.path = path(), .stream = stream}, spec_of(architecture),
                         {.validation = 0.17, .scale = Scale::standard});
  }
};

/// Small files are decoded many batches at a time, and large ones batch by batch, which goes round the ring of handles.
const Photos& photos(bool large = false) {
  static const Photos small_ones, large_ones(46, 180);
  return large ? large_ones : small_ones;
}

TrainOptions options_for(const PlanOptions& plan, Augmentation augment = {true, true}) {
  return {.epochs = 3,
          .batch = batch,
          .optimizer = Optimizer::sgd,
          .lr = 0.02,
          .augment = augment,
          .seed = 7,
          .plan = plan};
}

Model new_model(const Runtime& runtime, const Architecture& architecture = small_cnn) {
  return {runtime, architecture, {Precision::f64}};
}

StateDict trained(const Runtime& runtime, const Dataset& data, const TrainOptions& options,
                  const Architecture& architecture = small_cnn) {
  const Model model = new_model(runtime, architecture);
  Trainer(model, data, options).run();
  return model.state_dict();
}

void expect_equal_trainings(const Runtime& runtime, const Photos& folder, const TrainOptions& options,
                            const Architecture& architecture = small_cnn) {
  const Dataset streamed = folder.load(Streaming::yes, architecture).train;
  const Dataset resident = folder.load(Streaming::no, architecture).train;
  ASSERT_TRUE(streamed.stream && !resident.stream);
  ASSERT_NE(streamed.size() % batch, 0);
  const StateDict expected = trained(runtime, resident, options, architecture);
  EXPECT_TRUE(near(trained(runtime, streamed, options, architecture), expected, 1e-12));
  EXPECT_FALSE(near(new_model(runtime, architecture).state_dict(), expected, 1e-3));
}

YOKE_TEST_IN_EACH_ARRANGEMENT(Streamed);

TEST_P(Streamed, TrainingEqualsResidentTraining) {
  for (const bool large : {false, true})
    expect_equal_trainings(runtime(), photos(large), options_for(GetParam().plan(batch)));
}

TEST_P(Streamed, EvaluationEqualsResidentEvaluation) {
  const Model model = new_model(runtime());
  const EvaluateOptions options{3, GetParam().plan(3)};
  const Evaluation expected = evaluate(model, photos().load(Streaming::no).validation, options);
  Evaluator evaluator(model, photos().load(Streaming::yes).validation, options);
  for (int run = 0; run < 2; ++run) {
    const Evaluation evaluation = evaluator.run();
    EXPECT_TRUE(near(values_of(evaluation.outputs), values_of(expected.outputs), 1e-12));
    EXPECT_NEAR(evaluation.loss, expected.loss, 1e-12);
  }
}

YOKE_TEST_ON_EACH_DEVICE(Stream);

TEST_P(Stream, AugmentsAsTheResidentGatherDoes) {
  for (const Augmentation augment : {Augmentation{}, {.flip = true}, {.crop = true}, {true, true, true}})
    expect_equal_trainings(runtime(), photos(), options_for({Grain::step, "1"}, augment));
  const Architecture narrower_than_a_crop{{1, 3, 2}, {Flatten{}, Dense{.units = 3}}};
  expect_equal_trainings(runtime(), photos(), options_for({Grain::step, "1"}), narrower_than_a_crop);
}

TEST_P(Stream, StopsAndResumesAtAnyStep) {
  for (const bool large : {false, true}) {
    const Dataset data = photos(large).load(Streaming::yes).train;
    const TrainOptions options = options_for({Grain::step, "2"});
    const Model model = new_model(runtime());
    TrainingState state = Trainer(model, data, options).state();
    while (state.step < options.epochs * (data.size() / batch + 1)) {
      Trainer trainer(model, data, options);
      trainer.restore(state);
      for (int steps : {2, 1}) {
        if (trainer.steps() < options.epochs * trainer.steps_per_epoch())
          trainer.run_epoch([&](Index) { return steps-- > 0; });
      }
      state = trainer.state();
    }
    EXPECT_TRUE(near(model.state_dict(), trained(runtime(), data.resident(), options), 1e-12));
  }
}

TEST_P(Stream, DecodesInTasksAndAllocatesNoTensorOnceWarm) {
  Trainer trainer(new_model(runtime()), photos(true).load(Streaming::yes).train, options_for({Grain::step, "1"}));
  for (int epoch = 0; epoch < 5; ++epoch) trainer.run_epoch();
  const Index before = runtime().counters().allocations;
  trainer.run_epoch();
  EXPECT_EQ(runtime().counters().allocations, before);
  EXPECT_THAT(to_string(trainer.placement()),
              testing::ContainsRegex(GetParam() == Devices::cpu ? "decode_samples +cpu" : "decode_samples +cuda"));
}

TEST_P(Stream, NamesAFileThatIsCorruptOrGone) {
  const Photos folder;
  const Dataset data = load_training({.path = folder.path(), .stream = Streaming::yes}, spec_of(small_cnn)).train;
  const auto epoch_after = [&](const auto& damage) {
    Trainer trainer(new_model(runtime()), data, options_for({Grain::step, "1"}));
    trainer.run_epoch();
    damage();
    trainer.run_epoch();
  };
  const std::filesystem::path file = folder.path() / "1/22.png";
  const std::string bytes = contents(file);
  EXPECT_THAT([&] { epoch_after([&] { folder.write("1/22.png", bytes.substr(0, 90)); }); },
              throws(file.string(), "truncated"));
  folder.write("1/22.png", bytes);
  EXPECT_THAT([&] { epoch_after([&] { std::filesystem::remove(file); }); }, throws(file.string()));
}

TEST(Streaming, WorksUnderThePlannersChoice) { expect_equal_trainings(runtime(), photos(true), options_for({})); }

TEST(Streaming, WorksInATeam) {
  if (std::ranges::count(runtime().workers(), Device::cpu, &Worker::device) < 2) GTEST_SKIP() << "one core";
  expect_equal_trainings(runtime(), photos(true), options_for({Grain::step, "5@team"}));
}

TEST(Streaming, WorksUnderOtherPolicies) {
  for (const char* policy : {"lws", "lookahead"}) {
    const Environment environment(Variables{{"STARPU_SCHED", policy}});
    expect_equal_trainings(runtime(), photos(true), options_for({.shards = "2"}));
  }
}

TEST(Streaming, WorksWithoutCpuWorkers) {
  YOKE_SKIP_WITHOUT_GPU();
  const Environment environment(Variables{{"STARPU_NCPU", "0"}});
  expect_equal_trainings(runtime(), photos(true), options_for({}));
}

TEST(Streaming, FeedsAGpuFromAnArrayThatItCannotHold) {
  YOKE_SKIP_WITHOUT_GPU();
  const Architecture wide{{3, 128, 128}, {MaxPool2d{.kernel = 16}, Flatten{}, Dense{.units = 10}}};
  const Dataset data = synthetic_dataset({.samples = 403, .shape = wide.input});  // 76 MiB
  TrainOptions options = options_for({Grain::step, "1"});
  options.epochs = 1;
  options.batch = 16;
  options.lr = 1e-3;
  const StateDict expected = trained(runtime(Devices::cpu), data, options, wide);
  const Environment environment(Variables{{"STARPU_LIMIT_CUDA_MEM", "64"}});
  EXPECT_TRUE(near(trained(runtime(Devices::cuda), data, options, wide), expected, 1e-10));
}

}  // namespace
}  // namespace yoke::test
