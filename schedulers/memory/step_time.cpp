#include "yoke/schedulers/memory/step_time.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace yoke::detail::memory {
namespace {

/// The part of a GPU's updates that its other work hides while the link is free, as found in simulated steps. They
/// come in bursts, and the other work's own values then queue behind them.
constexpr double overlap = 2.0 / 3;

/// When a GPU gets to a call, and for how long its link has been bringing it values until then.
struct Moment {
  double time = 0, fetching = 0;
};

/// A moment for each call of the step, and one for its end.
std::vector<Moment> play(const Problem& problem, const Solution& solution, int gpu) {
  const Residency& residency = solution.layouts[gpu].residency;
  const std::size_t pool = solution.pool_bytes(problem, gpu);
  const double backlog = problem.to_host_us(gpu, (pool - std::min(pool, solution.layouts[gpu].transit_bytes)) / 2);
  std::vector<Moment> moments;
  double time = 0, fetching = 0, fetched = 0, sent = 0;
  int event = 0;
  for (int call = 0; call < std::ssize(problem.step.calls); ++call) {
    moments.push_back({time, fetching});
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
      fetching += arriving;
      if (arriving > 0) fetched = std::max(fetched, time - shortest_piece_us) + arriving;
      time = std::max(time, fetched) + problem.gpu_us[gpu][residency.events[event].call];
      if (leaving > 0) sent = std::max(sent, time) + leaving;
      time = std::max(time, sent - backlog);
    }
  }
  moments.push_back({time, fetching});
  return moments;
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

/// An update of the host's state. Its times are those of one core, and of the GPU with its link.
struct Update {
  int call;
  double on_core, converting, on_gpu;  ///< a core converts the new weights wherever they were updated
  double ready, needed;                ///< from the start of the step
};

std::vector<Update> updates_of(const Problem& problem, const Homes& homes, std::span<const Moment> moments,
                               double passes) {
  const StepCalls& step = problem.step;
  std::vector<Update> updates;
  int last_weights = -1;
  for (int call = 0; call < std::ssize(step.calls); ++call) {
    if (homes.places[call] != Homes::either) continue;
    const int weights = step.calls[call].uses[0].value, reader = step.values[weights].users[0];
    const bool is_new = std::exchange(last_weights, weights) != weights;
    std::size_t bytes = is_new ? problem.state_bytes(call) : 0;
    for (const StepCalls::Use& use : step.calls[call].uses) {
      const StepCalls::Value& value = step.values[use.value];
      // A gradient that has to wait, as for the norm of all of them, does so on the host.
      if (!value.is_persistent && moments[value.writers.back()].time + shortest_piece_us < moments[call].time)
        bytes += value.bytes;
    }
    updates.push_back({.call = call,
                       .on_core = problem.host_us[call],
                       .converting = is_new && homes.places[reader] == Homes::staging ? problem.host_us[reader] : 0,
                       .on_gpu = problem.gpu_us[0][call] + problem.to_gpu_us(0, bytes),
                       .ready = moments[call].time,
                       .needed = passes + moments[reader].time});
  }
  return updates;
}

}  // namespace

StepTime predict(const Problem& problem, const Solution& solution) {
  std::vector<Moment> moments(1);
  for (int gpu = 0; gpu < std::ssize(problem.gpus); ++gpu) {
    if (auto own = play(problem, solution, gpu); own.back().time >= moments.back().time) moments = std::move(own);
  }
  const double passes = std::max(moments.back().time, time_elsewhere(problem, solution.homes));
  const std::vector<Update> updates = updates_of(problem, solution.homes, moments, passes);
  StepTime time{.step = passes, .detours = std::vector<double>(problem.step.calls.size())};
  if (updates.empty()) return time;

  const auto cores = static_cast<double>(std::max<std::size_t>(problem.cores.size(), 1));
  double finished = 0, late = 0;  // if the cores did every update, in the order in which they become ready
  double movable_on_cores = 0, movable_on_gpu = 0;
  for (const auto& [call, on_core, converting, on_gpu, ready, needed] : updates) {
    time.updates_on_cores += (on_core + converting) / cores;
    time.updates_on_gpu += on_gpu;
    finished = std::max(finished, ready) + (on_core + converting) / cores;
    late = std::max(late, std::max(finished, ready + on_core + converting) - needed);
    if (!solution.may_visit(problem, 0, call)) continue;
    movable_on_cores += on_core / cores;
    movable_on_gpu += on_gpu;
  }

  // The GPU's share is the one at which both sides delay the step equally.
  const double other_traffic = moments.back().fetching - moments[updates[0].call].fetching;
  const double free_link = std::max(updates.back().needed - updates[0].ready - other_traffic, 0.0);
  const double balanced = std::min({late / (movable_on_cores + (1 - overlap) * movable_on_gpu),
                                    (late + overlap * free_link) / (movable_on_cores + movable_on_gpu), 1.0});
  const double gpus_share = !problem.updates_on_cores ? 1 : movable_on_cores > 0 ? balanced : 0;
  const double visits = gpus_share * movable_on_gpu;
  time.step += std::max(late - gpus_share * movable_on_cores, visits - overlap * std::min(visits, free_link));

  // dmda evens out the queues of the cores and the GPU, so these times lead it to that share. Where the cores are
  // slower than predicted, it still gives the GPU what they would not finish before it is needed.
  for (const Update& update : updates) {
    const double even = gpus_share > 0 ? update.on_core / cores * (1 - gpus_share) / gpus_share : INFINITY;
    time.detours[update.call] = std::min(even, update.needed - update.ready);
  }
  return time;
}

}  // namespace yoke::detail::memory
