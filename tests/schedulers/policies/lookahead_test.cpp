#include "yoke/schedulers/policies/lookahead.hpp"

#include <gmock/gmock.h>

namespace yoke::test {
namespace {

using testing::ElementsAre;

constexpr int cpu = 0, gpu = 1;

/// A step for one core and one GPU, between which a byte takes a microsecond.
class LookaheadPlan : public testing::Test {
 protected:
  int handle(std::size_t bytes) {
    step_.handle_bytes.push_back(bytes);
    return static_cast<int>(step_.handle_bytes.size()) - 1;
  }
  static Step::Use read(int handle) { return {handle, true, false}; }
  static Step::Use write(int handle) { return {handle, false, true}; }
  static Step::Use update(int handle) { return {handle, true, true}; }
  void task(double cpu_us, double gpu_us, std::vector<Step::Use> uses) {
    step_.tasks.push_back({"", {{cpu, cpu_us}, {gpu, gpu_us}}, std::move(uses)});
  }
  std::vector<int> plan() const {
    const std::vector<Worker> workers{{"cpu0", Device::cpu, "", 0, 1}, {"cuda0", Device::cuda, "", 1, 1}};
    return detail::Lookahead(workers).plan(step_);
  }

 private:
  Step step_{.transfer_us = [](unsigned, unsigned, std::size_t bytes) { return static_cast<double>(bytes); }};
};

TEST_F(LookaheadPlan, UpdatesWeightsWhereTheNextStepReadsThem) {
  const int weights = handle(500), gradient = handle(1);
  task(5000, 100, {read(weights), write(gradient)});
  task(10, 200, {read(gradient), update(weights)});
  EXPECT_THAT(plan(), ElementsAre(gpu, gpu));
}

TEST_F(LookaheadPlan, LetsSmallWeightsTravel) {
  const int weights = handle(20), gradient = handle(1);
  task(5000, 100, {read(weights), write(gradient)});
  task(10, 200, {read(gradient), update(weights)});
  EXPECT_THAT(plan(), ElementsAre(gpu, cpu));
}

TEST_F(LookaheadPlan, CutsANetworkWhereItsActivationsAreSmall) {
  const int w0 = handle(900), w1 = handle(900), g0 = handle(900), g1 = handle(900), y = handle(10), dy = handle(10);
  const int loss = handle(900);
  task(1000, 100, {read(w0), write(y)});
  task(100, 90, {read(w1), read(y), write(loss)});  // which tempts dmda
  task(100, 1400, {read(w1), read(loss), write(g1), write(dy)});
  task(1000, 100, {read(dy), write(g0)});
  task(50, 100, {read(g0), update(w0)});
  task(100, 50, {read(g1), update(w1)});
  EXPECT_THAT(plan(), ElementsAre(gpu, cpu, cpu, gpu, gpu, cpu));
}

TEST_F(LookaheadPlan, KeepsTheGpuForTheTaskThatGainsMostThere) {
  const int start = handle(0), first = handle(0), second = handle(0);
  task(1100, 1000, {read(start), write(first)});
  task(9000, 1000, {read(start), write(second)});
  task(1, 1, {read(first), read(second), write(start)});
  EXPECT_THAT(plan(), ElementsAre(cpu, gpu, testing::_));
}

TEST_F(LookaheadPlan, PlansNothingWhileATaskIsUntimed) {
  task(100, NAN, {update(handle(10))});
  EXPECT_THAT(plan(), testing::IsEmpty());
}

}  // namespace
}  // namespace yoke::test
