#pragma once

#include <chrono>
#include <future>

#include "yoke/runtime/tensor.hpp"

// For a host thread that feeds many executions, and so must not block on one. Each of these takes its place among the
// tasks submitted so far, and needs the engine to be awake until it is ready. None reports a task's error.

namespace yoke::detail {

/// Ready once the tasks that write the tensor have run. Moves no data.
std::future<void> when_written(const Tensor& tensor);
/// The value that those tasks leave.
std::future<Array> read_later(const Tensor& tensor);
/// As `read_later`, and later tasks find zeros.
std::future<Array> take_later(const Tensor& tensor);

template <class T>
bool is_ready(const std::future<T>& future) {
  return future.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

}  // namespace yoke::detail
