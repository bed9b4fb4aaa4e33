#pragma once

#include "yoke/runtime/starpu/token_ring.hpp"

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

  /// Starts a task's fetches, and returns the token that the task must write.
  Storage& fetch_for(const Task& task);
  /// Keeps StarPU from evicting the handles of a running task, apart from those that it moves out.
  void lock_what_stays(const Task& task, Storage* scratch);

 private:
  std::shared_ptr<Engine> engine_;
  GpuRoom room_;
  TokenRing<std::shared_ptr<Storage>> tokens_;
  bool has_run_ = false;
  std::shared_ptr<Storage> scratch_;
  std::atomic<const Storage*> newest_scratch_ = nullptr;  // the same, for the worker's thread
};

}  // namespace yoke::detail
