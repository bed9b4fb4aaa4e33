#include "yoke/schedulers/planner/cut.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <set>
#include <unordered_map>
#include <utility>

#include "yoke/codelets/elementwise/sum.hpp"
#include "yoke/codelets/support/arithmetic.hpp"
#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/runtime/starpu/storage.hpp"
#include "yoke/schedulers/planner/exchange.hpp"

namespace yoke::detail {
namespace {

constexpr std::size_t fan_in = 4;
/// A layer's sum and update is worth a task of its own once it touches this much memory.
constexpr std::size_t large_update_bytes = 512 << 10;
/// A shard's run ends, so that other ranks get its gradients meanwhile, once it has made this much to send.
constexpr std::size_t bytes_worth_sending = 64 << 10;
/// Likewise for other GPUs. Each end costs a GPU a gap, so these are as large as PyTorch's.
constexpr std::size_t bucket_bytes = 25 << 20;

struct Item {
  Call call;
  Work work;
};
using Items = std::vector<Item>;

Item item_of(Call call, std::uint64_t operation = 0, Index samples = 0) {
  const Work work{operation, samples, bytes_touched(call), call.flops, has_body(call, Device::cuda)};
  return {std::move(call), work};
}

std::string label_for(const CallGraph::Sum& sum, std::string_view action) {
  return sum.label.substr(0, sum.label.rfind('.')).append(".").append(action);
}

Item adding(const CallGraph::Sum& sum, const std::array<Tensor, fan_in>& terms, const Tensor& total) {
  const auto& [a, b, c, d] = terms;
  Call call = total.dtype() == DType::f64 ? make_call<Sum<double>>(a, b, c, d, total)
                                          : make_call<Sum<float>>(a, b, c, d, total);
  call.label = label_for(sum, "sum");
  call.phase = Phase::sum;
  return item_of(std::move(call));
}

void append(Items& to, Items items) { std::ranges::move(items, std::back_inserter(to)); }

class Cutter {
 public:
  Cutter(const CallGraph& graph, Grain grain, const Partition& partition, bool in_buckets)
      : graph_(graph), partition_(partition), in_buckets_(in_buckets), cut_{grain} {
    const Index end = graph.samples(CallGraph::whole_batch).batch - partition.after();
    for (int shard = 0; shard < graph.shards(); ++shard) {
      const Samples samples = graph.samples(shard);
      if (samples.offset < partition.before()) ++first_shard_;
      if (samples.offset >= partition.before() && samples.offset < end) samples_.push_back(samples.count);
    }
    of_shard_.resize(samples_.size());
    for (const CallGraph::Sum& sum : graph.sums()) {
      const auto own = sum.parts.begin() + first_shard_;
      pending_[sum.total.storage().get()] = {&sum, {{{own, own + std::ssize(of_shard_)}, sum.total}}};
      cut_.summed_bytes += sum.total.bytes();
    }
    std::vector<std::unordered_map<std::uint64_t, int>> repeats(of_shard_.size() + 1);
    for (const auto& [call, shard] : graph.nodes()) {
      const bool is_whole = shard == CallGraph::whole_batch;
      const Index own = is_whole ? std::ssize(of_shard_) : shard - first_shard_;
      if (!is_whole && (own < 0 || own >= std::ssize(of_shard_))) continue;
      const std::uint64_t name = hash_of(call.label, call.bodies->name, is_whole);
      (is_whole ? whole_batch_ : of_shard_[own])
          .push_back(item_of(call, hash_of(name, repeats[own][name]++), is_whole ? 0 : samples_[own]));
    }
    if (partition.needs_exchange() || in_buckets) count_writes_to_parts();
  }

  Cut cut() && {
    if (graph_.shards() == 1) {
      append(of_shard_[0], std::move(whole_batch_));
      emit("step", 0, std::move(of_shard_[0]));
    } else {
      emit_shards();
      emit_whole_batch();
    }
    return std::move(cut_);
  }

 private:
  /// A sum that no call has read yet, and the additions that are left of it.
  struct Pending {
    const CallGraph::Sum* sum;
    std::vector<Addition> additions;
    int unwritten_parts = 0;  ///< of this rank's, if it must send them
  };
  /// The handle of a part that this rank must send.
  struct Unsent {
    int writes_left = 0;
    std::vector<const CallGraph::Sum*> sums;
  };

  void emit(const std::string& name, int shard, Items items) {
    for (Item& item : items) {
      if (cut_.grain == Grain::layer || &item == items.data()) {
        cut_.runs.push_back({.name = cut_.grain == Grain::layer ? item.call.label : name, .shard = shard});
        cut_.work.emplace_back();
      }
      cut_.runs.back().calls.push_back(std::move(item.call));
      cut_.work.back().push_back(item.work);
    }
  }

