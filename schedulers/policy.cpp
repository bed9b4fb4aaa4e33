#include "yoke/schedulers/policy.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace yoke {

int earliest_finish(const ReadyTask& task, const std::function<bool(int)>& prefer) {
  const auto rank = [&](const Candidate& candidate) {
    const bool is_timed = !std::isnan(candidate.run_us);
    const double finish = is_timed ? dmda_cost(candidate.idle_in_us, candidate.transfer_us, candidate.run_us) : 0;
    return std::tuple(prefer && !prefer(candidate.worker), is_timed, finish, candidate.tasks_waiting);
  };
  return std::ranges::min_element(task.candidates, {}, rank)->worker;
}

}  // namespace yoke
