#include "yoke/runtime/starpu/starvation.hpp"

#include <atomic>
#include <cstdio>
#include <cstdlib>

#include <fmt/core.h>

#include "yoke/runtime/support/ending.hpp"
#include "yoke/runtime/support/stopwatch.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail::starvation {
namespace {

constexpr double patience = 3e6;  // microseconds

std::atomic<int> running_tasks = 0;
std::atomic<double> refused_since = 0;
std::atomic_flag is_ending;

}  // namespace

void note_relief() {
  if (refused_since != 0) refused_since = 0;
}

void note_running(int change) {
  running_tasks += change;
  note_relief();
}

double note_refusal(std::size_t bytes, bool on_gpu) {
  double since = 0;
  if (running_tasks > 0 || refused_since.compare_exchange_strong(since, now())) return 0;
  if (now() - since < patience || is_ending.test_and_set()) return now() - since;
  print_cause({1, fmt::format("out of memory: {} has no room for {} more; use a smaller batch or model",
                              on_gpu ? "a GPU" : "this process", format_bytes(bytes))});
  std::fflush(nullptr);
  std::_Exit(1);
}

}  // namespace yoke::detail::starvation
