#include "yoke/schedulers/memory/step_time.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace yoke::detail::memory {
namespace {

/// The part of a GPU's updates that its other work hides while the link is free, as found in simulated steps. They
/// come in bursts, and the other work's own values then queue behind them.
constexpr double overlap = 2.0 / 3;
/// The part of the time until its weights are needed that an update may spend on a core. The rest is for the cores'
/// being uneven, and for the weights' way back: a late core stops the GPU, while an early one gains little.
constexpr double patience = 0.5;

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

/// An update of the host's state.
struct Update {
  enum class Side { cores, gpu, either };

  int call;
  Side side;
  double on_core, on_gpu;  ///< on one core; on the GPU, with the way there
  double converting;       ///< a core converts the new weights wherever they were updated
  double ready, needed;    ///< from the start of the step

  double due_on_core() const { return ready + patience * (needed - ready); }
};
using enum Update::Side;

std::vector<Update> updates_of(const Problem& problem, const Solution& solution, std::span<const Moment> moments,
                               double passes) {
  const StepCalls& step = problem.step;
  const std::vector<int>& places = solution.homes.places;
  std::vector<Update> updates;
  int last_weights = -1;
  for (int call = 0; call < std::ssize(step.calls); ++call) {
    if (places[call] != Homes::either) continue;
    const int weights = step.calls[call].uses[0].value, reader = step.values[weights].users[0];
    const bool is_new = std::exchange(last_weights, weights) != weights;
    std::size_t bytes = is_new ? problem.state_bytes(call) : 0;
    for (const StepCalls::Use& use : step.calls[call].uses) {
      const StepCalls::Value& value = step.values[use.value];
      // A gradient that has to wait, as for the norm of all of them, does so on the host.
      if (!value.is_persistent && moments[value.writers.back()].time + shortest_piece_us < moments[call].time)
        bytes += value.bytes;
    }
    const bool suits_a_core = problem.updates_on_cores && problem.host_us[call] < passes;
    updates.push_back({.call = call,
                       .side = !solution.may_visit(problem, 0, call) ? cores
                               : suits_a_core                        ? either
                                                                     : gpu,
                       .on_core = problem.host_us[call],
                       .on_gpu = problem.gpu_us[0][call] + problem.to_gpu_us(0, bytes),
                       .converting = is_new && places[reader] == Homes::staging ? problem.host_us[reader] : 0,
                       .ready = moments[call].time,
                       .needed = passes + moments[reader].time});
  }
  return updates;
}

/// The delay of the next step if the updates are split so that both sides delay it equally.
double balanced_delay(std::span<const Update> updates, double core_count, double free_link) {
  double finished = 0, late = 0;  // if the cores took all that they can, in the order in which it becomes ready
  double on_cores = 0, on_gpu = 0, bound_to_gpu = 0;
  for (const Update& update : updates) {
    const double own = update.converting + (update.side == gpu ? 0 : update.on_core);
    finished = std::max(finished, update.ready) + own / core_count;
    late = std::max(late, std::max(finished, update.ready + own) - update.due_on_core());
    if (update.side == gpu) bound_to_gpu += update.on_gpu;
    if (update.side == either) on_cores += update.on_core / core_count, on_gpu += update.on_gpu;
  }
  const double with_free_link = (late - (1 - overlap) * bound_to_gpu) / (on_cores + (1 - overlap) * on_gpu),
               with_full_link = (late - bound_to_gpu + overlap * free_link) / (on_cores + on_gpu);
  const double share = on_cores > 0 ? std::clamp(std::min(with_free_link, with_full_link), 0.0, 1.0) : 0;
  const double visits = bound_to_gpu + share * on_gpu;
  return std::max(late - share * on_cores, visits - overlap * std::min(visits, free_link));
}

}  // namespace

StepTime predict(const Problem& problem, const Solution& solution) {
  std::vector<Moment> moments(1);
  for (int index = 0; index < std::ssize(problem.gpus); ++index) {
    if (auto own = play(problem, solution, index); own.back().time >= moments.back().time) moments = std::move(own);
  }
  const double passes = std::max(moments.back().time, time_elsewhere(problem, solution.homes));
  const std::vector<Update> updates = updates_of(problem, solution, moments, passes);
  StepTime time{.step = passes, .passes = passes, .terms = std::vector<StepTime::Terms>(problem.step.calls.size())};
  if (updates.empty()) return time;

  const auto core_count = static_cast<double>(std::max<std::size_t>(problem.cores.size(), 1));
  const double other_traffic = moments.back().fetching - moments[updates[0].call].fetching;
  const double free_link = std::max(updates.back().needed - updates[0].ready - other_traffic, 0.0);
  const double delay = balanced_delay(updates, core_count, free_link);
  time.step += delay;
  double converting = 0;
  for (const Update& update : updates) {
    converting += update.converting / core_count;
    time.updates_on_cores += (update.on_core + update.converting) / core_count;
    time.updates_on_gpu += update.on_gpu;
  }
  // The split itself is left to dmda, which knows the real queues. It does not see the conversions coming.
  const double room_on_link = std::min(free_link / time.updates_on_gpu, 1.0);
  // Visits that find the link full delay the step, so the cores may be as late. dmda allows for that by itself only if
  // all the updates are ready together, as under clipping, and it sees their whole queue on the GPU.
  const bool are_ready_together = updates.back().ready - updates[0].ready < shortest_piece_us;
  const double grace = are_ready_together ? 0 : (1 - room_on_link) * delay;
  for (const Update& update : updates) {
    if (update.side != either) continue;
    time.terms[update.call] = {.visit = (1 - overlap * room_on_link) * update.on_gpu,
                               .slack = update.due_on_core() + grace - update.ready - converting};
  }
  return time;
}

}  // namespace yoke::detail::memory
