#include "yoke/runtime/starpu/overlapping_dmda.hpp"

#include <atomic>
#include <string_view>

#include <starpu.h>

namespace yoke::detail {
namespace {

std::atomic<bool> overflowing = false;

const starpu_sched_policy& predefined(std::string_view name) {
  starpu_sched_policy** policy = starpu_sched_get_predefined_policies();
  while ((*policy)->policy_name != name) ++policy;
  return **policy;
}

/// The two policies differ in nothing else, and keep the same queues.
starpu_task* pop_task(unsigned context) {
  static const auto first = predefined("dmda").pop_task, readiest = predefined("dmdar").pop_task;
  return (overflowing ? readiest : first)(context);
}

}  // namespace

starpu_sched_policy* overlapping_dmda() {
  static starpu_sched_policy policy = [] {
    starpu_sched_policy dmda = predefined("dmda");
    dmda.pop_task = pop_task;
    return dmda;
  }();
  return &policy;
}

void set_overflowing(bool is_overflowing) { overflowing = is_overflowing; }

}  // namespace yoke::detail
