#include "yoke/schedulers/planner/plan_watch.hpp"

#include <algorithm>
#include <utility>

namespace yoke::detail {
namespace {

/// A window spans many of the system's time slices, and a few steps.
constexpr double window_us = 150'000;
constexpr Index window_steps = 2;
/// Another plan must promise to be this much faster.
constexpr double margin = 1.15, noise_margin = 1.05;
/// A plan that was left stays so for this many of its windows, and twice as long after each further failure.
constexpr double windows_remembered = 60;

}  // namespace

PlanSettings PlanWatch::settings(PlanSettings given) const {
  if (!has_changed_) return given;
  given.grain = options_[current_].plan.grain;
  given.shards = options_[current_].plan.shards_setting();
  return given;
}

void PlanWatch::follow(const Plan& plan, const std::vector<Plan>& alternatives) {
  if (options_.empty()) {
    options_.push_back({plan});
    for (Plan other : alternatives) {
      other.expected_step_us = std::max(other.expected_step_us, plan.expected_step_us);
      options_.push_back({std::move(other)});
    }
  }
  pace_ = options_.size() > 1 ? std::make_shared<Pace>() : nullptr;
  window_start_.reset();
  last_window_us_ = 0;
}

double PlanWatch::believed_us(const Option& option) const {
  return clock_ < option.seen_until ? option.seen_us : option.plan.expected_step_us;
}

bool PlanWatch::review() {
  if (!pace_) return false;
  const Pace::Reading reading = pace_->read();
  if (!window_start_) {
    if (reading.steps >= Program::cold_steps) window_start_ = reading;
    return false;
  }
  const Index steps = reading.steps - window_start_->steps;
  const double span = reading.microseconds - window_start_->microseconds;
  if (steps < window_steps || span < window_us) return false;
  window_start_ = reading;
  clock_ += span;

  // One slow window may be a hiccup.
  const double step_us = span / static_cast<double>(steps);
  Option& current = options_[current_];
  current.seen_us = std::min(step_us, std::exchange(last_window_us_, step_us));
  current.seen_until = clock_ + windows_remembered * span * current.memory_factor;
  const auto best = std::ranges::min_element(options_, {}, [&](const Option& option) { return believed_us(option); });
  // A figure that was seen, or that of one shard, which is what was probed, needs a margin only for noise.
  const bool is_sure = clock_ < best->seen_until || best->plan.shards.size() == 1;
  if (current.seen_us <= (is_sure ? noise_margin : margin) * believed_us(*best)) return false;
  current.memory_factor *= 2;
  current_ = best - options_.begin();
  return has_changed_ = true;
}

}  // namespace yoke::detail
