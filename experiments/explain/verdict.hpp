#pragma once

#include "yoke/experiments/explain/explain.hpp"

namespace yoke::detail {

enum class Cause { startup, transfers, tiny_tasks, small_batch, busy_machine, waiting, compute };

/// For example "tiny tasks".
std::string_view to_string(Cause cause);

struct Verdict {
  Cause cause;                        ///< what holds the training back most
  std::vector<std::string> findings;  ///< sentences, the first of which is about `cause`
  std::size_t best;                   ///< the measurement whose arrangement to use
  std::string advice;                 ///< a sentence that gives its setting
};

/// Depends on nothing but the measurements.
Verdict judge(const Explanation& explanation);

/// For example "85.0 us", "1.20 ms" or "3.40 s".
std::string format_time(double microseconds);

}  // namespace yoke::detail
