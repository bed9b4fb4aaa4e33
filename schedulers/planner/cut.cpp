#include "yoke/schedulers/planner/cut.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "yoke/codelets/elementwise/sum.hpp"
#include "yoke/codelets/support/arithmetic.hpp"
#include "yoke/runtime/starpu/storage.hpp"
#include "yoke/schedulers/planner/exchange.hpp"

namespace yoke::detail {
namespace {

constexpr std::size_t fan_in = 4;
/// A layer's sum and update is worth a task of its own once it touches this much memory.
constexpr std::size_t large_update_bytes = 512 << 10;
/// A shard's run ends, so that other ranks get its gradients meanwhile, once it has made this much to send.
constexpr std::size_t bytes_worth_sending = 64 << 10;

struct Item {
  Call call;
  Work work;
};
using Items = std::vector<Item>;

std::size_t bytes_touched(const Call& call) {
  std::size_t bytes = 0;
  for (const Operand& operand : call.operands) bytes += operand.tensor.bytes();
  return bytes;
}

std::string label_for(const CallGraph::Sum& sum, std::string_view action) {
  return sum.label.substr(0, sum.label.rfind('.')).append(".").append(action);
}

void append(Items& to, Items items) { std::ranges::move(items, std::back_inserter(to)); }

class Cutter {
 public:
  Cutter(const CallGraph& graph, Grain grain, const Partition& partition)
      : graph_(graph), grain_(grain), partition_(partition) {
    const Index end = graph.samples(CallGraph::whole_batch).batch - partition.after();
    for (int shard = 0; shard < graph.shards(); ++shard) {
      const Index offset = graph.samples(shard).offset;
      if (offset < partition.before()) ++first_shard_;
      if (offset >= partition.before() && offset < end) of_shard_.emplace_back();
    }
    for (const CallGraph::Sum& sum : graph.sums()) {
      const auto own = sum.parts.begin() + first_shard_;
      pending_[sum.total.storage().get()] = {&sum, {{{own, own + std::ssize(of_shard_)}, sum.total}}};
      if (!partition.needs_exchange()) continue;
      unsent_.push_back(&sum);
      for (auto part = own; part != own + std::ssize(of_shard_); ++part) writes_left_[part->storage().get()] = 0;
    }
    std::map<std::pair<int, std::uint64_t>, int> repeats;
    for (const auto& [call, shard] : graph.nodes()) {
      const bool is_whole = shard == CallGraph::whole_batch;
      if (!is_whole && (shard < first_shard_ || shard >= first_shard_ + std::ssize(of_shard_))) continue;
      const std::uint64_t name = hash_of(call.label, call.bodies->name, is_whole);
      Work work{hash_of(name, repeats[{shard, name}]++), is_whole ? 0 : graph.samples(shard).count};
      if (!is_whole && only_combines_sums(call)) work = {Work::sum_of_shards, static_cast<Index>(bytes_touched(call))};
      (is_whole ? whole_batch_ : of_shard_[shard - first_shard_]).push_back({call, work});
      if (!is_whole) count_writes(call, 1);
    }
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
  };

