// Trainings that overflow a GPU, against the same without a limit.

#include <fmt/core.h>
#include <starpu.h>

#include "support/errors.hpp"
#include "support/runtimes.hpp"
#include "support/values.hpp"
#include "yoke/codelets/elementwise/sum.hpp"
#include "yoke/runtime/execution.hpp"
#include "yoke/yoke.hpp"

namespace yoke::test {
namespace {

using testing::HasSubstr;

constexpr std::size_t mebibyte = 1 << 20;

/// 8 MiB of weights in f64, and twice that of Adam's state.
Architecture stack(int layers = 16, int width = 256) {
  Architecture architecture{{width}};
  for (int i = 0; i < layers; ++i) architecture.layers.insert(architecture.layers.end(), {Dense{width}, Tanh{}});
  architecture.layers.emplace_back(Dense{4});
  return architecture;
}

/// Few weights, and many activations.
Architecture transformer(int blocks = 6, int width = 32) {
  Architecture architecture{{32, width}};
  for (int i = 0; i < blocks; ++i) {
    architecture.layers.emplace_back(Residual{{LayerNorm{}, Attention{.heads = 2, .causal = true}, Dropout{0.1}}});
    architecture.layers.emplace_back(Residual{{LayerNorm{}, Dense{4 * width}, Gelu{}, Dense{width}}});
  }
  architecture.layers.insert(architecture.layers.end(), {Flatten{}, Dense{4}});
  return architecture;
}

Architecture normalised_convolutions() {
  Architecture architecture{{3, 16, 16}};
  for (int i = 0; i < 8; ++i) {
    architecture.layers.insert(architecture.layers.end(),
                               {Conv2d{.filters = 8, .kernel = 3, .padding = 1}, BatchNorm{}, Relu{}});
  }
  architecture.layers.insert(architecture.layers.end(), {Flatten{}, Dense{4}});
  return architecture;
}

struct Job {
  Architecture architecture = stack();
  Index batch = 16, steps = 20;
  std::optional<double> clip_norm;
  Precision precision = Precision::f64;

  /// The last batch is short.
  Dataset data() const {
    return synthetic_dataset(
        {.samples = steps * batch - 1, .shape = architecture.input, .outputs = architecture.output()[0]});
  }
  TrainOptions options(const PlanOptions& plan = {}) const {
    return {.epochs = 1, .batch = batch, .eps = 1e-4, .clip_norm = clip_norm, .plan = plan};
  }
};

struct Trained {
  StateDict weights;
  Plan plan;
  Placement placement;

  Index tasks(std::string_view task, std::string_view worker) const {
    Index count = 0;
    for (const Placement::Row& row : placement.rows)
      count += row.task == task && row.worker.starts_with(worker) ? row.tasks : 0;
    return count;
  }
};

Trained train(const Job& job, const PlanOptions& plan = {}, Devices devices = Devices::all) {
  const Model model(runtime(devices), job.architecture, {job.precision});
  Trainer trainer(model, job.data(), job.options(plan));
  trainer.run();
  return {model.state_dict(), trainer.plan(), trainer.placement()};
}

StateDict unlimited_weights(const Job& job) { return train(job, {Grain::step, "1"}, Devices::cpu).weights; }

/// Runs on an emulated GPU, and on a real one.
class Overflow : public testing::TestWithParam<bool> {
 protected:
  void SetUp() override {
    if (is_real()) {
      YOKE_SKIP_WITHOUT_GPU();
    }
  }

  static bool is_real() { return GetParam(); }
  static std::string gpu() { return is_real() ? "cuda" : "cpu1"; }
  static std::string core() { return is_real() ? "cpu" : "cpu0"; }
  /// Shards that take turns on the GPU.
  static PlanOptions on_gpu(const Job& job, Index shards = 1, std::optional<Devices> updates = {}) {
    return {.shards = fmt::format("{}x{}@{}", shards, job.batch / shards, gpu()), .updates = updates};
  }

