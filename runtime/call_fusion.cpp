#include "yoke/runtime/call_fusion.hpp"

#include <algorithm>
#include <functional>
#include <vector>

namespace yoke::detail {
namespace {

template <class Rule>
std::vector<Rule>& rules() {
  static std::vector<Rule> all;
  return all;
}

}  // namespace

bool PendingCalls::is_local(const void* address) const {
  const std::less<const void*> is_before;
  return !is_before(address, arena_.data()) && is_before(address, arena_.data() + arena_.size());
}

bool PendingCalls::is_spent(const Tensor& tensor, const void* address) const {
  return is_local(address) && std::ranges::none_of(calls_, [&](const Call& call) {
           return std::ranges::count(call.operands, tensor.storage(),
                                     [](const Operand& operand) { return operand.tensor.storage(); });
         });
}

template <class WorkerContext>
CallFusion<WorkerContext>::CallFusion(OfNeighbours rule) {
  rules<OfNeighbours>().push_back(rule);
}

template <class WorkerContext>
CallFusion<WorkerContext>::CallFusion(OfWholeJob rule) {
  rules<OfWholeJob>().push_back(rule);
}

template <class WorkerContext>
void CallFusion<WorkerContext>::run_next(WorkerContext& context, PendingCalls& calls) {
  const Context::Scope scope(context);
  for (const auto rule : rules<OfNeighbours>()) {
    if (PendingCalls rest = calls; rule(context, rest)) {
      calls = rest;
      return;
    }
  }
  const Call& call = calls.front();
  if constexpr (std::is_same_v<WorkerContext, CpuContext>) {
    call.bodies->cpu(context, call, calls.memory());
  } else {
    call.bodies->cuda(context, call, calls.memory());
  }
  calls.pop();
}

template <class WorkerContext>
bool CallFusion<WorkerContext>::run_whole_job(WorkerContext& context, const Job& job) {
  const Context::Scope scope(context);
  return std::ranges::any_of(rules<OfWholeJob>(),
                             [&](auto rule) { return rule(context, PendingCalls(job), job.repeats); });
}

template struct CallFusion<CpuContext>;
template struct CallFusion<CudaContext>;

}  // namespace yoke::detail
