#pragma once

#include "yoke/schedulers/policy.hpp"

namespace yoke::detail {

/// Plans which memory each task of a step works in, and which tasks go first, by simulating consecutive steps. Among
/// the workers that share a memory, for tasks outside a step, and where it finds nothing as good, dmda's rule decides.
class Lookahead final : public Policy {
 public:
  explicit Lookahead(const std::vector<Worker>& workers) : workers_(workers) {}

  int choose(const ReadyTask& task) override;
  std::vector<int> plan(const Step& step) override;
  std::vector<double> priorities(const Step&) override { return priorities_; }

 private:
  const std::vector<Worker>& workers_;
  std::vector<double> priorities_;  // of the last plan
};

}  // namespace yoke::detail
