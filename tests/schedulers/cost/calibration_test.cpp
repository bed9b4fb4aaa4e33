#include <gmock/gmock.h>

#include "schedulers/given_costs.hpp"
#include "yoke/schedulers/cost/distinct_calls.hpp"

namespace yoke::test {
namespace {

using namespace detail;
using testing::ElementsAre;

class Calibrating : public WithGivenCosts {
 protected:
  /// The sizes at which a forward pass was timed.
  std::vector<Index> probes() const {
    std::vector<Index> sizes;
    for (const Call& call : costs.timed) {
      if (call.phase == Phase::forward) sizes.push_back(samples_of(call));
    }
    return sizes;
  }
};

TEST_F(Calibrating, ExtrapolatesFromSmallProbesAndRemembersThem) {
  emulate("1", 2000);
  const Plan first = plan({}, 4096);
  EXPECT_THAT(probes(), ElementsAre(1, 4, 16));
  EXPECT_FALSE(first.was_measured);
  EXPECT_NEAR(first.expected_step_us, 4096 * 2000, 11);

  costs.timed.clear();
  stop_starpu();
  EXPECT_EQ(plan({}, 4096).expected_step_us, first.expected_step_us);
  EXPECT_THAT(probes(), ElementsAre());
}

TEST_F(Calibrating, ChargesCrowdingOnlyToCoresThatHaveEquals) {
  for (const auto& [cores, factor] : {std::pair("1", 1.0), std::pair("2", 1.5)}) {
    costs.timed.clear();  // whose tensors would keep StarPU running
    use({{"STARPU_NCPU", cores}, {"STARPU_NCUDA", "0"}});
    costs.of_call = [](const Call& call, const WorkerKind&) { return 100.0 * static_cast<double>(samples_of(call)); };
    const Workload workload = Chain().workload();
    Calibration calibration(workload, costs, 4);
    const double quiet = calibration.shard_cost(4, 0);
    calibration.set_crowding(1.5);
    EXPECT_GT(quiet, 0);
    EXPECT_DOUBLE_EQ(calibration.shard_cost(4, 0), factor * quiet);
  }
}

TEST_F(Calibrating, TimesEqualLayersOnceAndChargesForAll) {
  emulate("1", 100);
  EXPECT_NEAR(plan({.layers = 300}, 4).expected_step_us, 300 * 4 * 100, 11);
  EXPECT_THAT(probes(), ElementsAre(1, 4));
  EXPECT_LE(costs.timed.size(), 2 * 4);
}

TEST_F(Calibrating, EstimatesACallThatItsFlopsShowToBeHopeless) {
  emulate("1", 1);
  EXPECT_NEAR(plan({.flops_per_sample = 1e12}, 8).expected_step_us, 8 * 1e12 * costs.of_flop, 11);
  EXPECT_THAT(probes(), ElementsAre());
  EXPECT_FALSE(costs.timed.empty()) << "the other calls are timed";
}

TEST_F(Calibrating, TimesACallWhoseFlopsAreFew) {
  emulate("1", 1);
  plan({.flops_per_sample = 1e9}, 1);
  EXPECT_THAT(probes(), ElementsAre(1));
}

/// y = x + 1, noting the last x.
template <class T>
struct Increment {
  static constexpr auto name = "increment";
  static inline T last_input;
  static void cpu(CpuContext&, In<T> x, Out<T> y) {
    last_input = x[0];
    for (Index i = 0; i < y.size(); ++i) y[i] = x[0] + 1;
  }
};

/// Five equal calls in a chain that starts from 10, and then a wider one.
template <class T>
std::vector<Run> chain_of_increments() {
  const CallGraph graph(runtime(Devices::cpu), {1});
  Tensor x(graph.runtime(), Array({1}, std::vector<T>{10}));
  std::vector<Run> runs(1);
  for (const Index width : {1, 1, 1, 1, 1, 2}) {
    const Tensor y = graph.temporary(dtype_of<T>, {width});
    runs[0].calls.push_back(make_call<Increment<T>>(std::exchange(x, y), y));
  }
  return runs;
}

void run_once(std::vector<Run> runs) {
  Sandbox sandbox(runtime(Devices::cpu));
  sandbox.run(sandbox.compile(std::move(runs), false), 1);
}

constexpr auto every_call = [](const Call&) { return true; };

TEST(DistinctCalls, PassRealValuesAroundTheRepeats) {
  const auto runs = distinct_calls(chain_of_increments<float>(), every_call);
  EXPECT_EQ(runs[0].calls.size(), 2);
  run_once(runs);
  EXPECT_EQ(Increment<float>::last_input, 11);
}

TEST(DistinctCalls, KeepRepeatsWhoseResultsMayBeIndices) {
  run_once(distinct_calls(chain_of_increments<std::int32_t>(), every_call));
  EXPECT_EQ(Increment<std::int32_t>::last_input, 15);
}

TEST(DistinctCalls, GiveZerosInPlaceOfACallThatIsNotWanted) {
  Increment<float>::last_input = -1;
  run_once(distinct_calls(chain_of_increments<float>(),
                          [](const Call& call) { return call.operands[1].tensor.size() == 2; }));
  EXPECT_EQ(Increment<float>::last_input, 0);
}

TEST(Sandbox, NeitherReadsNorChangesWhatAStepWouldWrite) {
  const Runtime on = runtime(Devices::cpu);
  const Tensor weights(on, Array({1}, std::vector{7.0F})), data(on, Array({1}, std::vector{3.0F}));
  run_once({{.calls = {make_call<Increment<float>>(weights, weights)}}});
  EXPECT_LE(std::abs(Increment<float>::last_input), 1);
  run_once({{.calls = {make_call<Increment<float>>(data, weights)}}});
  EXPECT_EQ(Increment<float>::last_input, 3);
  EXPECT_THAT(weights.values<float>(), ElementsAre(7));
}

TEST(Sandbox, LeavesOutACallWhoseStandInsExceedTheAllowance) {
  const Runtime on = runtime(Devices::cpu);
  const Tensor x(on, DType::f32, {1}), small(on, DType::f32, {1}), large(on, DType::f32, {Sandbox::allowance});
  const std::vector<detail::Run> runs{
      {.calls = {make_call<Increment<float>>(x, large), make_call<Increment<float>>(x, small)}}};
  EXPECT_FALSE(Sandbox::can_hold(runs));
  Sandbox sandbox(on);
  const WorkerKind& core = *std::ranges::find(on.engine()->kinds(), Device::cpu, &WorkerKind::device);
  EXPECT_THAT(SandboxTimer(on, sandbox).time_calls(runs, core), ElementsAre(testing::IsNan(), testing::Ge(0)));
}

TEST_F(Calibrating, KeepsOnlyTimingsInTheirFile) {
  emulate("1", 1);
  runtime().engine()->tunings().at(1, "workspace").set(std::size_t{1} << 60 | 1);
  plan({}, 1);
  costs.timed.clear();
  const std::filesystem::path folder = runtime().engine()->settings().cache;
  stop_starpu();
  EXPECT_EQ(Tunings(Cache(folder), false).at(1, "").value(), std::size_t{1} << 60 | 1);
  EXPECT_FALSE(History(Cache(folder), false).at(1, "").known());
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    const std::string text = contents(file);
    EXPECT_FALSE(text.find("call sum") != std::string::npos && text.find("plans tried") != std::string::npos) << text;
  }
}

}  // namespace
}  // namespace yoke::test