  /// The sums that a call reads and that have not been emitted yet.
  std::vector<const CallGraph::Sum*> awaited_by(const Call& call) const {
    std::vector<const CallGraph::Sum*> sums;
    for (const Operand& operand : call.operands) {
      const auto sum = pending_.find(operand.tensor.storage().get());
      if (sum != pending_.end() && !std::ranges::count(sums, sum->second.sum)) sums.push_back(sum->second.sum);
    }
    return sums;
  }

  /// Returns the calls of an addition's tree. With `leaves`, the first level goes there instead, one entry per group of
  /// terms.
  Items tree_of(const Addition& addition, const CallGraph::Sum& sum, std::vector<Items>* leaves = nullptr) const {
    Items items;
    std::vector<Tensor> terms = addition.terms;
    if (graph_.overflows() && terms.size() > 1) {
      // Only the total has other readers, so only it need ever leave the GPU.
      const Tensor so_far = graph_.temporary(addition.total.dtype(), addition.total.shape());
      for (std::size_t i = 1; i < terms.size(); ++i)
        items.push_back(
            adding(sum, {i == 1 ? terms[0] : so_far, terms[i]}, i + 1 < terms.size() ? so_far : addition.total));
      return items;
    }
    for (bool is_root = false; !is_root; leaves = nullptr) {
      is_root = terms.size() <= fan_in;
      std::vector<Tensor> sums;
      terms.resize(round_up(std::ssize(terms), fan_in));
      for (auto term = terms.begin(); term != terms.end(); term += fan_in) {
        sums.push_back(is_root ? addition.total : term[1] ? graph_.temporary(term->dtype(), term->shape()) : *term);
        if (!is_root && !term[1]) continue;
        (leaves && !is_root ? (*leaves)[sums.size() - 1] : items)
            .push_back(adding(sum, {term[0], term[1], term[2], term[3]}, sums.back()));
      }
      terms = std::move(sums);
    }
    return items;
  }

  Items take_sum(const CallGraph::Sum& sum, std::vector<Items>* leaves = nullptr) {
    Items items;
    const auto taken = pending_.extract(sum.total.storage().get());
    for (const Addition& addition : taken.mapped().additions) append(items, tree_of(addition, sum, leaves));
    return items;
  }

  Pending& pending(const CallGraph::Sum& sum) { return pending_.at(sum.total.storage().get()); }

  /// Calls `visit` for each of a call's writes to what this rank must send.
  template <class Visit>
  void for_each_unsent_write(const Call& call, const Visit& visit) {
    for (const auto& [tensor, access] : call.operands) {
      const auto part = unsent_.find(tensor.storage().get());
      if (access != Access::read && part != unsent_.end()) visit(*part->first, part->second);
    }
  }

  void count_writes_to_parts() {
    for (const CallGraph::Sum& sum : graph_.sums()) {
      for (const Tensor& part : pending(sum).additions[0].terms) unsent_[part.storage().get()].sums.push_back(&sum);
    }
    for (const Items& items : of_shard_) {
      for (const Item& item : items) {
        for_each_unsent_write(item.call, [&](const Storage&, Unsent& part) {
          if (part.writes_left++ > 0) return;
          for (const CallGraph::Sum* sum : part.sums) ++pending(*sum).unwritten_parts;
        });
      }
    }
    for (const CallGraph::Sum& sum : graph_.sums()) {
      if (pending(sum).unwritten_parts == 0) written_.push_back(&sum);
    }
  }

  /// Notes that a call is being emitted, and returns the bytes to send that it is the last to write.
  std::size_t finish_writes(const Call& call) {
    std::size_t finished = 0;
    for_each_unsent_write(call, [&](const Storage& storage, Unsent& part) {
      if (--part.writes_left > 0) return;
      finished += storage.bytes();
      for (const CallGraph::Sum* sum : part.sums) {
        if (--pending(*sum).unwritten_parts == 0) written_.push_back(sum);
      }
    });
    return finished;
  }

