#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

namespace yoke::detail {

/// Whether a StarPU worker mask holds a worker.
inline bool holds_worker(std::span<const std::uint32_t> mask, std::size_t worker) {
  return (mask[worker / 32] >> (worker % 32) & 1) != 0;
}

/// Keeps idle CPU workers out of the way. StarPU's spin, and so hold up the submitting thread for a whole time slice
/// and slow down a busy worker on the same physical core. Here they yield or nap, and sleep if no task in flight may
/// run on them.
class IdleWorkers {
 public:
  /// StarPU must be running. Workers never sleep unless they `may_sleep`.
  IdleWorkers(std::size_t workers, bool may_sleep);
  IdleWorkers(const IdleWorkers&) = delete;
  IdleWorkers& operator=(const IdleWorkers&) = delete;

  /// Wakes the workers in a mask. With `only`, the others fall asleep, so nothing may be in flight.
  void want(std::span<const std::uint32_t> mask, bool only);
  void wake_all();
  /// Tells that the calling worker finished a task at this time.
  static void note_work(double time);
  /// Waits until each of these CPU workers, which must be awake, has asked for a task and found none.
  void await_a_round(std::span<const int> workers);
  /// Must be called before StarPU stops, and this object kept until it has.
  void stop();

 private:
  void set_wanted(std::size_t worker, bool wanted);

  std::vector<std::atomic<int>> wanted_, rounds_awaited_;
  bool may_sleep_;
  int hook_ = -1;
};

}  // namespace yoke::detail
