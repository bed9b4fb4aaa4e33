#pragma once

#include "yoke/schedulers/policy.hpp"

namespace yoke::detail {

/// Plans which memory each task of a step works in, by simulating consecutive steps. Among the workers that share that
/// memory, and for tasks outside a step, dmda's rule decides.
class Lookahead final : public Policy {
 public:
  explicit Lookahead(const std::vector<Worker>& workers) : workers_(workers) {}

  int choose(const ReadyTask& task) override;
  std::vector<int> plan(const Step& step) override;

 private:
  const std::vector<Worker>& workers_;
};

}  // namespace yoke::detail
