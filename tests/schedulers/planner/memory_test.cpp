#include <fstream>

#include "schedulers/given_costs.hpp"
#include "support/errors.hpp"
#include "support/runtimes.hpp"
#include "support/values.hpp"
#include "yoke/runtime/arena.hpp"
#include "yoke/runtime/execution.hpp"
#include "yoke/schedulers/planner/pieces.hpp"
#include "yoke/training/training_step.hpp"
#include "yoke/yoke.hpp"

namespace yoke::test {
namespace {

using namespace detail;
using testing::Contains;

constexpr Index megabyte = 1 << 20;

Architecture stack(int layers, int width) {
  Architecture architecture{{width}};
  for (int i = 0; i < layers; ++i) architecture.layers.insert(architecture.layers.end(), {Dense{width}, Tanh{}});
  architecture.layers.emplace_back(Dense{4});
  return architecture;
}

Dataset data_for(const Architecture& architecture, Index samples) {
  return synthetic_dataset({.samples = samples, .shape = architecture.input, .outputs = 4});
}

struct Trained {
  StateDict weights;
  Placement placement;
};

/// With Adam in f64, and a short last batch.
Trained train(Devices devices, const Architecture& architecture, Index batch, const PlanOptions& plan = {}) {
  const Model model(runtime(devices), architecture, {Precision::f64});
  Trainer trainer(model, data_for(architecture, 3 * batch - 1),
                  {.epochs = 1, .batch = batch, .eps = 1e-4, .plan = plan});
  trainer.run();
  return {model.state_dict(), trainer.placement()};
}

TEST(Pieces, FitSeveralAtOnceAndComputeTheSameStep) {
  const Architecture architecture = stack(6, 128);
  const auto weights_after_a_step = [&](const auto& recut) {
    const Model model(runtime(Devices::cpu), architecture, {Precision::f64});
    const TrainingStep step(model, data_for(architecture, 8), {.batch = 8});
    Execution execution(model.runtime().engine(), Devices::cpu);
    execution.submit(execution.compile(recut(step.workload().cut(Grain::step, {{8}})).runs));
    execution.wait();
    return model.state_dict();
  };
  const auto in_pieces = [](Cut whole) {
    Cut cut = cut_into_pieces(std::move(whole), 2 * megabyte);
    const std::vector<TaskLayout> layouts = lay_out(cut.runs);
    std::vector<std::string> whole_batch_tasks;
    for (std::size_t i = 0; i < layouts.size(); ++i) {
      EXPECT_TRUE(cut.runs[i].calls.size() == 1 || layouts[i].bytes() < 0.51 * megabyte) << cut.runs[i].name;
      if (cut.details[i].shard == CallGraph::whole_batch) whole_batch_tasks.push_back(cut.runs[i].name);
    }
    EXPECT_THAT(whole_batch_tasks, Contains("tally"));
    EXPECT_GT(cut.runs.size() - whole_batch_tasks.size(), 4);
    return cut;
  };
  EXPECT_TRUE(near(weights_after_a_step(in_pieces), weights_after_a_step(std::identity{}), 0));
}

TEST(HostMemory, AStepThatOverflowsItIsAnErrorWithItsSize) {
  const Environment limit(Variables{{"STARPU_LIMIT_CPU_MEM", "48"}, {"STARPU_NCUDA", "0"}});
  const Architecture architecture = stack(2, 16);
  for (const Grain grain : {Grain::step, Grain::layer}) {
    EXPECT_THAT([&] { train(Devices::cpu, stack(8, 16), 65536, {grain, "1"}); }, throws<Error>("out of memory", "MB"));
  }
  EXPECT_GT(train(Devices::cpu, architecture, 8).placement.tasks_on("cpu"), 0);
}

/// The most bytes that the process has held since this was last called.
double take_peak_memory() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  double kilobytes = NAN;
  status >> kilobytes;
  std::ofstream("/proc/self/clear_refs") << 5;
  return kilobytes * 1024;
}

TEST(HostMemory, PlanningAndRunningALargeStepTakesLittleMoreThanItsWeightsAndGradients) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "a sanitizer takes memory of its own";
#endif
  const TemporaryFolder cache;
  const Environment cores(Variables{{"STARPU_NCUDA", "0"}, {"YOKE_CACHE", cache.path()}});
  constexpr Index parameters = 100'000'000;
  constexpr int batch = 64;
  for (const int layers : {1, 8}) {
    const Workload workload = Chain{.layers = layers, .weights = parameters / layers, .layers_differ = true}.workload();
    take_peak_memory();
    const double before = take_peak_memory();
    Execution execution(workload.runtime.engine(), Devices::all);
    execution.submit(Planner(workload, batch, PlanOptions{}, training_trial_budget).compile(execution, batch));
    execution.wait();
    const double ratio = (take_peak_memory() - before) / (2 * parameters * sizeof(float));
    RecordProperty("ratio_with_" + std::to_string(layers), std::to_string(ratio));
    EXPECT_THAT(ratio, testing::AllOf(testing::Gt(0.9), testing::Lt(1.15))) << layers << " layers";
  }
}

