#include <csignal>
#include <ctime>
#include <future>
#include <thread>

#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/runtimes.hpp"
#include "support/values.hpp"
#include "yoke/data/formats/image_codecs.hpp"
#include "yoke/yoke.hpp"

namespace yoke::test {
namespace {

std::filesystem::path fruit_model() { return source_path("tests/fixtures/format1/model.safetensors"); }

Checkpoint checkpoint_of(const Model& model) {
  return {model.architecture(), Preprocessing(spec_of(model.architecture())), model.state_dict(), model.precision()};
}

/// A model whose outputs are its inputs, or their softmax.
Predictor identity(Index size, Loss loss, std::optional<TargetKind> task = {}, Layer layer = Flatten{}) {
  return Predictor(checkpoint_of(Model(runtime(), {{size}, {std::move(layer)}, loss, task})));
}

Prediction predict(const Predictor& predictor, const Values& x) {
  return predictor.samples(Array({1, std::ssize(x)}, x)).at(0);
}

TEST(Predictor, GivesTheProbabilitiesThatTheLossMeans) {
  const Values logits{0, std::log(3.0)};
  for (const Layer& last : {Layer(Flatten{}), Layer(Softmax{})}) {
    const Prediction prediction = predict(identity(2, Loss::cross_entropy, {}, last), logits);
    EXPECT_EQ(prediction.name, "1");
    EXPECT_NEAR(prediction.probability, 0.75, 1e-6);
    EXPECT_TRUE(near(prediction.values, {0.25, 0.75}, 1e-6));
  }
  EXPECT_TRUE(near(predict(identity(2, Loss::bce), logits).values, {0.5, 0.75}, 1e-6));
  EXPECT_EQ(predict(identity(2, Loss::bce), {50, 60}).index, 1);
  EXPECT_EQ(predict(identity(2, Loss::mse, TargetKind::classify), {-1, 0.5}).values, (Values{0, 0.5}));

  const Prediction binary = predict(identity(1, Loss::bce), {-std::log(3.0)});
  EXPECT_EQ(binary.index, 0);
  EXPECT_NEAR(binary.probability, 0.75, 1e-6);

  const Prediction regression = predict(identity(2, Loss::mse), {-1, 5});
  EXPECT_EQ(regression.index, -1);
  EXPECT_EQ(regression.values, (Values{-1, 5}));
}

TEST(Predictor, NamesASampleByItsPlaceAmongAll) {
  const Model model(runtime(), {{1}, {Embedding{5, 2}, Flatten{}}});
  Values tokens(40);
  tokens[35] = 5;
  EXPECT_THAT([&] { Predictor(checkpoint_of(model)).outputs({Array({40, 1}, tokens)}); },
              throws("counting from sample 32", "sample 3 has token 5"));
}

YOKE_TEST_ON_EACH_DEVICE(Scoring);

TEST_P(Scoring, ChoosesALabelAtEvenOddsHoweverTheModelIsWritten) {
  const Values chances{0.1, 0.4, 0.6, 0.9, 0.45};
  Values logits = chances;
  for (double& p : logits) p = std::log(p / (1 - p));
  const auto squash = [](Scope&, const std::vector<Value>& x) { return std::vector{ops::sigmoid(x[0])}; };
  const std::vector<std::pair<Architecture, Values>> cases{
      {{{1}, {Flatten{}}, Loss::bce}, logits},
      {{{1}, {Sigmoid{}}, Loss::bce}, logits},
      {{.input = {1}, .loss = Loss::bce, .forward = squash}, logits},
      {{{1}, {Flatten{}}, Loss::mse, TargetKind::multilabel}, chances}};
  for (const auto& [architecture, x] : cases) {
    const Dataset data{Array({5, 1}, x), Array({5, 1}, Values{0, 0, 1, 1, 1})};
    const Scores scores =
        score(evaluate(Model(runtime(), architecture), data), data, Preprocessing(spec_of(architecture)));
    EXPECT_EQ(scores.confusion, (std::vector<std::vector<Index>>{{2, 0}, {1, 2}}));
    EXPECT_DOUBLE_EQ(scores.accuracy, 0.8);
  }
}

TEST(Predictor, RefusesBadInputsAndGoesOn) {
  const Predictor predictor(fruit_model());
  EXPECT_THAT([&] { predictor.row({150.0, "long", "smooth"}); }, throws("long"));
  EXPECT_THROW(predictor.row({150.0}), InputError);
  EXPECT_THROW(predictor.image(fruit_model()), InputError);
  EXPECT_THAT([&] { predictor.row({1e300, 7.0, "smooth"}); }, throws<Error>("finite"));
  EXPECT_EQ(predictor.row({150.0, 7.0, "smooth"}).name, "apple");
}

TEST(Predictor, RunsOneTaskForACallAndNothingElse) {
  const auto tasks = [] { return runtime().placement().tasks_on(""); };
  const auto handler = [] {
    struct sigaction action{};
    sigaction(SIGINT, nullptr, &action);
    return action.sa_handler;
  };
  const auto handler_before = handler();
  const Index before = tasks();
  const Predictor predictor(fruit_model());
  predictor.row({70.0, 6.0, "hairy"});
  const Index allocations = runtime().counters().allocations;
  EXPECT_EQ(tasks() - before, 1) << "it calibrated";
  EXPECT_EQ(handler(), handler_before);

  for (int call = 0; call < 50; ++call) predictor.row({70.0 + call, 6.0, "hairy"});
  // Each worker takes its scratch memory when it first runs the task.
  EXPECT_LE(runtime().counters().allocations - allocations, std::ssize(runtime().workers()));

  const std::clock_t busy = std::clock();
  std::this_thread::sleep_for(std::chrono::milliseconds(400));
  EXPECT_LT(std::clock() - busy, CLOCKS_PER_SEC / 20) << "workers spin while idle";
}

YOKE_TEST_ON_EACH_DEVICE(Predicting);

TEST_P(Predicting, GivesEachThreadItsOwnAnswer) {
  const Predictor predictor(read_checkpoint(fruit_model()), runtime());
  const auto answers = [&](int thread) {
    Values all;
    for (int i = 0; i < 60; ++i) all.push_back(predictor.row({80.0 + i, 5.0 + thread, "smooth"}).values[0]);
    return all;
  };
  std::vector<std::future<Values>> threads(8);
  for (int thread = 0; thread < 8; ++thread) threads[thread] = std::async(std::launch::async, answers, thread);
  for (int thread = 0; thread < 8; ++thread) EXPECT_EQ(threads[thread].get(), answers(thread));
  EXPECT_NE(answers(0), answers(1));
}

TEST_P(Predicting, PreparesImagesAsTrainingDidAndLoadsBatchNormExactly) {
  const TemporaryFolder folder;
  std::vector<Array> pictures;
  for (Index n = 0; n < 7; ++n) {
    const Shape shape{9 + n, 14, 3};
    Values pixels = random_values(shape.size(), n);
    for (double& pixel : pixels) pixel = 127 + 127 * pixel;
    pictures.push_back(Array(shape, pixels).converted(DType::u8));
    folder.write(std::string("photos/") + (n < 3 ? "a/" : "b/") + std::to_string(n) + ".png",
                 detail::io::encode_png(pictures.back()));
  }
  const Architecture architecture{
      .input = {3, 6, 6},
      .layers = {Conv2d{.filters = 2, .kernel = 3}, BatchNorm{}, Relu{}, Flatten{}, Dense{.units = 2}},
      .preprocess = R"({"scale": "standard", "invert": true, "resize": "crop"})"};
  const TrainingData data = load_training({.path = folder.path() / "photos"}, spec_of(architecture));
  const Model model(runtime(), architecture);
  Trainer(model, data.train, {.epochs = 3, .batch = 3, .lr = 0.01}).run();
  write_checkpoint(folder.path() / "model", {architecture, data.preprocessing, model.state_dict()});

  const Checkpoint loaded = read_checkpoint(folder.path() / "model");
  const EvaluateOptions whole{.plan = {Grain::step, "1"}};
  const Array expected = evaluate(model, data.train, whole).outputs;
  EXPECT_EQ(values_of(evaluate(loaded.model(runtime()), data.train, whole).outputs), values_of(expected));

  const Predictor predictor(loaded, runtime());
  const std::vector<Prediction> meant = predictor.interpret(expected);
  for (std::size_t n = 0; n < pictures.size(); ++n)
    EXPECT_TRUE(near(predictor.image(pictures[n]).values, meant[n].values, 1e-5));
  EXPECT_EQ(predictor.image(folder.path() / "photos/b/4.png").values, predictor.image(pictures[4]).values);
}

TEST_P(Predicting, GivesAPaddedBatchTheOutputsOfItsSequencesAlone) {
  constexpr Index samples = 70, steps = 6;
  const Model model(runtime(), {{any_steps, 2}, {Lstm{.units = 3}, Dense{.units = 2}}}, {Precision::f64});
  const Predictor predictor(checkpoint_of(model), runtime());
  const Dataset ragged{.features = Array({samples, steps, 2}, random_values(samples * steps * 2, 1)),
                       .lengths = Array(DType::i32, {samples})};
  for (Index n = 0; n < samples; ++n) ragged.lengths.as<std::int32_t>()[n] = n % steps + 1;
  const Array together = predictor.outputs(ragged);
  for (Index n = 0; n < samples; ++n) {
    const Index length = n % steps + 1;
    const Array alone = ragged.features.rows(n, 1).reshaped({steps, 2}).rows(0, length).reshaped({1, length, 2});
    EXPECT_TRUE(near(values_of(predictor.outputs({alone})), values_of(together.rows(n, 1)), 1e-12)) << n;
  }
  EXPECT_EQ(values_of(ragged.features), random_values(samples * steps * 2, 1)) << "the caller's array was overwritten";
}

}  // namespace
}  // namespace yoke::test
