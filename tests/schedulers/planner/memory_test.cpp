#include <fstream>

#include "schedulers/given_costs.hpp"
#include "support/errors.hpp"
#include "support/runtimes.hpp"
#include "support/values.hpp"
#include "yoke/runtime/arena.hpp"
#include "yoke/runtime/execution.hpp"
#include "yoke/yoke.hpp"

namespace yoke::test {
namespace {

using namespace detail;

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

}  // namespace
}  // namespace yoke::test
