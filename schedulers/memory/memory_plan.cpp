#include "yoke/schedulers/memory/memory_plan.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "yoke/runtime/arena.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/schedulers/memory/pieces.hpp"

namespace yoke::detail {

using namespace memory;

namespace {

/// The shares of a GPU, in 32nds, that are tried for weights and state. The first holds only counters and the like.
constexpr std::size_t resident_shares[] = {1, 4, 8, 12, 16, 20, 24, 28};
/// A larger share wins unless it is slower by this factor, since traffic that is hidden in theory still costs a little.
constexpr double residency_bonus = 1.03;
/// A share whose passes alone are slower by this factor leaves the activations too little, and so would any larger one.
constexpr double starved = 1.2;
/// This part of a GPU is kept for what is on its way in or out.
constexpr std::size_t in_flight_share = 10;

/// The least state whose update takes a core half as long as the GPU's whole step, and so could never be hidden. Sizes
/// that make up most of the model do not count, since they would leave the first layers no room.
std::size_t unwieldy_bytes(const Problem& problem) {
  const double step_us = std::reduce(problem.gpu_us[0].begin(), problem.gpu_us[0].end());
  std::map<std::size_t, std::size_t, std::greater<>> slow_bytes;  // by the size of one state
  std::size_t all = 0;
  for (int call = 0; call < std::ssize(problem.step.calls); ++call) {
    const std::size_t bytes = problem.step.calls[call].is_update() ? problem.state_bytes(call) : 0;
    all += bytes;
    if (bytes > 0 && problem.host_us[call] > step_us / 2) slow_bytes[bytes] += bytes;
  }
  std::size_t least = SIZE_MAX, taken = 0;
  for (const auto& [size, bytes] : slow_bytes) {
    taken += bytes;
    if (taken > all / 2) break;
    least = size;
  }
  return least;
}

/// The first layout that fits in `space`. Values need more than their sum, since they leave gaps.
std::optional<GpuLayout> fit(const Problem& problem, const Homes& homes, int gpu, std::size_t space,
                             bool must_succeed) {
  constexpr int attempts = 4;
  for (const std::size_t longest_recomputation : {32, 8, 0}) {
    const Prices prices{problem.gpu_us[gpu], problem.link_us_per_byte(gpu), longest_recomputation};
    const bool is_last_resort = must_succeed && longest_recomputation == 0;
    std::size_t budget = space;
    for (int attempt = 0; is_last_resort || (attempt < attempts && budget > 0); ++attempt) {
      GpuLayout layout(problem.step, plan_residency(problem.step, homes, gpu, budget, prices));
      const std::size_t needed = layout.arena_bytes + layout.transit_bytes;
      if (needed <= space || budget == 0) return layout;
      budget = std::min(budget, layout.residency.peak_bytes);
      budget -= std::min(budget, std::max((needed - space) / 2, space / 64) << attempt);
    }
  }
  return std::nullopt;
}

std::optional<Solution> solve(const Problem& problem, Homes homes, bool must_succeed) {
  Solution solution{std::move(homes)};
  for (int gpu = 0; gpu < std::ssize(problem.gpus); ++gpu) {
    const std::size_t room = problem.gpus[gpu].room;
    const std::size_t space = room - room / in_flight_share - solution.homes.resident_bytes;
    std::optional<GpuLayout> layout = fit(problem, solution.homes, gpu, space, must_succeed);
    if (!layout) return std::nullopt;
    solution.layouts.push_back(std::move(*layout));
  }
  return solution;
}

Plan::Memory summary_of(const Problem& problem, const Solution& solution, const StepTime& time) {
  Plan::Memory summary{.gpu_state = solution.homes.resident_bytes,
                       .updates_on_cores_us = problem.updates_on_cores ? time.updates_on_cores : NAN,
                       .updates_on_gpu_us = problem.updates_on_gpus ? time.updates_on_gpu : NAN};
  std::set<int> shared;
  for (int gpu = 0; gpu < std::ssize(problem.gpus); ++gpu) {
    const GpuLayout& layout = solution.layouts[gpu];
    summary.gpu_activations += layout.arena_bytes;
    summary.gpu_transit += solution.pool_bytes(problem, gpu);
    summary.host_transit += layout.parked_bytes;
    for (const Residency::Event& event : layout.residency.events)
      summary.recomputed_calls += event.call != event.before;
    for (const Residency::Stay& stay : layout.residency.stays) {
      if (layout.residency.versions[stay.version].is_shared) shared.insert(stay.value);
    }
  }
  for (int number = 0; number < std::ssize(problem.step.values); ++number) {
    const StepCalls::Value& value = problem.step.values[number];
    // A resident value keeps the memory that it started from, and that checkpoints pass through.
    if (value.is_persistent) summary.host_state += value.bytes;
    if (!value.is_persistent && shared.contains(number)) summary.host_transit += aligned(value.bytes);
  }
  return summary;
}

}  // namespace

MemoryPlan::MemoryPlan(const Workload& workload, const Cut& cut, Calibration& calibration, Devices updates)
    : workload_(workload), problem_(workload, cut, calibration, updates) {
  const std::size_t unwieldy = unwieldy_bytes(problem_);
  double least_us = INFINITY;
  std::optional<std::size_t> last_tried;
  for (const std::size_t share : resident_shares) {
    const bool is_first = !last_tried;
    Homes homes = choose_homes(problem_.step, cut, problem_.gpus, !problem_.cores.empty(), unwieldy,
                               problem_.gpus[0].room / 32 * share);
    if (std::exchange(last_tried, homes.resident_bytes) == homes.resident_bytes) continue;
    std::optional<Solution> solution = solve(problem_, std::move(homes), is_first);
    if (!solution) break;
    StepTime time = predict(problem_, *solution);
    const Plan::Memory summary = summary_of(problem_, *solution, time);
    const double step_us = summary.host_bytes() > workload.engine().host_memory() ? INFINITY : time.step;
    if (time.passes > starved * least_us) break;
    if (!is_first && (std::isinf(step_us) || step_us > residency_bonus * least_us)) continue;
    least_us = std::min(least_us, step_us);
    solution_ = std::move(*solution);
    time_ = std::move(time);
    summary_ = summary;
    step_us_ = step_us;
  }
}

Cut MemoryPlan::cut() const {
  const std::size_t available = workload_.engine().host_memory();
  if (summary_.host_bytes() <= available)
    return cut_into_pieces(problem_, solution_, time_, workload_.runtime.engine());
  throw Error(fmt::format(
      "out of memory: beside a GPU of {}, the host must hold {} of weights, state and data and {} in transit, and it "
      "has {}; use a smaller batch or model",
      format_bytes(workload_.engine().memory_of(problem_.gpus[0].worker)), format_bytes(summary_.host_state),
      format_bytes(summary_.host_transit), format_bytes(available)));
}

}  // namespace yoke::detail
