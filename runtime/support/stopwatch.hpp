#pragma once

#include <chrono>

namespace yoke::detail {

/// Microseconds on a clock that never goes back.
inline double now() {
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

class Stopwatch {
 public:
  double microseconds() const { return now() - start_; }
  double seconds() const { return microseconds() * 1e-6; }

 private:
  double start_ = now();
};

}  // namespace yoke::detail
