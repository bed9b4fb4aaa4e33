#include "yoke/schedulers/policies/threshold.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {

Threshold::Threshold(const std::vector<Worker>& workers, bool emulated) {
  if (const auto text = environment("YOKE_THRESHOLD")) {
    const auto bytes = parse_number<std::size_t>(*text);
    if (!bytes) throw InputError(fmt::format("YOKE_THRESHOLD={} is not a whole number of bytes", *text));
    least_bytes_ = *bytes;
  }
  for (const Worker& worker : workers) is_gpu_.push_back(worker.device == Device::cuda);
  if (emulated) is_gpu_[std::ranges::min_element(workers, {}, &Worker::slowdown) - workers.begin()] = true;
}

int Threshold::choose(const ReadyTask& task) {
  return earliest_finish(task, [&](int worker) { return is_gpu_[worker] == (task.bytes >= least_bytes_); });
}

}  // namespace yoke::detail
