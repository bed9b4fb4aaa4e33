#pragma once

#include "yoke/runtime/task.hpp"

namespace yoke::detail {

/// The threads that OpenMP will give a team of that many workers, which OMP_THREAD_LIMIT may cut.
int team_threads(int workers);

/// `slowdown` stretches every job, to emulate a slower device.
std::unique_ptr<Runner> make_cpu_runner(int threads, double slowdown);

}  // namespace yoke::detail
