#pragma once

#include <mutex>

#include "yoke/runtime/shape.hpp"

namespace yoke::detail {

/// The steps of some programs that have ended, and the time that they took. Time with nothing to run does not count.
class Pace {
 public:
  struct Reading {
    Index steps = 0;
    double microseconds = 0;
  };

  void add(Index steps, double microseconds) {
    const std::scoped_lock lock(mutex_);
    total_ = {total_.steps + steps, total_.microseconds + microseconds};
  }

  Reading read() const {
    const std::scoped_lock lock(mutex_);
    return total_;
  }

 private:
  mutable std::mutex mutex_;
  Reading total_;
};

}  // namespace yoke::detail
