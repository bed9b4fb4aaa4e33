#include "yoke/experiments/explain/lower_bound.hpp"

#include <gmock/gmock.h>

#include "yoke/experiments/sweep/sweep_evidence.hpp"

namespace yoke::detail {
namespace {

constexpr int gpu = 2;

/// Two cores and a GPU.
class Bounds : public testing::Test {
 protected:
  void ran(std::size_t position, int worker, double time, std::vector<std::size_t> awaited, double on_core,
           double on_gpu) {
    timeline.tasks.push_back({.name = "task",
                              .position = position,
                              .worker = worker,
                              .steps = 1,
                              .end = time,
                              .awaited = std::move(awaited),
                              .predicted = {{0, on_core}, {1, on_core}, {gpu, on_gpu}}});
  }

  Timeline timeline{{{"cpu0", Device::cpu, "", 0}, {"cpu1", Device::cpu, "", 0}, {"cuda0", Device::cuda, "", 1}}};
};

TEST_F(Bounds, FollowAChainIntoTheNextStepOnItsFastestWorkers) {
  ran(0, 0, 100, {1}, 90, 30);
  ran(1, gpu, 50, {0}, 70, 10);
  ran(2, 1, 60, {1, 2}, 60, NAN);  // the next step does not wait for it
  EXPECT_DOUBLE_EQ(lower_bound(timeline).critical_path, 30 + 50);
}

TEST_F(Bounds, ShareWorkByTheWorkersSpeeds) {
  for (std::size_t task = 0; task < 12; ++task) ran(task, 0, 40, {task}, 40, 10);
  EXPECT_DOUBLE_EQ(lower_bound(timeline).work, 80) << "two tasks on each core, and eight on the GPU";
}

TEST_F(Bounds, LeaveConfinedTasksWhereTheyAre) {
  for (std::size_t task = 0; task < 4; ++task) ran(task, gpu, 10, {task}, 10, 10);
  for (std::size_t task = 0; task < 3; ++task) timeline.tasks[task].predicted = {{gpu, 10}};
  EXPECT_DOUBLE_EQ(lower_bound(timeline).work, 30);
}

TEST_F(Bounds, CountEachDirectionOfALinkForOneStep) {
  for (int step = 0; step < 2; ++step) {
    ran(0, 0, 1, {0}, 1, 1);
    timeline.transfers.insert(timeline.transfers.end(), {{0, 1, 8, 0, 5}, {0, 1, 8, 5, 7}, {1, 0, 8, 0, 6}});
  }
  EXPECT_DOUBLE_EQ(lower_bound(timeline).transfers, 7);
}

TEST_F(Bounds, ComeWithThePredictionsError) {
  ran(0, 0, 100, {}, 90, 1);
  ran(1, 1, 60, {}, 70, 1);
  ran(2, gpu, 40, {}, 1, 10);
  const PredictionCheck check = check_predictions(timeline);
  EXPECT_DOUBLE_EQ(check.error, 0.25);
  using Row = std::vector<std::string>;
  EXPECT_THAT(check.table.rows, testing::ElementsAre(Row{"task", "cores", "80.0", "80.0", "80.0"},
                                                     Row{"task", "cuda0", "10.0", "40.0", "20.0"}));
}

}  // namespace
}  // namespace yoke::detail
