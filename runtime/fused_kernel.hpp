#pragma once

#include <atomic>
#include <optional>
#include <span>
#include <tuple>
#include <type_traits>

#include "yoke/runtime/task.hpp"

namespace yoke::detail {

template <class Signature>
struct Unpacking;

template <class... P>
struct Unpacking<void (*)(CpuContext&, P...)> {
  using Arguments = std::tuple<P...>;
  static Arguments unpack(ArgumentCursor cursor) { return {Parameter<P>::unpack(cursor)...}; }
};

template <Codelet K>
bool is_call_of(const Call& call) {
  return call.bodies->cpu == &Binding<K>::template invoke<CpuContext, K::cpu>;
}

/// Consecutive calls of a job, with the addresses of their operands. Values whose lifetimes do not overlap may share
/// one.
class Parts {
 public:
  explicit Parts(const Job& job) : calls_(job.task.run.calls), memory_(job.operands.data()) {}

  bool empty() const { return calls_.empty(); }
  Index size() const { return std::ssize(calls_); }
  const Call& front() const { return calls_.front(); }

  /// Removes the next call and returns its arguments, if it is a call of `K`.
  template <Codelet K, class Unpack = Unpacking<std::decay_t<decltype(K::cpu)>>>
  std::optional<typename Unpack::Arguments> take() {
    if (empty() || !is_call_of<K>(front())) return std::nullopt;
    const auto arguments = Unpack::unpack({front().operands.data(), memory_, front().values.data()});
    pop(1);
    return arguments;
  }

  /// Runs and removes the next call, or the next several if this device has a kernel for them.
  template <class WorkerContext>
  void run_next(WorkerContext& context);
  /// False unless one kernel ran all the calls `repeats` times.
  template <class WorkerContext>
  bool run_in_one_kernel(WorkerContext& context, int repeats) const;

 private:
  template <class WorkerContext>
  bool try_kernel(WorkerContext& context, const FusedKernel& kernel, int count, int repeats) const;
  void pop(int count);

  std::span<const Call> calls_;
  void* const* memory_;
};

/// One body for several calls, which a pass over the graph has found to belong together. A device that has no such
/// body, or whose body returns false because the shapes do not suit it, runs the calls in order.
struct FusedKernel {
  std::string_view name;
  bool (*cpu)(CpuContext&, Parts, int repeats);
  bool (*cuda)(CudaContext&, Parts, int repeats);
  bool does_whole_steps = false;  ///< only such a kernel is given more than one repeat
  mutable std::atomic<Index> uses = 0;
};

}  // namespace yoke::detail
