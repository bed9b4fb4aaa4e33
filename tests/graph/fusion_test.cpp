// That each pass fires. Layer grain fuses no layers, so the comparisons of the two grains check what they compute.

#include <gmock/gmock.h>

#include "graph/hopper.hpp"
#include "support/runtimes.hpp"
#include "support/values.hpp"
#include "yoke/codelets/fused_kernels.hpp"
#include "yoke/training/training_step.hpp"
#include "yoke/yoke.hpp"

namespace yoke::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::EndsWith;
using testing::IsSupersetOf;
using testing::Not;
using testing::StartsWith;

Dataset data_for(const Architecture& architecture, Index samples) {
  return synthetic_dataset({.samples = samples, .shape = architecture.input, .outputs = architecture.output().size()});
}

/// A training step, recorded as one shard.
struct Recording {
  explicit Recording(const Architecture& architecture, Grain grain = Grain::step,
                     const TrainOptions& options = {.batch = 8}, Precision precision = Precision::f32)
      : graph(runtime(), {options.batch}, grain == Grain::step) {
    detail::TrainingStep(Model(runtime(), architecture, {precision}), data_for(architecture, options.batch), options)
        .record(graph);
    for (const auto& [call, shard] : graph.nodes()) {
      calls.push_back(call.label + " " + std::string(call.bodies->name));
      for (const auto& [kernel, count] : call.fusions)
        kernels.push_back(std::string(kernel->name) + " " + std::to_string(count));
    }
  }

  detail::CallGraph graph;
  std::vector<std::string> calls, kernels;
};

const Architecture cnn{{1, 8, 8}, {Conv2d{4, 3}, Relu{}, MaxPool2d{2}, Flatten{}, Dense{10}}};
const Architecture mlp{{1, 4, 4}, {Flatten{}, Dense{9}, Sigmoid{}, Dense{10}}};

TEST(Fusion, JoinsLayersOnlyAtStepGrain) {
  EXPECT_THAT(Recording(cnn).calls,
              ElementsAre("batch gather_features", "batch gather_rows", "0-3.forward conv_relu_pool_forward",
                          "4.forward dense_forward", "loss cross_entropy", "4.backward dense_backward",
                          "0-3.backward conv_relu_pool_backward", "tally tally", "0.update adam_update",
                          "4.update adam_update"));
  const Recording apart(cnn, Grain::layer);
  EXPECT_THAT(apart.calls, IsSupersetOf({"1.forward relu_forward", "3.forward transpose", "loss.forward cross_entropy",
                                         "loss.backward cross_entropy", "1.backward relu_backward"}));
  EXPECT_EQ(apart.calls.size(), 17);
  EXPECT_THAT(apart.kernels, testing::IsEmpty());
}

TEST(Fusion, HasARuleForEachFamily) {
  const Architecture architecture{{2, 12, 12},
                                  {BatchNorm{}, Relu{}, MaxPool2d{2}, BatchNorm{}, Relu{}, AvgPool2d{1}, Relu{},
                                   MaxPool2d{3}, Flatten{}, Dense{5}, Tanh{}, Gelu{}, Silu{}, Dense{3}}};
  EXPECT_THAT(Recording(architecture).calls,
              IsSupersetOf({"0-2.forward batch_norm_forward", "3-4.forward batch_norm_forward",
                            "6-7.forward max_pool2d_forward", "9-10.forward dense_forward", "11-12.forward elementwise",
                            "11-12.backward elementwise"}));
}

TEST(Fusion, MakesOneKernelOfEachPassOfAFormula) {
  const auto calls = Recording({{4}, {Dense{3}, GeluTanh{}}}, Grain::layer).calls;
  EXPECT_THAT(calls, Contains(StartsWith("1.forward")).Times(1));
  EXPECT_THAT(calls, Contains(StartsWith("1.backward")).Times(1));
}

TEST(Fusion, LeavesAValueThatAnotherLayerReads) {
  const Architecture architecture{{4}, {{"d", Dense{3}}, {"r", Relu{}}, {"", Add{}, {"d", "r"}}}};
  EXPECT_THAT(Recording(architecture).calls, Contains("d.forward dense_forward"));
}

TEST(Fusion, KeepsTheOrderInWhichATiedNormTracksItsInputs) {
  const Architecture architecture{.input = {3}, .forward = [](Scope& scope, const std::vector<Value>& x) {
                                    const Value a = scope("norm", BatchNorm{}, x[0] + 5),
                                                b = scope("norm", BatchNorm{}, x[0]);
                                    return std::vector{ops::relu(a) + b};
                                  }};
  const auto trained = [&](Grain grain) {
    const Model model(runtime(), architecture, {Precision::f64});
    Trainer(model, data_for(architecture, 4), {.epochs = 1, .optimizer = Optimizer::sgd, .plan = {grain, "1"}}).run();
    return model.state_dict();
  };
  EXPECT_TRUE(near(trained(Grain::step), trained(Grain::layer), 1e-12));
}

/// The calls that store bf16.
std::vector<std::string> narrow_calls(const Recording& recording) {
  std::vector<std::string> calls;
  for (std::size_t i = 0; i < recording.calls.size(); ++i) {
    const auto writes_bf16 = [](const auto& operand) {
      return operand.tensor && operand.tensor.dtype() == DType::bf16 && operand.access != Access::read;
    };
    if (std::ranges::any_of(recording.graph.nodes()[i].call.operands, writes_bf16)) calls.push_back(recording.calls[i]);
  }
  return calls;
}

