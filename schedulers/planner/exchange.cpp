#include "yoke/schedulers/planner/exchange.hpp"

#include <algorithm>
#include <utility>

#include "yoke/codelets/support/arithmetic.hpp"
#include "yoke/runtime/mpi/message.hpp"
#include "yoke/runtime/starpu/storage.hpp"

namespace yoke::detail {
namespace {

/// Below this a second hop takes longer than the bytes that it saves.
constexpr std::size_t least_slice_bytes = 32 << 10;
/// In elements. Keeps the slices aligned for vector loads.
constexpr Index slice_unit = 64;

class Exchanger {
 public:
  Exchanger(const CallGraph& graph, const Partition& partition, const Addition& own, int subject)
      : graph_(graph), partition_(partition), active_(partition.active()), own_(own), subject_(subject) {}

  Exchange plan() && {
    if (active_.size() > 2 && own_.total.bytes() >= active_.size() * least_slice_bytes) {
      in_slices();
    } else {
      directly();
    }
    return std::move(exchange_);
  }

 private:
  void directly() {
    const Tensor part = has_samples() ? own_part(0, own_.total.size()) : Tensor();
    if (part) send_to_all(part, first_);
    exchange_.finish.push_back({collect(part, own_.total.size()), own_.total});
    exchange_.rounds.push_back(std::move(first_));
  }

  void in_slices() {
    const Index units = divide_up(own_.total.size(), slice_unit), owners = std::ssize(active_);
    const auto start = [&](Index slice) { return std::min(slice * units / owners * slice_unit, own_.total.size()); };
    std::vector<Tensor> totals;
    Exchange::Round second;
    Tensor own_total;
    for (Index slice = 0; slice < owners; ++slice) {
      const Index size = start(slice + 1) - start(slice);
      totals.push_back(temporary(size));
      exchange_.finish.push_back({{totals.back()}, own_.total.part(start(slice), {size})});
      if (!has_samples()) continue;
      const Tensor part = own_part(start(slice), size);
      if (active_[slice] != partition_.rank) {
        first_.messages.push_back(sending(part, {active_[slice], subject_}));
      } else {
        own_total = totals.back();
        second.additions.push_back({collect(part, size), own_total});
        send_to_all(own_total, second);
      }
    }
    for (Index slice = 0; slice < owners; ++slice) {
      if (active_[slice] != partition_.rank)
        second.messages.push_back(receiving(totals[slice], {active_[slice], subject_}, own_total));
    }
    exchange_.rounds = {std::move(first_), std::move(second)};
  }

  bool has_samples() const { return !own_.terms.empty(); }
  Tensor temporary(Index size) const { return graph_.temporary(own_.total.dtype(), {size}); }

  /// Some elements of the sum of this rank's shards, on a handle of their own.
  Tensor own_part(Index first, Index size) {
    Addition addition{{}, temporary(size)};
    for (const Tensor& term : own_.terms) addition.terms.push_back(term.part(first, {size}));
    if (const Tensor& only = addition.terms[0]; addition.terms.size() == 1 && only.bytes() == only.storage()->bytes())
      return only;
    return first_.additions.emplace_back(std::move(addition)).total;
  }

  void send_to_all(const Tensor& tensor, Exchange::Round& round) const {
    // Each starts with its neighbour, or all would send to rank 0 first.
    const auto ranks = static_cast<int>(partition_.samples.size());
    for (int step = 1; step < ranks; ++step)
      round.messages.push_back(sending(tensor, {(partition_.rank + step) % ranks, subject_}));
  }

  /// The part of each rank that has samples, in their order.
  std::vector<Tensor> collect(const Tensor& own_part, Index size) {
    std::vector<Tensor> parts;
    for (const int rank : active_) {
      parts.push_back(rank == partition_.rank ? own_part : temporary(size));
      if (rank != partition_.rank) first_.messages.push_back(receiving(parts.back(), {rank, subject_}, own_part));
    }
    return parts;
  }

  const CallGraph& graph_;
  const Partition& partition_;
  std::vector<int> active_;
  const Addition& own_;
  int subject_;
  Exchange::Round first_;
  Exchange exchange_;
};

}  // namespace

Exchange exchange_for(const CallGraph& graph, const Partition& partition, const Addition& own, int subject) {
  return Exchanger(graph, partition, own, subject).plan();
}

std::vector<Call> broadcast(const std::vector<Tensor>& tensors, int source, int rank, int ranks) {
  const int node = (rank - source + ranks) % ranks;
  const auto rank_at = [&](int other) { return (source + other) % ranks; };
  std::vector<Call> messages;
  for (int subject = 0; subject < std::ssize(tensors); ++subject) {
    if (node > 0) messages.push_back(receiving(tensors[subject], {rank_at((node - 1) / 2), subject}));
    for (int child = 2 * node + 1; child <= 2 * node + 2 && child < ranks; ++child)
      messages.push_back(sending(tensors[subject], {rank_at(child), subject}));
  }
  return messages;
}

}  // namespace yoke::detail
