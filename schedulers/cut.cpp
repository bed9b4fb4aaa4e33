#include "yoke/schedulers/cut.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "yoke/codelets/arithmetic.hpp"
#include "yoke/codelets/sum.hpp"

namespace yoke::detail {
namespace {

constexpr std::size_t fan_in = 4;
/// A layer's sum and update is worth a task of its own once it touches this much memory.
constexpr std::size_t large_update_bytes = 512 << 10;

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

void append(Items& to, Items items) { std::ranges::move(items, std::back_inserter(to)); }

class Cutter {
 public:
  Cutter(const Graph& graph, Grain grain) : graph_(graph), grain_(grain), of_shard_(graph.shards()) {
    std::map<std::pair<int, std::uint64_t>, int> repeats;
    for (const auto& [call, shard] : graph.nodes()) {
      const bool is_whole = shard == Graph::whole_batch;
      const std::uint64_t name = hash_of(call.label, call.bodies->name, is_whole);
      const Work work{hash_of(name, repeats[{shard, name}]++), is_whole ? 0 : graph.samples(shard).count};
      (is_whole ? whole_batch_ : of_shard_[shard]).push_back({call, work});
    }
    for (const Graph::Sum& sum : graph.sums()) pending_[sum.total.storage().get()] = &sum;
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
  std::vector<const Graph::Sum*> awaited_by(const Call& call) const {
    std::vector<const Graph::Sum*> sums;
    for (const Operand& operand : call.operands) {
      const auto sum = pending_.find(operand.tensor.storage().get());
      if (sum != pending_.end() && !std::ranges::count(sums, sum->second)) sums.push_back(sum->second);
    }
    return sums;
  }

  /// Returns the calls of a sum's tree. With `leaves`, the first level goes there instead, one entry per group of
  /// shards.
  Items take_sum(const Graph::Sum& sum, std::vector<Items>* leaves = nullptr) {
    pending_.erase(sum.total.storage().get());
    Items items;
    for (std::vector<Tensor> terms = sum.parts; terms.size() > 1; leaves = nullptr) {
      const bool is_root = terms.size() <= fan_in;
      std::vector<Tensor> sums;
      terms.resize(round_up(std::ssize(terms), fan_in));
      for (auto term = terms.begin(); term != terms.end(); term += fan_in) {
        sums.push_back(is_root ? sum.total : term[1] ? graph_.temporary(term->dtype(), term->shape()) : *term);
        if (!term[1]) continue;
        Call call = term->dtype() == DType::f64
                        ? make_call<Sum<double>>(term[0], term[1], term[2], term[3], sums.back())
                        : make_call<Sum<float>>(term[0], term[1], term[2], term[3], sums.back());
        call.label = sum.label.substr(0, sum.label.rfind('.')) + ".sum";
        const Work work{Work::sum_of_shards, static_cast<Index>(bytes_touched(call))};
        (leaves && !is_root ? (*leaves)[sums.size() - 1] : items).push_back({std::move(call), work});
      }
      terms = std::move(sums);
    }
    return items;
  }

  void emit_shards() {
    // dmda gives the fastest worker to whichever task comes first.
    std::vector<int> order(graph_.shards());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater{}, [&](int shard) { return graph_.samples(shard).count; });

    for (bool is_done = false; !is_done;) {
      std::vector<const Graph::Sum*> awaited;
      for (const int shard : order) {
        Items& left = of_shard_[shard];
        const auto blocked =
            std::ranges::find_if(left, [&](const Item& item) { return !awaited_by(item.call).empty(); });
        if (blocked != left.end()) awaited = awaited_by(blocked->call);
        emit("shard", shard, {std::move_iterator(left.begin()), std::move_iterator(blocked)});
        left.erase(left.begin(), blocked);
      }
      Items sums;
      for (const Graph::Sum* sum : awaited) append(sums, take_sum(*sum));
      emit("sum", Graph::whole_batch, std::move(sums));
      is_done = awaited.empty();
    }
  }

  void emit_whole_batch() {
    std::vector<Items> leaves(divide_up(graph_.shards(), fan_in)), updates;
    bool last_is_large = true;
    for (Item& item : whole_batch_) {
      Items items;
      for (const Graph::Sum* sum : awaited_by(item.call)) append(items, take_sum(*sum, &leaves));
      items.push_back(std::move(item));
      std::size_t bytes = 0;
      for (const Item& part : items) bytes += bytes_touched(part.call);
      const bool is_large = bytes >= large_update_bytes;
      if (std::exchange(last_is_large, is_large) || is_large) updates.emplace_back();
      append(updates.back(), std::move(items));
    }
    for (Items& items : leaves) emit("sum", Graph::whole_batch, std::move(items));
    for (Items& items : updates) emit("update", Graph::whole_batch, std::move(items));
  }

  const Graph& graph_;
  Grain grain_;
  std::vector<Items> of_shard_;
  Items whole_batch_;
  std::map<const Storage*, const Graph::Sum*> pending_;
  Cut cut_;
};

}  // namespace

Cut cut(const Graph& graph, Grain grain) { return Cutter(graph, grain).cut(); }

}  // namespace yoke::detail