TEST(Narrowing, StoresImagesAsBf16BetweenConvolutionsAndNorms) {
  const std::vector<Layer> block{Conv2d{4, 3, 1, 1}, BatchNorm{}, Relu{}};
  const Architecture architecture{{4, 6, 6}, {block[0], block[1], Residual{block}, Flatten{}, Dense{3}}};
  const Recording recording(architecture, Grain::step, {.batch = 8}, Precision::bf16);
  EXPECT_THAT(narrow_calls(recording),
              IsSupersetOf({"0.forward conv2d_forward", "1.forward batch_norm_forward",
                            "2.layers.0.forward conv2d_forward", "2.layers.0.backward conv2d_backward"}));
  EXPECT_THAT(recording.calls, Contains(EndsWith("conv2d_forward")).Times(2));
  EXPECT_THAT(narrow_calls(Recording(architecture)), testing::IsEmpty());
}

TEST(Narrowing, LeavesSmallProductsToTheirFusedKernels) {
  EXPECT_THAT(narrow_calls(Recording(cnn, Grain::step, {.batch = 8}, Precision::bf16)), testing::IsEmpty());
}

TEST(Fusion, LeavesATransformerBlockNoCopyAndNoSumOfItsOwn) {
  const Architecture architecture{
      .input = {16, 128}, .forward = [](Scope& scope, const std::vector<Value>& inputs) {
        const Value x = scope("in", Dense{128}, inputs[0]);
        const Value qkv = ops::permute(
            ops::reshape(scope("qkv", Dense{384}, scope("norm", LayerNorm{}, x)), {16, 3, 4, 32}), {1, 2, 0, 3});
        const Value y = ops::attention(ops::slice(qkv, 0, 0, 1), ops::slice(qkv, 0, 1, 2), ops::slice(qkv, 0, 2, 3));
        const Value sum = x + scope("out", Dense{128}, ops::reshape(ops::transpose(y, 1, 2), {16, 128}));
        return std::vector{ops::mean(sum, {0})};
      }};
  std::vector<std::string> codelets;
  for (const std::string& call : narrow_calls(Recording(architecture, Grain::step, {.batch = 8}, Precision::bf16))) {
    if (!call.ends_with("to_bf16")) codelets.push_back(call.substr(call.find(' ') + 1));
  }
  // The two expressions round the input, and spread the mean's gradient.
  EXPECT_THAT(codelets, ElementsAre(testing::_, "dense_forward", "layer_norm_forward", "dense_forward",
                                    "attention_forward", "dense_forward", testing::_, "dense_backward",
                                    "attention_backward", "dense_backward", "layer_norm_backward"));
}

TEST(Fusion, FoldsAResidualAndItsReluIntoABatchNorm) {
  const Architecture architecture{{4, 6, 6},
                                  {Residual{{Conv2d{4, 3, 1, 1}, BatchNorm{}}}, Relu{}, Flatten{}, Dense{3}}};
  const std::vector<std::string> calls = Recording(architecture).calls;
  const auto norm = std::ranges::find(calls, "0.layers.1.forward batch_norm_forward");
  ASSERT_NE(norm, calls.end());
  EXPECT_EQ(norm[1], "2.forward transpose");
}

TEST(Pruning, LeavesOutTheBackwardPassAndUpdatesOfFrozenLayers) {
  const auto calls =
      Recording(cnn, Grain::layer, {.batch = 8, .groups = {{.parameters = "0.*", .frozen = true}}}).calls;
  EXPECT_THAT(calls, Contains(testing::HasSubstr(".backward")).Times(2));
  EXPECT_THAT(calls, Contains(testing::HasSubstr(".update")).Times(1));
}

TEST(FusedKernels, AreOfferedWhereTheGraphAllowsThem) {
  EXPECT_THAT(Recording(cnn).kernels, ElementsAre("gather_together 2", "dense_head 3", "update_together 2"));
  EXPECT_THAT(Recording(mlp, Grain::step, {.batch = 2}).kernels,
              ElementsAre("dense_network 10", "gather_together 2", "dense_head 3", "dense_update 3"));
  const auto whole = Contains(StartsWith("dense_network"));
  EXPECT_THAT(Recording(mlp, Grain::step, {.batch = 2, .clip_norm = 1}).kernels, Not(whole));
  EXPECT_THAT(Recording(mlp, Grain::step, {.batch = 2, .groups = {{.parameters = "*.bias", .lr = 1}}}).kernels,
              Not(whole));
  EXPECT_THAT(Recording({{4}, {{"a", Dense{4}}, Dense{4}, {"", Add{}, {"a", "1"}}}}).kernels, Not(whole));
}

/// How often training a model runs a kernel.
Index uses_of(const detail::FusedKernel& kernel, Devices devices, const Architecture& architecture, Index batch) {
  const Index before = kernel.uses;
  Trainer(Model(runtime(devices), architecture), data_for(architecture, 4 * batch),
          {.epochs = 1, .batch = batch, .plan = {Grain::step, "1"}})
      .run();
  return kernel.uses - before;
}

TEST(FusedKernels, RunOnACore) { EXPECT_GT(uses_of(detail::dense_update, Devices::cpu, mlp, 2), 0); }

TEST(FusedKernels, RunOnAGpu) {
  YOKE_SKIP_WITHOUT_GPU();
  EXPECT_GT(uses_of(detail::gather_together, Devices::cuda, cnn, 10), 0);
  EXPECT_GT(uses_of(detail::update_together, Devices::cuda, cnn, 10), 0);
}

TEST(FusedKernels, RunInTheClustersOfAGpu) {
  YOKE_SKIP_WITHOUT_GPU();
  if constexpr (detail::with_cuda) {
    if (!runs_hopper_code()) GTEST_SKIP() << "no clusters";
  }
  EXPECT_GT(uses_of(detail::dense_head, Devices::cuda, cnn, 10), 0);
  EXPECT_GT(uses_of(detail::dense_network, Devices::cuda, mlp, 2), 0);
}

}  // namespace
}  // namespace yoke::test
