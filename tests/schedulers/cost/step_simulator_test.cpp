#include "yoke/schedulers/cost/step_simulator.hpp"

#include <cmath>

#include <gtest/gtest.h>

namespace yoke::test {
namespace {

using detail::StepSimulator;

constexpr int cpu0 = 0, cpu1 = 1, gpu = 2;
constexpr double latency = 10;

/// Two cores and a GPU, between which a copy takes `latency` and a microsecond for each byte.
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
  StepSimulator::Steady play(double overhead_us, const StepSimulator::Schedule& schedule = {}) {
    for (Step::Task& task : step.tasks) {
      for (Candidate& candidate : task.candidates) candidate.overhead_us = overhead_us;
    }
    return StepSimulator(step, workers).steady_step(schedule);
  }

  std::vector<Worker> workers{
      {"cpu0", Device::cpu, "", 0}, {"cpu1", Device::cpu, "", 0}, {"cuda0", Device::cuda, "", 1}};
  Step step{.transfer_us = [](unsigned, unsigned, std::size_t bytes) { return latency + static_cast<double>(bytes); }};
};

TEST_F(Simulator, ChargesEachTaskOfAChain) {
  const int weights = handle(1), gradient = handle(1);
  task({{cpu0, 100}}, {read(weights), write(gradient)});
  task({{cpu0, 20}}, {read(gradient), update(weights)});
  EXPECT_EQ(play(8).time, 100 + 20 + 2 * 8);
}

TEST_F(Simulator, RunsShardsSideBySideButHandsThemOutInTurn) {
  const int weights = handle(1), first = handle(1), second = handle(1);
  for (const int gradient : {first, second}) task({{cpu0, 100}, {cpu1, 100}}, {read(weights), write(gradient)});
  task({{cpu0, 0}}, {read(first), read(second), update(weights)});
  EXPECT_EQ(play(0).time, 100);
  EXPECT_EQ(play(8).time, 4 + (8 + 100) + 8);
}

TEST_F(Simulator, CopiesWhatAnotherMemoryWroteLast) {
  const int weights = handle(500), gradient = handle(300), data = handle(9999);
  task({{gpu, 100}}, {read(data), read(weights), write(gradient)});
  task({{cpu0, 20}}, {read(gradient), update(weights)});
  const auto [time, copying, memories] = play(0);
  EXPECT_EQ(copying, 500 + 300 + 2 * latency);
  EXPECT_EQ(time, 100 + 20 + copying);
}

TEST_F(Simulator, OnlyAGpuComputesWhileItsNextInputArrives) {
  const int input = handle(90), first = handle(0), second = handle(0), token = handle(0);
  task({{gpu, 500}}, {read(token), write(first)});
  task({{cpu0, 0}}, {read(token), write(input)});
  task({{gpu, 100}}, {read(input), write(second)});
  task({{gpu, 0}}, {read(first), read(second), write(token)});
  EXPECT_EQ(play(0).time, 500 + 100);
  workers[gpu].device = Device::cpu;
  EXPECT_EQ(play(0).time, 500 + (90 + latency) + 100);
}

TEST_F(Simulator, FollowsHandicapsAndPriorities) {
  const int start = handle(0), idle = handle(0), urgent = handle(0), end = handle(0);
  task({{cpu0, 10}}, {read(idle), read(end), write(start)});
  task({{cpu0, 100}}, {read(start), write(idle)});
  task({{cpu0, 10}}, {read(start), write(urgent)});
  task({{cpu1, 100}, {gpu, 500}}, {read(urgent), write(end)});
  EXPECT_EQ(play(0).time, 10 + 100 + 10 + 100);
  EXPECT_EQ(play(0, {.priorities = {0, 0, 1, 0}}).time, 10 + 10 + 100);
  EXPECT_EQ(play(0, {.handicaps = {0, 0, 0, 0, 0, 0, 1000, 0}}).memories, (std::vector{0, 0, 0, 1}));
}

TEST_F(Simulator, AStepWithATaskThatNoWorkerCanRunNeverEnds) {
  task({}, {update(handle(1))});
  EXPECT_EQ(play(0).time, INFINITY);
}

}  // namespace
}  // namespace yoke::test
