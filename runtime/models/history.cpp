#include "yoke/runtime/models/history.hpp"

#include <algorithm>

namespace yoke::detail {

void Estimate::set(double value) {
  value_ = value;
  samples_ = needed_samples;
  changed_ = true;
}

void Estimate::forget() {
  samples_ = 0;
  changed_ = true;
}

void Estimate::observe(double value) {
  constexpr auto relaxed = std::memory_order_relaxed;
  const double old = value_.load(relaxed);
  if (known() && old > 0) {
    const double bounded = std::clamp(value, old / 2, old * 2);
    const int surprises = bounded == value ? 0 : surprises_.load(relaxed) + 1;
    value_.store(surprises < most_surprises ? old + (bounded - old) / 8 : value, relaxed);
    surprises_.store(surprises % most_surprises, relaxed);
  } else {
    value_ = samples_ == 0 || old == 0 ? value : std::min(old, value);  // the first runs are cold, never too fast
    ++samples_;
  }
  changed_.store(true, relaxed);
}

void Estimate::relax_towards(double value) {
  // So much slower than `observe` that a worker that is still slow gets only a few tasks in a hundred.
  constexpr double rate = 1.0 / 256;
  if (const double old = value_; old > value) value_ = std::lerp(old, value, rate);
}

}  // namespace yoke::detail
