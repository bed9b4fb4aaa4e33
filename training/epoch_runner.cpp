#include "yoke/training/epoch_runner.hpp"

#include "yoke/runtime/stopwatch.hpp"

namespace yoke::detail {

EpochRunner::EpochRunner(const Workload& workload, const Feed& feed, const PlanOptions& options, double trial_budget)
    : execution_(workload.runtime.engine(), workload.runtime.devices()), full_steps_(feed.samples() / feed.batch()) {
  Planner planner(workload, feed.batch(), options, trial_budget);
  plan_ = planner.plan();
  candidates_ = planner.candidates();
  record_ = planner.record();
  full_ = planner.compile(execution_, feed.batch());
  if (feed.remainder() > 0) short_ = planner.compile(execution_, feed.remainder());
  workload.engine().profile().note("plan: " + plan_.settings());
}

EpochRunner::~EpochRunner() {
  if (std::isfinite(best_step_time_)) record_.correct(plan_.expected_step_us, best_step_time_);
}

Index EpochRunner::run(Index first, Index last, const std::function<bool(Index)>& go_on) {
  const Engine::Awake awake(execution_.engine());
  Stopwatch watch;
  Index step = first, timed_from = first;
  while (step < last && !execution_.failure() && (!go_on || go_on(step))) {
    if (step == full_steps_) {
      execution_.submit(short_);
      ++step;
    } else if (cold_steps_ > 0) {
      execution_.submit(full_);
      execution_.wait();
      --cold_steps_;
      timed_from = ++step;
      watch = {};
    } else {
      const Index count = std::min<Index>(plan_.steps_per_task, std::min(last, full_steps_) - step);
      execution_.submit(full_, static_cast<int>(count));
      step += count;
    }
  }
  execution_.wait();

  // Anything shorter mostly measures the wait at its end.
  constexpr Index fewest_steps = 8;
  constexpr double least_time = 5000;
  if (step - timed_from >= fewest_steps && watch.microseconds() > least_time) {
    best_step_time_ = std::min(best_step_time_, watch.microseconds() / static_cast<double>(step - timed_from));
  }
  return step;
}

}  // namespace yoke::detail