  void limit(int mebibytes, Variables variables = {}) {
    if (!is_real()) variables.try_emplace("YOKE_EMULATE", "1,1");
    variables["STARPU_LIMIT_CUDA_MEM"] = std::to_string(mebibytes);
    environment_.reset();
    environment_.emplace(variables);
  }

 private:
  std::optional<Environment> environment_;
};
INSTANTIATE_TEST_SUITE_P(, Overflow, testing::Bool(),
                         [](const auto& test) { return test.param ? "cuda" : "emulated"; });

TEST_P(Overflow, GivesTheUnlimitedWeightsUnderThreeLimitsWithAndWithoutClipping) {
  const Job plain, clipped{.clip_norm = 0.05};
  const StateDict expected[] = {unlimited_weights(plain), unlimited_weights(clipped)};
  ASSERT_FALSE(near(expected[0], expected[1], 1e-4));
  for (const int mebibytes : {5, 12, 28}) {
    limit(mebibytes);
    for (const Job& job : {plain, clipped}) {
      const Trained trained = train(job, on_gpu(job));
      EXPECT_TRUE(near(trained.weights, expected[job.clip_norm.has_value()], 1e-10)) << mebibytes << " MiB";
      const Plan::Memory memory = trained.plan.memory.value();
      EXPECT_LE(memory.gpu_state + memory.gpu_activations + memory.gpu_transit, mebibytes * mebibyte);
      EXPECT_GE(trained.tasks("offloaded update", ""), job.steps);
    }
  }
}

TEST_P(Overflow, UpdatesTheHostsStateOnTheSideThatIsForced) {
  const Job job{.steps = 4};
  const StateDict expected = unlimited_weights(job);
  limit(12, {{"YOKE_UPDATES", "cuda"}});
  const Trained on_gpu_alone = train(job, on_gpu(job)), on_cores = train(job, on_gpu(job, 1, Devices::cpu));
  EXPECT_GT(on_gpu_alone.tasks("offloaded update", gpu()), 0);
  EXPECT_EQ(on_gpu_alone.tasks("offloaded update", core()), 0);
  EXPECT_GT(on_cores.tasks("offloaded update", core()), 0);
  EXPECT_EQ(on_cores.tasks("offloaded update", gpu()), 0);
  EXPECT_TRUE(near(on_gpu_alone.weights, expected, 1e-10));
  EXPECT_TRUE(near(on_cores.weights, expected, 1e-10));

  limit(12, {{"YOKE_UPDATES", "gpu"}});
  EXPECT_THAT([&] { train(job); }, throws("YOKE_UPDATES", "'gpu'"));
}

TEST_P(Overflow, GivesTheUnlimitedWeightsUnderOtherPolicies) {
  const Job job{.steps = 4};
  const StateDict expected = unlimited_weights(job);
  for (const char* policy : {"lookahead", "dmdas", "modular-heft"}) {
    limit(12, {{"STARPU_SCHED", policy}});
    const Trained trained = train(job, on_gpu(job));
    EXPECT_GE(trained.tasks("offloaded update", ""), job.steps) << policy;
    EXPECT_TRUE(near(trained.weights, expected, 1e-10)) << policy;
  }
}

TEST_P(Overflow, GetsBackActivationsThatDoNotFit) {
  for (const Job& job : {Job{transformer(), 32, 3}, Job{normalised_convolutions(), 64, 3}}) {
    limit(1000);
    const StateDict expected = unlimited_weights(job);
    for (const int mebibytes : {10, 16}) {
      limit(mebibytes);
      for (const Index shards : {1, 2}) {
        const Trained trained = train(job, on_gpu(job, shards));
        EXPECT_TRUE(near(trained.weights, expected, 1e-10)) << mebibytes << " MiB, " << shards << " shards";
        EXPECT_TRUE(shards > 1 || trained.plan.memory);
      }
    }
  }
}

TEST_P(Overflow, WritesAClassifiersGradientOverItsLogits) {
  // All the other activations are half as large as the logits, so it does not matter which of them the plan keeps.
  constexpr Index classes = 8192, batch = 128;
  constexpr std::size_t logits = batch * classes * sizeof(double);
  Job job{stack(), batch, 3};
  job.architecture.layers.back() = Dense{16};
  job.architecture.layers.emplace_back(Dense{classes});
  const StateDict expected = unlimited_weights(job);
  limit(32);
  const Trained trained = train(job, on_gpu(job));
  EXPECT_TRUE(near(trained.weights, expected, 1e-10));
  EXPECT_THAT(trained.plan.memory.value().gpu_activations,
              testing::AllOf(testing::Ge(logits), testing::Lt(2 * logits)));
}

TEST_P(Overflow, TransfersWaitForKernelsThatOutlastTheirTask) {
  if (!is_real()) GTEST_SKIP() << "an emulated GPU's tasks have no tails";
  const Job job{stack(12, 1024), 8192, 4};
  limit(8000);
  const StateDict expected = train(job, on_gpu(job)).weights;
  limit(900);
  for (const Devices updates : {Devices::cpu, Devices::all}) {
    const Trained trained = train(job, on_gpu(job, 1, updates));
    EXPECT_GT(trained.tasks("offloaded update", ""), 0);
    EXPECT_TRUE(near(trained.weights, expected, 1e-10));
  }
}

TEST_P(Overflow, ShardsTakeTurnsAndPlansMayUseTheCoresToo) {
  const Job job{.steps = 3, .clip_norm = 0.05};
  const StateDict expected = unlimited_weights(job);
  limit(16);
  for (const PlanOptions& plan : {PlanOptions{}, on_gpu(job, 8), PlanOptions{Grain::layer, "16@" + gpu()},
                                  PlanOptions{.shards = fmt::format("2x6@{},4@{}", gpu(), core())}}) {
    EXPECT_TRUE(near(train(job, plan).weights, expected, 1e-10)) << plan.shards.value_or("auto");
  }
}

TEST_P(Overflow, SendsOnlyTheWorkingCopiesOfWeightsInBf16) {
  Job job{{{16, 256}}, 8, 3, {}, Precision::bf16};
  for (int i = 0; i < 12; ++i) job.architecture.layers.insert(job.architecture.layers.end(), {Dense{256}, Tanh{}});
  // Rounding to bf16 magnifies a sum's last bit, so both runs must add in the same order. With up to 32 classes, only
  // the unlimited run would fuse the last layer with the loss.
  job.architecture.layers.insert(job.architecture.layers.end(), {Flatten{}, Dense{40}});
  limit(1000);
  const StateDict expected = train(job, on_gpu(job, 2)).weights;
  limit(8);
  const Trained trained = train(job, on_gpu(job, 2, Devices::cuda));
  EXPECT_TRUE(near(trained.weights, expected, 1e-6));
  const Index layers_on_host = trained.tasks("offloaded update", gpu());
  EXPECT_GT(layers_on_host, 0);
  EXPECT_THAT(trained.tasks("working copy", core()), testing::AllOf(testing::Gt(0), testing::Le(layers_on_host)))
      << "one for both shards";
}

TEST_P(Overflow, EvaluatesBetweenEpochsAndGoesOnUnderAnotherLimit) {
  const Job job{.steps = 3};
  StateDict weights;
  TrainingState state;
  const auto go_on = [&](const PlanOptions& plan, int epochs) {
    Model model(runtime(), job.architecture, {job.precision});
    Trainer trainer(model, job.data(), job.options(plan));
    if (state.step > 0) model.load_state_dict(weights), trainer.restore(state);
    Values losses;
    for (int epoch = 0; epoch < epochs; ++epoch) {
      trainer.run_epoch();
      losses.push_back(evaluate(model, job.data(), {job.batch, plan}).loss);
    }
    weights = model.state_dict(), state = trainer.state();
    return losses;
  };
  const Values expected = go_on({Grain::step, "1"}, 4);
  state = {};
  Values losses;
  for (const int mebibytes : {20, 6}) {  // of which only the first holds an evaluation
    limit(mebibytes);
    std::ranges::copy(go_on(on_gpu(job), 2), std::back_inserter(losses));
  }
  EXPECT_TRUE(near(losses, expected, 1e-10));
}

TEST_P(Overflow, AStepperAccumulatesAndEvaluatesBetweenItsSteps) {
  const Job job;
  const Dataset data = job.data();
  const auto run = [&](const PlanOptions& plan) {
    const Model model(runtime(), job.architecture, {job.precision});
    Stepper step(model, job.options(plan));
    const auto batch = [&](Index i) {
      return Batch{{data.features.rows(i * job.batch, job.batch)}, data.targets.rows(i * job.batch, job.batch)};
    };
    StateDict results;
    for (Index i = 0; i < 3; ++i) {
      step(batch(i));
      step.accumulate(batch(i + 3));
      step(batch(i + 6));
      results["outputs " + std::to_string(i)] = step.outputs(batch(9))[0];
    }
    results.merge(model.state_dict());
    return results;
  };
  const StateDict expected = run({Grain::step, "1"});
  limit(10);
  EXPECT_TRUE(near(run(on_gpu(job)), expected, 1e-10));
}

TEST_P(Overflow, LeavesALayerThatCannotFitToTheCores) {
  const Job job{{{1024}, {Dense{1024}, Tanh{}, Dense{4}}}, 8, 3};
  const StateDict expected = unlimited_weights(job);
  limit(6);
  EXPECT_TRUE(near(train(job, on_gpu(job)).weights, expected, 1e-10));
  if (!is_real()) return;
  EXPECT_THAT([&] { train(job, {}, Devices::cuda); }, throws<Error>("out of memory", "task 0", "MB"));
}

TEST_P(Overflow, SaysWhatLivesWhereAndRefusesWhatTheHostCannotHold) {
  const Job job{.steps = 2};
  limit(12);
  testing::internal::CaptureStderr();
  const Plan plan = train(job, on_gpu(job)).plan;
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr(to_string(plan.memory.value())));
  EXPECT_GT(plan.memory->host_state, 24 * mebibyte);

