#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <tuple>
#include <type_traits>

#include "yoke/runtime/task.hpp"

// A short kernel costs a GPU about a microsecond whatever it does, and a value that is stored costs a core its cache.
// So a codelet's source may offer one body for several consecutive calls of a task. The graph, and what other devices
// do with it, stay as they are.
namespace yoke::detail {

template <class Signature>
struct Unpacking;

template <class... P>
struct Unpacking<void (*)(CpuContext&, P...)> {
  using Arguments = std::tuple<P...>;
  static Arguments unpack(ArgumentCursor cursor) { return {Parameter<P>::unpack(cursor)...}; }
};

/// The calls of a job that have yet to be run.
class PendingCalls {
 public:
  explicit PendingCalls(const Job& job)
      : calls_(job.task.run.calls),
        memory_(job.operands.data()),
        arena_(job.workspace.data() - job.task.layout.arena_bytes, job.task.layout.arena_bytes) {}

  bool empty() const { return calls_.empty(); }
  const Call& front() const { return calls_.front(); }
  void* const* memory() const { return memory_; }
  void pop() {
    memory_ += front().operands.size();
    calls_ = calls_.subspan(1);
  }

  /// Removes the next call and returns its arguments, if it is a call of `K`.
  template <Codelet K, class Unpack = Unpacking<std::decay_t<decltype(K::cpu)>>>
  std::optional<typename Unpack::Arguments> take() {
    if (empty() || front().bodies->cpu != &Binding<K>::template invoke<CpuContext, K::cpu>) return std::nullopt;
    const auto arguments = Unpack::unpack({front().operands.data(), memory_, front().values.data()});
    pop();
    return arguments;
  }

  /// Whether the value at `address` never leaves the task, so that a fusion of all its readers need not store it.
  bool is_local(const void* address) const;
  /// Whether `tensor`, which lies at `address`, is local and no pending call uses it.
  bool is_spent(const Tensor& tensor, const void* address) const;

 private:
  std::span<const Call> calls_;
  void* const* memory_;
  std::span<const std::byte> arena_;
};

/// A static object of this type offers a rule to every worker of one device. A rule either runs the calls that it
/// takes, or runs nothing and returns false. Values whose lifetimes do not overlap may share an address.
template <class WorkerContext>
struct CallFusion {
  using OfNeighbours = bool (*)(WorkerContext&, PendingCalls&);
  using OfWholeJob = bool (*)(WorkerContext&, PendingCalls, int repeats);
  explicit CallFusion(OfNeighbours rule);
  explicit CallFusion(OfWholeJob rule);

  /// Runs and removes the next call, or the next several if a rule fuses them.
  static void run_next(WorkerContext& context, PendingCalls& calls);
  /// False if no rule runs all of the job's calls and repeats at once.
  static bool run_whole_job(WorkerContext& context, const Job& job);
};

using CpuFusion = CallFusion<CpuContext>;
using CudaFusion = CallFusion<CudaContext>;

}  // namespace yoke::detail
