#include "yoke/runtime/cuda_fusion.hpp"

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

CudaFusion::CudaFusion(OfNeighbours rule) { rules<OfNeighbours>().push_back(rule); }

CudaFusion::CudaFusion(OfWholeJob rule) { rules<OfWholeJob>().push_back(rule); }

void launch_next(CudaContext& context, PendingCalls& calls) {
  const Context::Scope scope(context);
  for (const auto rule : rules<CudaFusion::OfNeighbours>()) {
    if (PendingCalls rest = calls; rule(context, rest)) {
      calls = rest;
      return;
    }
  }
  calls.front().bodies->cuda(context, calls.front(), calls.memory());
  calls.pop();
}

bool launch_whole_job(CudaContext& context, const Job& job) {
  const Context::Scope scope(context);
  return std::ranges::any_of(rules<CudaFusion::OfWholeJob>(),
                             [&](auto rule) { return rule(context, PendingCalls(job), job.repeats); });
}

}  // namespace yoke::detail