  /// Starts the exchange of each sum whose parts this rank's emitted calls have written.
  void send_written_sums() {
    std::vector<std::pair<Items, std::vector<Call>>> rounds;
    std::ranges::sort(written_);  // into the graph's order, which is the same on every rank
    for (const CallGraph::Sum* sum : std::exchange(written_, {})) {
      std::vector<Addition>& additions = pending(*sum).additions;
      Exchange exchange = exchange_for(graph_, partition_, additions[0], static_cast<int>(sum - graph_.sums().data()));
      rounds.resize(std::max(rounds.size(), exchange.rounds.size()));
      for (std::size_t i = 0; i < exchange.rounds.size(); ++i) {
        for (const Addition& addition : exchange.rounds[i].additions) append(rounds[i].first, tree_of(addition, *sum));
        for (Call& message : exchange.rounds[i].messages) {
          message.label = label_for(*sum, message.bodies->name);
          rounds[i].second.push_back(std::move(message));
        }
      }
      additions = std::move(exchange.finish);
    }
    for (auto& [additions, messages] : rounds) {
      emit("sum", CallGraph::whole_batch, std::move(additions));
      for (const Call& message : messages) emit(message.label, CallGraph::whole_batch, {{message, Work{}}});
    }
  }

  void emit_shards() {
    // dmda gives the fastest worker to whichever task comes first.
    std::vector<int> order(of_shard_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater{}, [&](int shard) { return samples_[shard]; });
    std::vector<std::span<Item>> remaining(of_shard_.begin(), of_shard_.end());
    const std::size_t most_unsent = in_buckets_ ? bucket_bytes : bytes_worth_sending;

    do {
      std::vector<const CallGraph::Sum*> awaited;
      bool all_wait = true;
      for (const int shard : order) {
        std::span<Item>& left = remaining[shard];
        auto end = left.begin();
        for (std::size_t unsent = 0; end != left.end() && unsent < most_unsent && awaited_by(end->call).empty();)
          unsent += finish_writes(end++->call);
        if (end != left.end()) awaited = awaited_by(end->call);
        all_wait &= !awaited.empty();
        emit("shard", shard, {std::move_iterator(left.begin()), std::move_iterator(end)});
        left = {end, left.end()};
      }
      if (partition_.needs_exchange()) send_written_sums();
      Items sums;
      for (std::size_t i = 0; all_wait && i < awaited.size(); ++i) append(sums, take_sum(*awaited[i]));
      emit("sum", CallGraph::whole_batch, std::move(sums));
    } while (!std::ranges::all_of(remaining, &std::span<Item>::empty));
  }

  void emit_whole_batch() {
    std::vector<Items> leaves(divide_up(std::max<Index>(graph_.shards(), std::ssize(partition_.samples)), fan_in)),
        updates;
    bool last_is_large = true;
    for (Item& item : whole_batch_) {
      // Every update needs the step's rates, so their task must not wait for the first layer's gradients.
      if (in_buckets_ && !updates.empty() && updates.back().back().call.phase != item.call.phase) last_is_large = true;
      Items items;
      for (const CallGraph::Sum* sum : awaited_by(item.call)) append(items, take_sum(*sum, &leaves));
      items.push_back(std::move(item));
      std::size_t bytes = 0;
      for (const Item& part : items) bytes += part.work.bytes;
      const bool is_large = bytes >= large_update_bytes;
      if (std::exchange(last_is_large, is_large) || is_large) updates.emplace_back();
      append(updates.back(), std::move(items));
    }
    // What was received needs a handle, which it gets only by being read.
    for (const CallGraph::Sum& sum : graph_.sums()) {
      if (partition_.needs_exchange() && pending_.contains(sum.total.storage().get())) updates.push_back(take_sum(sum));
    }
    for (Items& items : leaves) emit("sum", CallGraph::whole_batch, std::move(items));
    for (Items& items : updates) emit("update", CallGraph::whole_batch, std::move(items));
  }

  const CallGraph& graph_;
  const Partition& partition_;
  bool in_buckets_;
  int first_shard_ = 0;         // of the graph's, the first that is this rank's
  std::vector<Index> samples_;  // of this rank's shards
  std::vector<Items> of_shard_;
  Items whole_batch_;
  std::unordered_map<const Storage*, Pending> pending_;
  std::unordered_map<const Storage*, Unsent> unsent_;
  std::vector<const CallGraph::Sum*> written_;  // and not sent yet
  Cut cut_;
};

}  // namespace

Cut cut(const CallGraph& graph, Grain grain, const Partition& partition, bool in_buckets) {
  return Cutter(graph, grain, partition, in_buckets).cut();
}

std::size_t bytes_touched(const Call& call) {
  std::size_t bytes = 0;
  for (const auto& [tensor, access] : call.operands) bytes += tensor.bytes() * (access == Access::read_write ? 2 : 1);
  return bytes;
}

std::size_t bytes_needed(const Call& call) {
  std::set<const Storage*> seen{nullptr};
  std::size_t bytes = 0;
  for (const Operand& operand : call.operands) {
    if (seen.insert(operand.tensor.storage().get()).second) bytes += operand.tensor.storage()->bytes();
  }
  return bytes;
}

}  // namespace yoke::detail
