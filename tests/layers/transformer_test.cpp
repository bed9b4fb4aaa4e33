#include <cmath>

#include "support/arrangements.hpp"
#include "support/errors.hpp"
#include "support/values.hpp"
#include "yoke/yoke.hpp"

namespace yoke::test {
namespace {

const Architecture small_gpt = parse_model(R"({"input": [6], "layers": [
    {"type": "embedding", "tokens": 11, "features": 8}, {"type": "position_embedding", "steps": 6},
    {"type": "residual", "layers": [{"type": "rms_norm"}, {"type": "attention", "heads": 4, "key_heads": 2,
                                     "causal": true, "rotary": 100, "dropout": 0.2}]},
    {"type": "dense", "units": 11}]})");

Dataset tokens(Index samples) { return synthetic_dataset(SyntheticOptions::for_model(spec_of(small_gpt), samples)); }

YOKE_TEST_IN_EACH_ARRANGEMENT(Transformers);

TEST_P(Transformers, TrainAlikeWithDropoutAndIgnoredLabels) {
  Architecture architecture = small_gpt;
  architecture.loss_function = [](const std::vector<Value>& y, const Value& labels) {
    return ops::cross_entropy(y[0], labels, {.ignore_index = 3, .label_smoothing = 0.1});
  };
  const auto trained = [&](const Runtime& on, const PlanOptions& plan) {
    const Model model(on, architecture, {Precision::f64});
    Trainer(model, tokens(12), {.epochs = 2, .batch = 6, .optimizer = Optimizer::sgd, .lr = 0.5, .plan = plan}).run();
    return model.state_dict();
  };
  EXPECT_TRUE(
      near(trained(runtime(), GetParam().plan(6)), trained(test::runtime(Devices::cpu), {Grain::step, "1"}), 1e-10));
}

YOKE_TEST_ON_EACH_DEVICE(TransformerLayers);

TEST_P(TransformerLayers, HaveRightGradientsOnRandomTokens) {
  for (const WrongGradient& wrong : check_gradients(runtime(), small_gpt)) ADD_FAILURE() << to_string(wrong);
}

TEST_P(TransformerLayers, RefuseATokenOutOfRangeAndGoOn) {
  const Model model(runtime(), small_gpt);
  const StateDict before = model.state_dict();
  const Dataset data = tokens(3);
  Stepper step(model);
  data.features.as<std::int32_t>()[14] = 11;
  const auto refusal = throws("layer 0 (embedding): sample 2 has token 11", "from 0 to 10");
  EXPECT_THAT([&] { step({{data.features}, data.targets}); }, refusal);
  EXPECT_THAT([&] { step.outputs({{data.features}}); }, refusal);
  EXPECT_THAT([&] { Trainer(model, data, {}); }, refusal);
  EXPECT_TRUE(near(model.state_dict(), before, 0));
  EXPECT_EQ(step.steps(), 0);

  data.features.as<std::int32_t>()[14] = 10;
  EXPECT_TRUE(std::isfinite(step({{data.features}, data.targets}).loss()));
  Trainer trainer(model, data, {});
  data.features.as<std::int32_t>()[14] = 11;
  EXPECT_THAT([&] { trainer.run_epoch(); }, refusal);
}

TEST_P(TransformerLayers, DivideALossByTheBatchsWeightsAsPytorchDoes) {
  const Architecture architecture{
      .input = {2, 3},
      .forward = [](Scope& scope, const auto& x) { return std::vector{x[0], scope.constant({{3}, Values{1, 2, 4}})}; },
      .loss_function =
          [](const auto& y, const Value& labels) {
            return ops::cross_entropy(y[0], labels, {.ignore_index = -100, .weight = y[1]});
          }};
  const Dataset data{Array({2, 2, 3}, Values{0, 0, 0, 5, 5, 5, 0, 0, std::log(2), 1, 1, 1}),
                     Array({2, 2}, std::vector{0, -100, 2, 1})};
  EXPECT_NEAR(evaluate(Model(runtime(), architecture, {Precision::f64}), data).loss,
              (3 * std::log(3) + 4 * std::log(2)) / 7, 1e-12);
}

