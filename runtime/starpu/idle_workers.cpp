#include "yoke/runtime/starpu/idle_workers.hpp"

#include <thread>

#include <starpu.h>

#include "yoke/runtime/launcher.hpp"
#include "yoke/runtime/support/stopwatch.hpp"

namespace yoke::detail {
namespace {

/// On a busy machine a yield gives away a whole time slice, so a worker first waits this many microseconds for its next
/// task.
constexpr double patience = 500;
/// A core on which a worker yields looks busy to the system, which may then put another thread beside a GPU's worker
/// and so stall the GPU for milliseconds. So after this many microseconds a worker naps between its looks for a task.
constexpr double long_idle = 2000;
constexpr std::chrono::microseconds nap(50);
thread_local double last_work = 0;

}  // namespace

void IdleWorkers::note_work(double time) { last_work = time; }

IdleWorkers::IdleWorkers(std::size_t workers, bool may_sleep)
    : wanted_(workers), rounds_awaited_(workers), may_sleep_(may_sleep) {
  wake_all();
  const auto rest = [](void* self) -> unsigned {
    auto& idle = *static_cast<IdleWorkers*>(self);
    const int worker = starpu_worker_get_id();
    if (idle.rounds_awaited_[worker] > 0) --idle.rounds_awaited_[worker];
    idle.wanted_[worker].wait(0);
    if (const double idle_for = now() - last_work; idle_for > long_idle) {
      std::this_thread::sleep_for(nap);
    } else if (idle_for > patience || rank_count() > 1) {
      // With several ranks, the next task is usually waiting for StarPU's MPI thread, which needs this core.
      std::this_thread::yield();
    }
    return 1;
  };
  hook_ = starpu_idle_hook_register(rest, this);
}

void IdleWorkers::stop() {
  wake_all();
  starpu_idle_hook_deregister(hook_);
}

void IdleWorkers::want(std::span<const std::uint32_t> mask, bool only) {
  for (std::size_t worker = 0; may_sleep_ && worker < wanted_.size(); ++worker) {
    const bool is_wanted = holds_worker(mask, worker);
    if (is_wanted || only) set_wanted(worker, is_wanted);
  }
}

void IdleWorkers::wake_all() {
  for (std::size_t worker = 0; worker < wanted_.size(); ++worker) set_wanted(worker, true);
}

void IdleWorkers::await_a_round(std::span<const int> workers) {
  for (const int worker : workers) rounds_awaited_[worker] = 2;  // the first may have begun already
  for (const int worker : workers) {
    while (rounds_awaited_[worker] > 0) std::this_thread::yield();
  }
}

void IdleWorkers::set_wanted(std::size_t worker, bool wanted) {
  if (wanted_[worker] == static_cast<int>(wanted)) return;
  wanted_[worker] = wanted;
  wanted_[worker].notify_all();
}

}  // namespace yoke::detail
