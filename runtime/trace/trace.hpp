#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "yoke/runtime/runtime.hpp"

namespace yoke::detail {

class Engine;
struct Task;

/// An executed task. Times are those of `now()`.
struct TaskEvent {
  std::string name;
  std::uint64_t program;  ///< as in Task
  std::size_t position;
  int worker;
  int steps;     ///< how often it ran its calls
  Index bytes;   ///< copied between devices for it
  double ready;  ///< the tasks that it depends on had ended
  double taken;  ///< the worker took it from the scheduler, and began to fetch its data
  double start, end;
  double released;             ///< the worker had handed its successors to the scheduler
  Phase phase = Phase::other;  ///< of its calls, if they share one
  int shard = -1;
  std::vector<std::size_t> awaited;  ///< the positions in `Task::awaited`
  /// For each worker that may run it, the time that was predicted when it was submitted; NaN if there was none.
  std::vector<std::pair<int, double>> predicted;
};

/// What is known of a task before it runs.
TaskEvent event_of(const Task& task, const Engine& engine, int repeats);

/// A copy between two memory nodes.
struct TransferEvent {
  unsigned from, to;
  Index bytes;
  double start, end;
  bool end_is_predicted;  ///< a GPU copies in the background, and StarPU does not tell when it is done
};

struct Timeline {
  std::vector<Worker> workers;
  bool emulated = false;
  std::vector<TaskEvent> tasks;  ///< each worker's are in the order in which it ran them
  std::vector<TransferEvent> transfers;
};

/// Passes events to the file that YOKE_TRACE names, and to a Recording. It belongs to the process, so that one file
/// covers every start of StarPU.
class Trace {
 public:
  /// Whether anything listens. Events cost only this test when nothing does.
  static bool active() { return active_.load(std::memory_order_relaxed); }

  /// Opens the file, unless `name` is empty. Throws Error if it cannot be written.
  static void open(const std::string& name);
  /// Starts a group of rows for a StarPU that has just started.
  static void describe(const std::vector<Worker>& workers, bool emulated);
  static void add(const Task& task, TaskEvent event);
  static void add(const TransferEvent& event);
  static void flush();

  /// Keeps the process's events in memory for as long as it lives. There can be one at a time.
  class Recording {
   public:
    explicit Recording(const Runtime& runtime);
    Recording(const Recording&) = delete;
    Recording& operator=(const Recording&) = delete;
    ~Recording();

    /// What has happened since the last call.
    Timeline take();

   private:
    Timeline timeline_;
  };

 private:
  static std::atomic<bool> active_;
};

}  // namespace yoke::detail
