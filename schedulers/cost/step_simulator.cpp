#include "yoke/schedulers/cost/step_simulator.hpp"

#include <algorithm>
#include <cmath>
#include <queue>
#include <tuple>

#include "yoke/runtime/dependencies.hpp"

namespace yoke::detail {
namespace {

/// The first steps find their data everywhere, and nothing follows the last, so only the third and fourth are timed.
constexpr int steps = 5, steps_in_flight = 2;

}  // namespace

/// One play of some steps. A job is a task in one of them.
class StepSimulator::Player {
 public:
  Player(const StepSimulator& simulator, const Schedule& schedule)
      : simulator_(simulator),
        step_(simulator.step_),
        schedule_(schedule),
        tasks_(static_cast<int>(step_.tasks.size())),
        memories_(simulator.memories()),
        jobs_(static_cast<std::size_t>(steps) * tasks_),
        workers_(simulator.workers_.size()),
        homes_(step_.handle_bytes.size()),
        arrivals_(homes_.size() * memories_),
        links_free_(simulator.links_.size()) {
    for (int job = 0; job < std::ssize(jobs_); ++job) for_each_successor(job, [&](int next) { ++jobs_[next].awaited; });
  }

  Steady play() {
    for (int step = 0; step < steps_in_flight; ++step) submit(step);
    while (!events_.empty()) {
      const auto [time, order, worker, job] = events_.top();
      events_.pop();
      now_ = time;
      if (job != no_job) finish(job);
      take_next(workers_[worker], worker);
    }
    if (finished_.back() < tasks_) return {INFINITY};
    Steady steady{(step_ends_[3] - step_ends_[1]) / 2, copying_ / (steps - 1)};
    for (const Job& job : std::span(jobs_).last(tasks_)) steady.memories.push_back(job.memory);
    return steady;
  }

 private:
  static constexpr int no_job = -1;

  struct Job {
    int awaited = 1;  ///< its predecessors, and its submission
    int memory = 0;
    const Candidate* on = nullptr;
    double startable = 0, own_copying = 0, expected_work = 0;
  };
  struct WorkerState {
    std::priority_queue<std::tuple<double, int, int>> given;  ///< by priority, and then the earliest
    double free_from = 0;
    bool is_running = false;
    double expected_start = 0, expected_work = 0;  ///< as dmda reckons, which knows no overheads
  };
  /// The time, a tie-breaker, a worker that may then take a job, and the job that it has ended.
  using Event = std::tuple<double, int, int, int>;

  void for_each_successor(int job, const auto& visit) const {
    const int task = job % tasks_;
    for (const int successor : simulator_.successors_[task]) {
      const int next = job - task + successor + (successor <= task ? tasks_ : 0);
      if (next < std::ssize(jobs_)) visit(next);
    }
  }

  double& arrival(int handle, int memory) { return arrivals_[handle * memories_ + memory]; }

  double missing_time(int task, int memory) {
    double time = 0;
    for (const auto& [handle, reads, writes] : step_.tasks[task].uses) {
      if (reads && std::isinf(arrival(handle, memory)))
        time += simulator_.copy_time(step_.handle_bytes[handle], homes_[handle], memory);
    }
    return time;
  }

  void choose_worker(int task, Job& job) {
    double best = INFINITY;
    for (int memory = 0; memory < memories_; ++memory) {
      const double handicap = schedule_.handicaps.empty() ? 0 : schedule_.handicaps[task * memories_ + memory];
      if (std::isinf(handicap) || simulator_.candidates(task, memory).empty()) continue;
      const double missing = missing_time(task, memory);
      for (const Candidate& candidate : simulator_.candidates(task, memory)) {
        const WorkerState& worker = workers_[candidate.worker];
        const double idle_in = std::max(worker.expected_start - now_, 0.0) + worker.expected_work;
        const double cost = dmda_cost(idle_in, missing, candidate.run_us) + handicap;
        if (cost < best) {
          best = cost, job.on = &candidate, job.memory = memory;
          job.expected_work = std::max(missing - idle_in, 0.0) + candidate.run_us;
        }
        if (idle_in <= 0) break;  // the workers of one memory are equally fast
      }
    }
  }

  void fetch(int handle, Job& job, double from_time, bool is_counted) {
    const int link = homes_[handle] * memories_ + job.memory;
    const double time = simulator_.copy_time(step_.handle_bytes[handle], homes_[handle], job.memory);
    copying_ += is_counted ? time : 0;
    if (simulator_.links_[link].occupies_worker) {
      job.own_copying += time;
      arrival(handle, job.memory) = from_time;
    } else {
      arrival(handle, job.memory) = links_free_[link] = std::max(links_free_[link], from_time) + time;
    }
  }

  /// The worker that made it ready does this, for one task after another.
  void hand_out(int number) {
    const int task = number % tasks_;
    Job& job = jobs_[number];
    choose_worker(task, job);
    if (!job.on) return;
    const double handed_out = job.startable = handed_out_ = std::max(handed_out_, now_) + simulator_.handing_out_[task];
    for (const auto& [handle, reads, writes] : step_.tasks[task].uses) {
      if (!reads) continue;
      if (std::isinf(arrival(handle, job.memory))) fetch(handle, job, handed_out, number >= tasks_);
      job.startable = std::max(job.startable, arrival(handle, job.memory));
    }
    WorkerState& worker = workers_[job.on->worker];
    worker.expected_work += job.expected_work;
    worker.given.emplace(schedule_.priorities.empty() ? 0 : schedule_.priorities[task], -++order_, number);
    if (worker.is_running) look_ahead(worker, job.on->worker);
    if (!worker.is_running) events_.emplace(handed_out, order_, job.on->worker, no_job);
  }

