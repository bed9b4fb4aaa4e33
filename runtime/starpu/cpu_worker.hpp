#pragma once

#include "yoke/runtime/task.hpp"

namespace yoke::detail {

/// `slowdown` stretches every job, to emulate a slower device.
std::unique_ptr<Runner> make_cpu_runner(int threads, double slowdown);

}  // namespace yoke::detail