TEST_P(TransformerLayers, TurnEachPairByItsStep) {
  const auto turned = [](bool interleaved) {
    const Architecture architecture{.input = {2, 4}, .loss = Loss::mse, .forward = [=](Scope&, const auto& x) {
                                      return std::vector{ops::rotary(x[0], 4, interleaved)};
                                    }};
    const Array x({1, 2, 4}, Values{1, 2, 3, 4, 1, 0, 0, 1});
    return values_of(evaluate(Model(runtime(), architecture, {Precision::f64}), {x}).outputs);
  };
  using std::cos, std::sin;
  EXPECT_TRUE(near(turned(false), {1, 2, 3, 4, cos(1), -sin(0.5), sin(1), cos(0.5)}, 1e-12));
  EXPECT_TRUE(near(turned(true), {1, 2, 3, 4, cos(1), sin(1), -sin(0.5), cos(0.5)}, 1e-12));
}

TEST_P(TransformerLayers, DoNotSeePadding) {
  const Model model(runtime(), {.input = {any_steps, 4}, .layers = {Attention{.heads = 2}}, .loss = Loss::mse},
                    {Precision::f64});
  const Array padded({1, 5, 4}, random_values(20, 1)), whole = padded.reshaped({5, 4}).rows(0, 3).reshaped({1, 3, 4});
  Stepper step(model);
  Values y = values_of(step.outputs({{padded}, {}, Array({1}, std::vector{3})})[0]);
  y.resize(12);
  EXPECT_TRUE(near(y, values_of(step.outputs({{whole}})[0]), 1e-12));
}

TEST(TransformerFiles, KeepTheirOptionsAndNameMistakes) {
  EXPECT_THAT(to_json(parse_model(to_json(small_gpt))),
              testing::HasSubstr(R"("key_heads":2,"causal":true,"rotary":100.0)"));
  const auto with = [](const Layer& layer) { return [=] { Architecture{{6, 8}, {layer}}.output(); }; };
  EXPECT_THAT(with(Attention{.heads = 3}), throws("3 'heads' must divide", "[6,8]"));
  EXPECT_THAT(with(Attention{.heads = 2, .dropout = 2}), throws("'dropout'", "not 2"));
  EXPECT_THAT(with(PositionEmbedding{5}), throws("'steps' must be at least 6"));
}

TEST(ListedGraphs, NameWhatIsMalformed) {
  const auto with = [](const std::string& call) {
    return [=] {
      parse_model(R"({"input": [3], "graph": {"tensors": [{"name": "w", "shape": [2, 3], "kind": "parameter"}],
                      "training": {"layers": [{"name": "fc", "type": "Linear", "calls": [)" +
                  call + R"(]}], "outputs": ["%0"]}}})");
    };
  };
  EXPECT_NO_THROW(with(R"(["linear", "%input0", "%%w"])")());
  EXPECT_THAT(with(R"(["fft", "%input0"])"), throws("layer fc (Linear)", "no operation \"fft\""));
  EXPECT_THAT(with(R"(["linear", "%input0", "%7"])"), throws("no value '%7'"));
  EXPECT_THAT(with(R"(["linear", "%input0", 3])"), throws("malformed"));
  EXPECT_THAT(with(R"(["linear", "%input0"])"), throws("empty Value"));
  EXPECT_THAT(with(R"(["constant", [4], "f32", [1, 2]])"), throws("does not hold 2"));
  EXPECT_THAT(with(R"(["assign", "%%w", "%%w"])"), throws("w is no buffer"));
  EXPECT_THAT([] { parse_model(R"({"input": [3], "graph": 4})"); }, throws("'graph' is malformed"));
  const auto calling = [](const std::string& call) {
    const std::string pass =
        R"({"layers": [{"name": "a", "type": "A", "calls": [)" + call + R"(]}], "outputs": ["%0"]})";
    return [=] {
      parse_model(R"({"input": [3], "graph": {"tensors": [], "training": )" + pass + R"(, "evaluation": )" + pass +
                  "}}");
    };
  };
  EXPECT_NO_THROW(calling(R"(["softmax", "%input0", 0])")());
  EXPECT_THAT(calling(R"(["softmax", "%input0", 0.5])"), throws("0.5 is not a whole number"));
  EXPECT_THAT(calling(R"(["softmax", "%input0", 4294967296])"), throws("4294967296 is not a whole number of 32 bits"));
  EXPECT_THAT(calling(R"(["reshape", "%input0", [1e30]])"), throws("1e+30 is not a whole number"));
  EXPECT_THAT(calling(R"(["constant", [1], "i32", [1e30]])"), throws("1e+30 is no value of i32"));
}

}  // namespace
}  // namespace yoke::test