  /// A GPU takes its next task while it runs one, so that no later one can overtake it.
  void look_ahead(WorkerState& worker, int id) const {
    if (simulator_.workers_[id].device != Device::cuda || worker.given.empty()) return;
    const auto [priority, order, job] = worker.given.top();
    worker.given.pop();
    worker.given.emplace(INFINITY, order, job);
  }

  void release(int job) {
    if (--jobs_[job].awaited == 0) hand_out(job);
  }

  void submit(int step) {
    for (int job = step * tasks_; job < (step + 1) * tasks_; ++job) release(job);
  }

  void take_next(WorkerState& worker, int id) {
    if (worker.is_running || worker.given.empty()) return;
    const int number = std::get<2>(worker.given.top());
    const Job& job = jobs_[number];
    worker.given.pop();
    const double overhead = job.on->overhead_us - simulator_.handing_out_[number % tasks_];
    const double start = std::max({now_, worker.free_from, job.startable}) + job.own_copying + overhead;
    worker.is_running = true;
    worker.expected_work = worker.given.empty() ? 0 : worker.expected_work - job.expected_work;
    worker.expected_start = worker.free_from = start + job.on->run_us;
    events_.emplace(worker.free_from, ++order_, id, number);
    look_ahead(worker, id);
  }

  void finish(int number) {
    const Job& job = jobs_[number];
    for (const auto& [handle, reads, writes] : step_.tasks[number % tasks_].uses) {
      if (!writes) continue;
      std::fill_n(&arrival(handle, 0), memories_, INFINITY);
      arrival(handle, homes_[handle] = job.memory) = now_;
    }
    const int step = number / tasks_;
    step_ends_[step] = handed_out_ = now_;
    for_each_successor(number, [&](int next) { release(next); });
    if (++finished_[step] == tasks_ && step + steps_in_flight < steps) submit(step + steps_in_flight);
    workers_[job.on->worker].is_running = false;
    workers_[job.on->worker].free_from = handed_out_;
  }

  const StepSimulator& simulator_;
  const Step& step_;
  const Schedule& schedule_;
  int tasks_, memories_;
  std::vector<Job> jobs_;
  std::vector<WorkerState> workers_;
  std::vector<int> homes_;        // for each handle, the memory in which it was last written
  std::vector<double> arrivals_;  // for each handle and memory; infinite if it is not even on its way
  std::vector<double> links_free_;
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
  std::array<double, steps> step_ends_{};
  double now_ = 0, handed_out_ = 0, copying_ = 0;
  std::array<int, steps> finished_{};
  int order_ = 0;
};

StepSimulator::StepSimulator(const Step& step, const std::vector<Worker>& workers)
    : step_(step), workers_(workers), successors_(step.tasks.size()) {
  for (const Worker& worker : workers) {
    if (!std::ranges::count(nodes_, worker.memory_node)) nodes_.push_back(worker.memory_node);
  }
  const auto is_gpus = [&](unsigned node) {
    return std::ranges::any_of(
        workers, [&](const Worker& worker) { return worker.memory_node == node && worker.device == Device::cuda; });
  };
  constexpr std::size_t many_bytes = 1 << 30;
  for (const unsigned from : nodes_) {
    for (const unsigned to : nodes_) {
      Link& link = links_.emplace_back();
      if (from == to) continue;
      const double latency = step.transfer_us(from, to, 0);
      link = {latency, (step.transfer_us(from, to, many_bytes) - latency) / many_bytes, !is_gpus(from) && !is_gpus(to)};
    }
  }

  for (const Step::Task& task : step.tasks) {
    auto& by_memory = candidates_.emplace_back(nodes_.size());
    double least_overhead = INFINITY;
    for (const Candidate& candidate : task.candidates) {
      by_memory[std::ranges::find(nodes_, workers[candidate.worker].memory_node) - nodes_.begin()].push_back(candidate);
      least_overhead = std::min(least_overhead, candidate.overhead_us);
    }
    handing_out_.push_back(least_overhead / 2);
  }
  const auto awaited = dependencies_of<int>(step.tasks.size(), [&](std::size_t task, const auto& use) {
    for (const auto& [handle, reads, writes] : step.tasks[task].uses) use(handle, 0, writes);
  });
  for (int task = 0; task < std::ssize(awaited); ++task) {
    for (const auto& [other, bytes] : awaited[task]) successors_[other].push_back(task);
    // Even a task that shares nothing with its next run comes before it.
    if (!awaited[task].contains(task)) successors_[task].push_back(task);
  }
}

double StepSimulator::copy_time(std::size_t bytes, int from, int to) const {
  const Link& link = links_[from * memories() + to];
  return link.latency_us + link.byte_us * static_cast<double>(bytes);
}

StepSimulator::Steady StepSimulator::steady_step(const Schedule& schedule) const {
  return Player(*this, schedule).play();
}

}  // namespace yoke::detail
