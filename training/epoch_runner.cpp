#include "yoke/training/epoch_runner.hpp"

#include "yoke/runtime/launcher.hpp"
#include "yoke/runtime/support/stopwatch.hpp"
#include "yoke/schedulers/planner/plan_settings.hpp"
#include "yoke/schedulers/planner/rank_planner.hpp"

namespace yoke::detail {
namespace {

/// The time that a step spends on the cores is lost to decoding. So unless the user has a plan in mind, streamed steps
/// stay on the GPUs if that slows them by less than decoding takes.
Workload beside_decoding(const Workload& workload, const Feed& feed, const PlanSettings& options, double trial_budget) {
  const Runtime& runtime = workload.runtime;
  if (!feed.window() || runtime.devices() != Devices::all || !runtime.has(Device::cpu) || !runtime.has(Device::cuda) ||
      options.place || workload.engine().scheduler() || options.shards != "auto") {
    return workload;
  }
  const auto step_time = [&](const Workload& on) {
    return Planner(on, feed.batch(), options, trial_budget / 2).plan().expected_step_us;
  };
  const Workload on_gpus{Runtime(Devices::cuda), workload.record};
  const double alone = step_time(on_gpus), decoding = feed.window()->batch_time;
  return alone < decoding || alone < step_time(workload) + decoding ? on_gpus : workload;
}

}  // namespace

EpochRunner::EpochRunner(const Workload& workload, const Feed& feed, const PlanOptions& options, double trial_budget,
                         Mode mode)
    : workload_(workload),
      settings_(options),
      batch_(feed.batch()),
      remainder_(feed.remainder()),
      execution_(workload.runtime.engine(), workload.runtime.devices()),
      full_steps_(feed.samples() / feed.batch()),
      steps_per_epoch_(feed.steps_per_epoch()) {
  const bool spans_ranks = mode == Mode::across_ranks;
  if (spans_ranks) {
    RankPlanner planner(workload, batch_, settings_, trial_budget);
    adopt(planner);
    candidates_ = planner.candidates();
  } else {
    const Workload planned = beside_decoding(workload, feed, settings_, trial_budget);
    Planner planner(planned, batch_, settings_, trial_budget);
    // A stream's steps may be waiting for the decoding.
    if (mode == Mode::adaptive && !feed.window()) watch_.follow(planner.plan(), planner.alternatives());
    adopt(planner);
    candidates_ = planner.candidates();
    record_ = planner.record();
  }
  const auto own_of = [&](Index batch) -> std::array<Index, 2> {
    if (!spans_ranks || batch == 0) return {0, batch};
    const Partition partition = partition_of(scaled_shards(plan_.shards, batch), rank(), rank_count());
    return {partition.before(), batch - partition.after()};
  };
  if (feed.window() && !full_.tasks.empty())
    stream_.emplace(execution_, workload.runtime, *feed.window(), full_,
                    OwnSamples{own_of(feed.batch()), own_of(feed.remainder())});
}

template <class AnyPlanner>
void EpochRunner::adopt(AnyPlanner& planner) {
  plan_ = planner.plan();
  full_ = planner.compile(execution_, batch_);
  if (remainder_ > 0) short_ = planner.compile(execution_, remainder_);
  full_.pace = watch_.pace();
  workload_.engine().profile().note("plan: " + plan_.settings());
}

void EpochRunner::plan_again() {
  execution_.wait();
  Planner planner(workload_, batch_, watch_.settings(settings_), 0);
  watch_.follow(planner.plan(), {});
  adopt(planner);
  record_ = {};  // times from a busy machine would mislead the next run
}

EpochRunner::~EpochRunner() {
  if (record_.step_time && std::isfinite(best_step_time_)) record_.correct(plan_.expected_step_us, best_step_time_);
}

void EpochRunner::submit(const Program& program, Index first, Index count) {
  for (const Index last = first + count; first < last; first += count) {
    count = stream_ ? std::min(last - first, stream_->prepare(first)) : last - first;
    execution_.submit(program, static_cast<int>(count));
  }
}

Index EpochRunner::run(Index epoch, Index first, Index last, const std::function<bool(Index)>& go_on) {
  const Engine::Awake awake(execution_.engine());
  Stopwatch watch;
  Index step = first, timed_from = first;
  const Index earlier = epoch * steps_per_epoch_;
  if (stream_) stream_->start(earlier + first, earlier + last);
  while (step < last && !execution_.failure() && (!go_on || go_on(step))) {
    if (watch_.review()) plan_again();
    if (step == full_steps_) {
      submit(short_, earlier + step, 1);
      ++step;
    } else if (cold_steps_ > 0) {
      submit(full_, earlier + step, 1);
      execution_.wait();
      --cold_steps_;
      timed_from = ++step;
      watch = {};
    } else {
      const Index count = std::min<Index>(plan_.steps_per_task, std::min(last, full_steps_) - step);
      submit(full_, earlier + step, count);
      step += count;
    }
  }
  execution_.wait();

  // Anything shorter mostly measures the wait at its end, and a stream may measure the decoding.
  constexpr Index fewest_steps = 8;
  constexpr double least_time = 5000;
  if (!stream_ && step - timed_from >= fewest_steps && watch.microseconds() > least_time) {
    best_step_time_ = std::min(best_step_time_, watch.microseconds() / static_cast<double>(step - timed_from));
  }
  return step;
}

}  // namespace yoke::detail