  void emit(const std::string& name, int shard, Items items) {
    for (Item& item : items) {
      if (grain_ == Grain::layer || &item == items.data()) {
        cut_.runs.push_back({grain_ == Grain::layer ? item.call.label : name});
        cut_.details.push_back({shard});
      }
      cut_.runs.back().calls.push_back(std::move(item.call));
      cut_.details.back().work.push_back(item.work);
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

  /// Such a call exists only with several shards, so no probe has timed it. It costs what a sum of its size does.
  bool only_combines_sums(const Call& call) const {
    const std::vector<const CallGraph::Sum*> sums = awaited_by(call);
    return !sums.empty() && std::ranges::all_of(call.operands, [&](const Operand& operand) {
      return operand.tensor.shape() == sums[0]->total.shape();
    });
  }

  /// Returns the calls of an addition's tree. With `leaves`, the first level goes there instead, one entry per group of
  /// terms.
  Items tree_of(const Addition& addition, const CallGraph::Sum& sum, std::vector<Items>* leaves = nullptr) const {
    Items items;
    std::vector<Tensor> terms = addition.terms;
    for (bool is_root = false; !is_root; leaves = nullptr) {
      is_root = terms.size() <= fan_in;
      std::vector<Tensor> sums;
      terms.resize(round_up(std::ssize(terms), fan_in));
      for (auto term = terms.begin(); term != terms.end(); term += fan_in) {
        sums.push_back(is_root ? addition.total : term[1] ? graph_.temporary(term->dtype(), term->shape()) : *term);
        if (!is_root && !term[1]) continue;
        Call call = term->dtype() == DType::f64
                        ? make_call<Sum<double>>(term[0], term[1], term[2], term[3], sums.back())
                        : make_call<Sum<float>>(term[0], term[1], term[2], term[3], sums.back());
        call.label = label_for(sum, "sum");
        call.phase = Phase::sum;
        const Work work{Work::sum_of_shards, static_cast<Index>(bytes_touched(call))};
        (leaves && !is_root ? (*leaves)[sums.size() - 1] : items).push_back({std::move(call), work});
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

  /// Counts a call's writes to what this rank must send, and returns the bytes that have none left.
  std::size_t count_writes(const Call& call, int change) {
    std::size_t finished = 0;
    for (const auto& [tensor, access] : call.operands) {
      const auto left = writes_left_.find(tensor.storage().get());
      if (access == Access::read || left == writes_left_.end()) continue;
      left->second += change;
      if (left->second == 0) finished += left->first->bytes();
    }
    return finished;
  }

  /// Starts the exchange of each sum whose parts this rank's emitted calls have written.
  void send_written_sums() {
    std::vector<std::pair<Items, std::vector<Call>>> rounds;
    std::erase_if(unsent_, [&](const CallGraph::Sum* sum) {
      std::vector<Addition>& additions = pending_.at(sum->total.storage().get()).additions;
      const auto is_unfinished = [&](const Tensor& part) { return writes_left_[part.storage().get()] > 0; };
      if (std::ranges::any_of(additions[0].terms, is_unfinished)) return false;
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
      return true;
    });
    for (auto& [additions, messages] : rounds) {
      emit("sum", CallGraph::whole_batch, std::move(additions));
      for (const Call& message : messages)
        emit(message.label, CallGraph::whole_batch, {{message, {Work::sum_of_shards, 0}}});
    }
  }

  void emit_shards() {
    // dmda gives the fastest worker to whichever task comes first.
    std::vector<int> order(of_shard_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater{},
                             [&](int shard) { return graph_.samples(first_shard_ + shard).count; });

    do {
      std::vector<const CallGraph::Sum*> awaited;
      bool all_wait = true;
      for (const int shard : order) {
        Items& left = of_shard_[shard];
        auto end = left.begin();
        for (std::size_t unsent = 0;
             end != left.end() && unsent < bytes_worth_sending && awaited_by(end->call).empty();)
          unsent += count_writes(end++->call, -1);
        if (end != left.end()) awaited = awaited_by(end->call);
        all_wait &= !awaited.empty();
        emit("shard", shard, {std::move_iterator(left.begin()), std::move_iterator(end)});
        left.erase(left.begin(), end);
      }
      send_written_sums();
      Items sums;
      for (std::size_t i = 0; all_wait && i < awaited.size(); ++i) append(sums, take_sum(*awaited[i]));
      emit("sum", CallGraph::whole_batch, std::move(sums));
    } while (!std::ranges::all_of(of_shard_, &Items::empty));
  }

  void emit_whole_batch() {
    std::vector<Items> leaves(divide_up(std::max<Index>(graph_.shards(), std::ssize(partition_.samples)), fan_in)),
        updates;
    bool last_is_large = true;
    for (Item& item : whole_batch_) {
      Items items;
      for (const CallGraph::Sum* sum : awaited_by(item.call)) append(items, take_sum(*sum, &leaves));
      items.push_back(std::move(item));
      std::size_t bytes = 0;
      for (const Item& part : items) bytes += bytes_touched(part.call);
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
  Grain grain_;
  const Partition& partition_;
  int first_shard_ = 0;  // of the graph's, the first that is this rank's
  std::vector<Items> of_shard_;
  Items whole_batch_;
  std::map<const Storage*, Pending> pending_;
  std::vector<const CallGraph::Sum*> unsent_;
  std::map<const Storage*, int> writes_left_;
  Cut cut_;
};

}  // namespace

Cut cut(const CallGraph& graph, Grain grain, const Partition& partition) {
  return Cutter(graph, grain, partition).cut();
}

}  // namespace yoke::detail