  limit(12, {{is_real() ? "STARPU_LIMIT_CPU_MEM" : "STARPU_LIMIT_CPU_NUMA_0_MEM", is_real() ? "24" : "12"}});
  EXPECT_THAT([&] { train(job, on_gpu(job)); }, throws<Error>("out of memory", "the host must hold", "MB"));
}

TEST_P(Overflow, LeavesATwentiethOfTheLimitToTheLibraries) {
  limit(40);
  const Runtime runtime;
  const int worker = is_real() ? 0 : 1;
  EXPECT_LE(starpu_memory_get_available(runtime.workers()[worker].memory_node), 38 * mebibyte);

  // StarPU would wait for ever to find room for a task that needs some of it.
  const auto compile_task_of = [&](Index mebibytes) {
    const Tensor tensor(runtime, DType::f32, {mebibytes << 18});
    const auto sum = detail::make_call<detail::Sum<float>>(tensor, tensor, Tensor(), Tensor(), tensor);
    detail::Execution(runtime.engine(), Devices::all).compile({{.calls = {sum}, .workers = {worker}}});
  };
  compile_task_of(37);
  EXPECT_THAT([&] { compile_task_of(39); }, throws<Error>("out of memory"));
}

TEST(OverflowOfTwoGpus, GivesTheUnlimitedWeights) {
  const Job job{.steps = 3, .clip_norm = 0.05};
  const StateDict expected = unlimited_weights(job);
  const Environment environment(Variables{{"YOKE_EMULATE", "1,1,1"}, {"STARPU_LIMIT_CUDA_MEM", "10"}});
  const Trained trained = train(job, {.shards = "2x4@cpu1,2x4@cpu2"});
  EXPECT_TRUE(near(trained.weights, expected, 1e-10));
  EXPECT_GT(trained.tasks("step", "cpu1"), job.steps);
  EXPECT_GT(trained.tasks("step", "cpu2"), job.steps);
}

}  // namespace
}  // namespace yoke::test
