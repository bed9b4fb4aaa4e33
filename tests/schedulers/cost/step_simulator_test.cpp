#include "yoke/schedulers/cost/step_simulator.hpp"

#include <cmath>

#include <gtest/gtest.h>

namespace yoke::test {
namespace {

using detail::StepSimulator;

constexpr int cpu0 = 0, cpu1 = 1, gpu = 2;
constexpr double copy_overhead = 10;

/// Two cores and a GPU, between which a byte takes a microsecond.
class Simulator : public testing::Test {
 protected:
  int handle(std::size_t bytes) {
    step.handle_bytes.push_back(bytes);
    return static_cast<int>(step.handle_bytes.size()) - 1;
  }
  static Step::Use read(int handle) { return {handle, true, false}; }
  static Step::Use write(int handle) { return {handle, false, true}; }
  static Step::Use update(int handle) { return {handle, true, true}; }
  void task(std::vector<Candidate> candidates, std::vector<Step::Use> uses) {
    step.tasks.push_back({"", std::move(candidates), std::move(uses)});
  }
  StepSimulator::Steady under_dmda(const StepSimulator::WorkerModel& model) const {
    const std::vector<Worker> workers{
        {"cpu0", Device::cpu, "", 0}, {"cpu1", Device::cpu, "", 0}, {"cuda0", Device::cuda, "", 1}};
    StepSimulator simulator(step, workers, {model, model, model});
    return simulator.steady_step([&](int task) { return simulator.earliest_memory(task); });
  }

  Step step{.transfer_us = [](unsigned, unsigned, std::size_t bytes) { return static_cast<double>(bytes); }};
};

TEST_F(Simulator, ChargesEachTaskAndEachHandleOfAChain) {
  const int weights = handle(1), gradient = handle(1);
  task({{cpu0, 100}}, {read(weights), write(gradient)});
  task({{cpu0, 20}}, {read(gradient), update(weights)});
  EXPECT_EQ(under_dmda({.task_us = 8, .handle_us = 3}).time, 100 + 20 + 2 * (8 + 2 * 3));
}

TEST_F(Simulator, RunsShardsSideBySideButHandsThemOutInTurn) {
  const int weights = handle(1), first = handle(1), second = handle(1);
  for (const int gradient : {first, second}) task({{cpu0, 100}, {cpu1, 100}}, {read(weights), write(gradient)});
  task({{cpu0, 0}}, {read(first), read(second), update(weights)});
  EXPECT_EQ(under_dmda({.task_us = 0}).time, 100);
  EXPECT_EQ(under_dmda({.task_us = 8}).time, 4 + (8 + 100) + 8);
}

TEST_F(Simulator, CopiesWhatAnotherMemoryWroteLast) {
  const int weights = handle(500), gradient = handle(300), data = handle(9999);
  task({{gpu, 100}}, {read(data), read(weights), write(gradient)});
  task({{cpu0, 20}}, {read(gradient), update(weights)});
  const auto [time, copying] = under_dmda({.task_us = 0});
  EXPECT_EQ(copying, 500 + 300 + 2 * copy_overhead);
  EXPECT_EQ(time, 100 + 20 + copying);
}

TEST_F(Simulator, AStepWithATaskThatNoWorkerCanRunNeverEnds) {
  task({}, {update(handle(1))});
  EXPECT_EQ(under_dmda({}).time, INFINITY);
}

}  // namespace
}  // namespace yoke::test