TEST(Arena, KeepsThousandsOfValuesApartInLittleMoreThanTheyNeed) {
  // Activations that a backward pass reads in reverse, and the short-lived gradients between its calls.
  constexpr int layers = 3000;
  std::vector<Lifetime> values;
  for (int layer = 0; layer < layers; ++layer) {
    values.push_back({aligned(1) * (1 + layer % 3), layer, 2 * layers - layer});
    values.push_back({aligned(1), layers + layer, layers + layer + 1});
  }
  EXPECT_LE(lay_out(values), 1.01 * layers * 2 * aligned(1));
  std::ranges::sort(values, {}, &Lifetime::offset);
  for (auto one = values.begin(); one != values.end(); ++one) {
    for (auto other = one + 1; other != values.end() && other->offset < one->offset + one->bytes; ++other)
      ASSERT_TRUE(one->last_call < other->first_call || other->last_call < one->first_call);
  }
}

/// A GPU of 64 MB.
class SmallGpu : public testing::Test {
 protected:
  void SetUp() override {
    YOKE_SKIP_WITHOUT_GPU();
    limit_.emplace(Variables{{"STARPU_LIMIT_CUDA_MEM", "64"}});
  }

  static void expect_the_weights_of_the_cpu(const Architecture& architecture, Index batch) {
    const StateDict expected = train(Devices::cpu, architecture, batch).weights;
    const std::pair<Devices, PlanOptions> runs[] = {{Devices::cuda, {}},
                                                    {Devices::all, {Grain::step, std::to_string(batch) + "@cuda"}}};
    for (const auto& [devices, plan] : runs) {
      const Trained trained = train(devices, architecture, batch, plan);
      EXPECT_TRUE(near(trained.weights, expected, 1e-10));
      EXPECT_GT(trained.placement.tasks_on("cuda"), 3);
    }
  }

 private:
  std::optional<Environment> limit_;
};

TEST_F(SmallGpu, TrainsParametersThatDoNotFit) { expect_the_weights_of_the_cpu(stack(16, 512), 64); }

TEST_F(SmallGpu, TrainsActivationsThatDoNotFit) {
  // Each activation is 32 MB, so that not even one call of the whole batch fits.
  const Architecture architecture{{4}, {Dense{4096}, Tanh{}, Dense{4}}};
  expect_the_weights_of_the_cpu(architecture, 1024);
}

TEST_F(SmallGpu, LeavesALayerThatCannotFitToTheCpuOrNamesItsSize) {
  const Architecture architecture{{2048}, {Dense{2048}, Dense{4}}};
  EXPECT_TRUE(near(train(Devices::all, architecture, 8, {Grain::step, "8@cuda"}).weights,
                   train(Devices::cpu, architecture, 8).weights, 1e-10));
  EXPECT_THAT([&] { train(Devices::cuda, architecture, 8); }, throws<Error>("out of memory", "0.", "MB"));
}

}  // namespace
}  // namespace yoke::test
