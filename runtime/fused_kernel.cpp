#include "yoke/runtime/fused_kernel.hpp"

#include <algorithm>

namespace yoke::detail {
namespace {

template <class WorkerContext, class WithBodies>
auto body_of(const WithBodies& bodies) {
  if constexpr (std::is_same_v<WorkerContext, CpuContext>) {
    return bodies.cpu;
  } else {
    return bodies.cuda;
  }
}

}  // namespace

template <class WorkerContext>
bool Parts::try_kernel(WorkerContext& context, const FusedKernel& kernel, int count, int repeats) const {
  const auto body = body_of<WorkerContext>(kernel);
  if (!body || count > std::ssize(calls_)) return false;
  // A plan may have cut the calls apart, or put others between them.
  for (int i = 1; i < count; ++i) {
    if (calls_[i].position != front().position + i) return false;
  }
  Parts own = *this;
  own.calls_ = calls_.first(count);
  const Context::Scope scope(context);
  if (!body(context, own, repeats)) return false;
  kernel.uses.fetch_add(1, std::memory_order_relaxed);
  return true;
}

template <class WorkerContext>
void Parts::run_next(WorkerContext& context) {
  for (const auto& [kernel, count] : front().fusions) {
    if (!kernel->does_whole_steps && try_kernel(context, *kernel, count, 1)) return pop(count);
  }
  const Context::Scope scope(context);
  body_of<WorkerContext> (*front().bodies)(context, front(), memory_);
  pop(1);
}

template <class WorkerContext>
bool Parts::run_in_one_kernel(WorkerContext& context, int repeats) const {
  return std::ranges::any_of(front().fusions, [&](const auto& fusion) {
    const auto& [kernel, count] = fusion;
    return kernel->does_whole_steps && count == std::ssize(calls_) && try_kernel(context, *kernel, count, repeats);
  });
}

void Parts::pop(int count) {
  for (const Call& call : calls_.first(count)) memory_ += call.operands.size();
  calls_ = calls_.subspan(count);
}

template void Parts::run_next(CpuContext&);
template void Parts::run_next(CudaContext&);
template bool Parts::run_in_one_kernel(CpuContext&, int) const;
template bool Parts::run_in_one_kernel(CudaContext&, int) const;

}  // namespace yoke::detail
