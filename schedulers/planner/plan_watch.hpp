#pragma once

#include "yoke/schedulers/planner/planner.hpp"

namespace yoke::detail {

/// Follows the steps of an automatic plan on the cores, and replaces it when another should be clearly faster, as when
/// other programs take some of them.
///
/// A plan is believed to be as fast as the planner expected until real steps show otherwise. What they showed is
/// forgotten after a while, so that a plan which was left is tried again, ever more rarely. Its only clock is the time
/// that the steps took.
class PlanWatch {
 public:
  /// What to plan with: `given`, until `review` has asked for a change.
  PlanSettings settings(PlanSettings given) const;
  /// Starts to follow a plan that was made with those settings. Only the first call's alternatives count.
  void follow(const Plan& plan, const std::vector<Plan>& alternatives);
  /// For the programs of that plan; null if there is nothing to change to.
  const std::shared_ptr<Pace>& pace() const { return pace_; }

  /// Looks at the steps that have ended. True if the step should be planned again.
  bool review();

 private:
  struct Option {
    Plan plan;
    double seen_us = 0;     ///< for a step
    double seen_until = 0;  ///< when that is forgotten
    double memory_factor = 1;
  };

  double believed_us(const Option& option) const;

  std::vector<Option> options_;
  std::size_t current_ = 0;
  bool has_changed_ = false;
  std::shared_ptr<Pace> pace_;
  std::optional<Pace::Reading> window_start_;
  double clock_ = 0, last_window_us_ = 0;
};

}  // namespace yoke::detail
