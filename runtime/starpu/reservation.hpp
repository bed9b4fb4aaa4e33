#pragma once

#include <array>

#include "yoke/runtime/task.hpp"

namespace yoke::detail {

class Engine;

/// The memory of a GpuRoom. The programs of one execution that ask for equal rooms share it.
class Reservation {
 public:
  Reservation(std::shared_ptr<Engine> engine, const GpuRoom& room);
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation() { vacate(); }

  bool suits(const GpuRoom& room) const;
  const std::shared_ptr<Storage>& arena() const { return room_.arena; }
  /// One scratch handle of at least this size serves all its tasks.
  std::shared_ptr<Storage> scratch(std::size_t bytes);

  /// Takes the GPU's pool from whoever has it.
  void occupy();
  /// Gives the memory back. None of its tasks may be in flight.
  void vacate();

  /// Starts a task's fetches, and returns a handle that the task must write. Such tokens take turns, so that a
  /// fetch can wait for the end of an earlier task.
  Storage& fetch_for(const Task& task);
  /// Keeps StarPU from evicting the handles of a running task, apart from those that it moves out.
  void lock_what_stays(const Task& task, Storage* scratch);

 private:
  std::shared_ptr<Engine> engine_;
  GpuRoom room_;
  std::array<std::shared_ptr<Storage>, Move::longest_lead + 1> tokens_;
  std::size_t submitted_ = 0;
  std::shared_ptr<Storage> scratch_;
  std::atomic<const Storage*> newest_scratch_ = nullptr;  // the same, for the worker's thread
};

}  // namespace yoke::detail
