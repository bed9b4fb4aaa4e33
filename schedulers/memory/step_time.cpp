#include "yoke/schedulers/memory/step_time.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace yoke::detail::memory {
namespace {

/// When a GPU gets to each call of the step, and last when it has done them all.
std::vector<double> play(const Problem& problem, const Solution& solution, int gpu) {
  const Residency& residency = solution.layouts[gpu].residency;
  const std::size_t pool = solution.pool_bytes(problem, gpu);
  const double backlog = problem.to_host_us(gpu, (pool - std::min(pool, solution.layouts[gpu].transit_bytes)) / 2);
  std::vector<double> times;
  double time = 0, fetched = 0, sent = 0;
  int event = 0;
  for (int call = 0; call < std::ssize(problem.step.calls); ++call) {
    times.push_back(time);
    if (solution.homes.places[call] == Homes::cores) time += problem.host_us[call];
    for (; event < std::ssize(residency.events) && residency.events[event].before == call; ++event) {
      double arriving = 0, leaving = 0;
      for (const int index : residency.events[event].stays) {
        if (index < 0) continue;
        const Residency::Stay& stay = residency.stays[index];
        const std::size_t bytes = problem.step.values[stay.value].bytes;
        if (stay.first == event && stay.is_fetched) arriving += problem.to_gpu_us(gpu, bytes);
        if (stay.last == event && stay.is_evicted && stay.is_changed) leaving += problem.to_host_us(gpu, bytes);
      }
      if (arriving > 0) fetched = std::max(fetched, time - shortest_piece_us) + arriving;
      time = std::max(time, fetched) + problem.gpu_us[gpu][residency.events[event].call];
      if (leaving > 0) sent = std::max(sent, time) + leaving;
      time = std::max(time, sent - backlog);
    }
  }
  times.push_back(time);
  return times;
}

/// The longest that some other workers take for their shards.
double time_elsewhere(const Problem& problem, const Homes& homes) {
  std::map<std::vector<int>, double> times;
  double longest = 0;
  for (std::size_t call = 0; call < homes.places.size(); ++call) {
    if (homes.places[call] != Homes::as_cut) continue;
    const std::vector<int>& workers = problem.cut.runs[problem.step.calls[call].run].workers;
    longest = std::max(longest, times[workers] += problem.host_us[call] / static_cast<double>(workers.size()));
  }
  return longest;
}

}  // namespace

StepTime predict(const Problem& problem, const Solution& solution) {
  std::vector<double> times{0};
  for (int gpu = 0; gpu < std::ssize(problem.gpus); ++gpu) {
    if (std::vector<double> own = play(problem, solution, gpu); own.back() >= times.back()) times = std::move(own);
  }
  const double passes = std::max(times.back(), time_elsewhere(problem, solution.homes));

  const auto cores = static_cast<double>(std::max<std::size_t>(problem.cores.size(), 1));
  StepTime time{};
  double finished = 0, late = 0;  // if the cores did every update, in the order in which they become ready
  double bound_to_cores = 0, updates = 0;
  int last_weights = -1;
  for (int call = 0; call < std::ssize(problem.step.calls); ++call) {
    if (solution.homes.places[call] != Homes::either) continue;
    const int weights = problem.step.calls[call].uses[0].value, reader = problem.step.values[weights].users[0];
    const bool is_new = std::exchange(last_weights, weights) != weights;
    const double own = problem.host_us[call] +
                       (is_new && solution.homes.places[reader] == Homes::staging ? problem.host_us[reader] : 0);
    updates += is_new ? 1 : 0;
    time.updates_on_cores += own / cores;
    time.updates_on_gpu += problem.gpu_us[0][call] + (is_new ? problem.to_gpu_us(0, problem.state_bytes(call)) : 0);
    if (!solution.may_visit(problem, 0, call)) bound_to_cores += own / cores;
    finished = std::max(finished, times[call]) + own / cores;
    late = std::max(late, std::max(finished, times[call] + own) - (passes + times[reader]));
  }
  // While the step waits, the GPU has nothing else to do.
  const double shared = late > 0 ? late * time.updates_on_gpu / (time.updates_on_gpu + time.updates_on_cores) : 0;
  const double least = late - (time.updates_on_cores - bound_to_cores);
  time.step = passes + (problem.updates_on_cores ? std::max(shared, least) : time.updates_on_gpu);
  time.visits = shared > 0 ? updates * shared / time.updates_on_gpu : 0;
  return time;
}

}  // namespace yoke::detail::memory
