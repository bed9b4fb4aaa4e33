#pragma once

#include <condition_variable>
#include <deque>
#include <exception>

#include "yoke/runtime/starpu/submission.hpp"

namespace yoke::detail {

/// The tasks of one step, in the order of submission.
struct Program {
  /// So many first steps make primitives, size the scratch memory and capture graphs, and are not worth timing.
  static constexpr int cold_steps = 3;

  std::vector<std::shared_ptr<Task>> tasks;
  std::vector<std::uint32_t> worker_mask;  ///< where any of them may run
  double step_time = 0;                    ///< microseconds, if known; bounds how many steps are in flight
  std::vector<std::shared_ptr<Reservation>> reservations;  ///< in the GPUs that it overflows
  std::size_t host_transit_bytes = 0;                      ///< for the temporaries that leave those GPUs
  std::shared_ptr<Pace> pace;                              ///< if set, it is told of each step
  mutable Index steps_submitted = 0;                       ///< counted by a policy that plans whole steps
};

/// One stream of work, such as a training, with its own devices, its own wait and its own error.
class Execution {
 public:
  /// Throws InputError if there is no worker of the wanted device.
  /// With a `purpose`, all its tasks are reported together under that name.
  Execution(std::shared_ptr<Engine> engine, Devices devices, std::string purpose = {});
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;
  /// Waits, and drops any error.
  ~Execution();

  Engine& engine() const { return *engine_; }

  /// Throws Error if a run fits in the memory of none of its workers.
  Program compile(std::vector<Run> runs, bool in_team = false);
  /// Copies what the program reads to where it may run, since dmda does not move a chain of tasks away from its data.
  void prefetch(const Program& program);
  /// Submits steps. Blocks while about 100 ms of work, and at least two submissions, are in flight.
  /// A program of one task does all the steps in one submission of that task.
  void submit(const Program& program, int steps = 1);
  void submit(Call call);
  /// Submits tasks that serve the steps but are none, so that a policy is not asked to plan them.
  void submit_aside(const Program& program);
  /// Runs one step of a program and returns the microseconds that each of its calls took.
  std::vector<double> time_calls(const Program& program);
  /// Waits for everything submitted so far, and rethrows the first error of a body. Bodies after it were skipped.
  void wait();

  Placement placement() const { return profile_.placement(); }

  // For tasks, on any thread.
  std::exception_ptr failure();
  void fail(const std::exception_ptr& failure);
  void finish(Submission& submission);

 private:
  std::vector<std::uint32_t> worker_mask(const Run& run, const TaskLayout& layout) const;
  void require_host_memory(std::size_t bytes) const;
  void reserve_room(Task& task, Program& program);
  void occupy_memory(const Program& program);
  void fit_scratch(Task& task);
  void enqueue(const Program& program, Submission::Options options);
  void wait_until_load(double load);

  std::shared_ptr<Engine> engine_;
  Devices devices_;
  std::string purpose_;
  Profile profile_;

  std::mutex submitter_mutex_;  // held by the one thread that is submitting or waiting
  std::deque<Submission> submissions_;
  std::shared_ptr<Storage> spare_scratch_;  // single calls come and go, but their scratch memory should not
  std::vector<std::weak_ptr<Reservation>> reservations_;
  std::vector<std::shared_ptr<Reservation>> occupied_;  // by the last step

  std::mutex mutex_;
  std::condition_variable progress_;
  int in_flight_ = 0;
  double load_ = 0, awaited_load_ = -1;
  double busy_since_ = 0;  // or since the last step with a pace ended
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
};

}  // namespace yoke::detail
