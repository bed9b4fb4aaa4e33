// HEFT, after Topcuoglu, Hariri and Wu (2002), as a policy for every Yoke program:
//   YOKE_PLUGINS=build/lib/libheft.so STARPU_SCHED=heft yoke simulate model.json --machine laptop.json --grain layer

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include <yoke/yoke.hpp>

namespace {

using namespace yoke;

class Heft : public Policy {
 public:
  explicit Heft(const std::vector<Worker>& workers) : workers_(workers) {}

  /// A task's upward rank: the longest path from it to the end of the step, at mean costs.
  std::vector<double> priorities(const Step& step) override {
    if (!is_timed(step)) return {};
    std::vector<double> rank(step.tasks.size());
    for (int i = static_cast<int>(rank.size()) - 1; i >= 0; --i) {
      const Step::Task& task = step.tasks[i];
      for (const Candidate& candidate : task.candidates) rank[i] += candidate.run_us / task.candidates.size();
      for (const auto& [earlier, bytes] : task.predecessors)
        rank[earlier] = std::max(rank[earlier], mean_copy_time(step, step.tasks[earlier], task, bytes) + rank[i]);
    }
    return rank;
  }

  /// In the order of their ranks, tasks go where they end first, if need be into a gap between two others.
  std::vector<int> plan(const Step& step) override {
    const std::vector<double> rank = priorities(step);
    std::vector<int> order(rank.size()), worker_of(rank.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater{}, [&](int task) { return rank[task]; });

    std::vector<double> end(rank.size(), INFINITY);
    std::vector<std::multimap<double, double>> busy(workers_.size());
    for (const int i : order) {
      double start = 0;
      for (const Candidate& candidate : step.tasks[i].candidates) {
        double time = 0;
        for (const auto& [earlier, bytes] : step.tasks[i].predecessors)
          time = std::max(time, end[earlier] + copy_time(step, worker_of[earlier], candidate.worker, bytes));
        for (const auto& [from, until] : busy[candidate.worker]) {
          if (time + candidate.run_us > from) time = std::max(time, until);
        }
        if (time + candidate.run_us >= end[i]) continue;
        start = time, end[i] = time + candidate.run_us, worker_of[i] = candidate.worker;
      }
      busy[worker_of[i]].emplace(start, end[i]);
    }
    return worker_of;
  }

  int choose(const ReadyTask& task) override { return task.planned ? *task.planned : earliest_finish(task); }

 private:
  static bool is_timed(const Step& step) {
    return std::ranges::all_of(step.tasks, [](const Step::Task& task) {
      return std::ranges::none_of(task.candidates,
                                  [](const Candidate& candidate) { return std::isnan(candidate.run_us); });
    });
  }

  double copy_time(const Step& step, int from, int to, std::size_t bytes) const {
    const unsigned source = workers_[from].memory_node, target = workers_[to].memory_node;
    return source == target || bytes == 0 ? 0 : step.transfer_us(source, target, bytes);
  }

  double mean_copy_time(const Step& step, const Step::Task& from, const Step::Task& to, std::size_t bytes) const {
    double sum = 0;
    for (const Candidate& source : from.candidates) {
      for (const Candidate& target : to.candidates) sum += copy_time(step, source.worker, target.worker, bytes);
    }
    return sum / from.candidates.size() / to.candidates.size();
  }

  const std::vector<Worker>& workers_;
};

[[maybe_unused]] const bool is_registered = (register_policy<Heft>("heft"), true);

}  // namespace
