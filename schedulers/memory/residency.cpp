#include "yoke/schedulers/memory/residency.hpp"

#include <algorithm>
#include <climits>
#include <cmath>
#include <map>
#include <queue>
#include <ranges>
#include <set>
#include <utility>

namespace yoke::detail::memory {
namespace {

class Player {
 public:
  Player(const StepCalls& step, const Homes& homes, int gpu, std::size_t budget, const Prices& prices)
      : step_(step),
        homes_(homes),
        gpu_(gpu),
        budget_(budget),
        prices_(prices),
        states_(step.values.size()),
        starts_(step.calls.size() + 1) {
    for (int call = 0; call < std::ssize(step.calls); ++call)
      starts_[call + 1] = starts_[call] + (homes.places[call] == gpu ? prices.call_us[call] : 0);
    for (std::size_t i = 0; i < states_.size(); ++i) {
      const StepCalls::Value& value = step.values[i];
      State& state = states_[i];
      std::ranges::copy_if(value.users | std::views::reverse, std::back_inserter(state.uses),
                           [&](int call) { return is_own(call); });
      state.is_shared = value.is_persistent || state.uses.size() < value.users.size();
    }
  }

  Residency play() && {
    for (now_ = 0; now_ < std::ssize(step_.calls); ++now_) {
      if (is_own(now_)) run(now_, false);
    }
    return std::move(plan_);
  }

 private:
  struct State {
    std::vector<int> uses;  ///< this GPU's calls that have yet to use it, the next one last
    std::set<int> readers;  ///< the pending recomputations that read it
    bool is_shared;         ///< something else than this GPU's calls of this step uses it
    bool is_on_host = false;
    int stay = -1, version = -1;
  };

  /// A recomputation that is yet to come.
  struct Pending {
    int due = INT_MAX;      ///< the first call that needs it
    std::size_t depth = 0;  ///< of the chain of recomputations from it to that call
  };

  bool is_own(int call) const { return homes_.places[call] == gpu_; }
  /// Whether the value is in the GPU, or a transfer would bring it.
  bool exists(int value) const {
    return states_[value].stay >= 0 || states_[value].is_shared || states_[value].is_on_host;
  }

  int next_use(int value) const {
    int next = states_[value].uses.empty() ? INT_MAX : states_[value].uses.back();
    for (const int reader : states_[value].readers) next = std::min(next, pending_.at(reader).due);
    return next;
  }

  void run(int call, bool again) {
    const std::vector<StepCalls::Use>& uses = step_.calls[call].uses;
    for (const auto& [value, reads, writes] : uses) {
      if (reads && !exists(value) && states_[value].version >= 0) run(step_.values[value].writers[0], true);
    }
    const int event = static_cast<int>(plan_.events.size());
    std::vector<int> stays;
    for (const auto& [value, reads, writes] : uses) {
      stays.push_back(homes_.is_resident[value]          ? -1
                      : again && writes && exists(value) ? add_stay(value, add_version(value))
                                                         : enter(value, reads));
      if (stays.back() < 0) continue;
      plan_.stays[stays.back()].last = event;
      plan_.stays[stays.back()].is_changed |= writes;
    }
    plan_.events.push_back({call, now_, std::move(stays)});
    make_room();
    plan_.peak_bytes = std::max(plan_.peak_bytes, used_);

    for (const StepCalls::Use& use : uses) {
      again ? static_cast<void>(states_[use.value].readers.erase(call)) : states_[use.value].uses.pop_back();
    }
    pending_.erase(call);
    for (const StepCalls::Use& use : uses) {
      if (states_[use.value].stay >= 0 && next_use(use.value) == INT_MAX)
        leave(use.value, states_[use.value].is_shared);
    }
  }

  int add_version(int value) {
    plan_.versions.push_back({states_[value].is_shared, states_[value].is_shared || budget_ == 0});
    return static_cast<int>(plan_.versions.size()) - 1;
  }

  int add_stay(int value, int version) {
    const int event = static_cast<int>(plan_.events.size());
    plan_.stays.push_back({value, version, event, event});
    return static_cast<int>(plan_.stays.size()) - 1;
  }

  int enter(int value, bool reads) {
    State& state = states_[value];
    if (state.stay >= 0) return state.stay;
    const bool is_fetched = reads && exists(value);
    if (state.version < 0 || !exists(value)) state.version = add_version(value);
    state.stay = add_stay(value, state.version);
    plan_.stays[state.stay].is_fetched = is_fetched;
    present_.insert(value);
    used_ += step_.values[value].bytes;
    return state.stay;
  }

  void leave(int value, bool is_evicted) {
    State& state = states_[value];
    plan_.stays[std::exchange(state.stay, -1)].is_evicted = state.is_on_host = is_evicted;
    plan_.versions[state.version].travels |= is_evicted;
    present_.erase(value);
    used_ -= step_.values[value].bytes;
  }

  /// Adds the calls that would give the value again before the call `when`, and says whether they can.
  bool find_recomputation(int value, int when, std::vector<int>& calls) const {
    if (states_[value].is_shared || step_.values[value].writers.size() != 1) return false;
    const int writer = step_.values[value].writers[0];
    if (std::ranges::count(calls, writer)) return true;
    calls.push_back(writer);
    return calls.size() <= prices_.longest_recomputation &&
           std::ranges::all_of(step_.calls[writer].uses, [&](const StepCalls::Use& use) {
             if (use.writes)
               return !use.reads && !states_[use.value].is_shared && step_.values[use.value].writers.size() == 1;
             return !step_.values[use.value].is_written_between(writer, when) &&
                    (exists(use.value) || find_recomputation(use.value, when, calls));
           });
  }

  /// How many pending recomputations, one after another, wait for a value.
  std::size_t depth_behind(int value) const {
    std::size_t depth = 0;
    for (const int reader : states_[value].readers) depth = std::max(depth, pending_.at(reader).depth);
    return depth;
  }

  struct Eviction {
    double score;  ///< its cost for each byte and microsecond that it frees
    int value;
    std::vector<int> calls;  ///< that compute it again; none if it goes through the host

    bool operator<(const Eviction& other) const { return score > other.score; }
  };

  Eviction price(int value) const {
    const int when = next_use(value);
    const auto bytes = static_cast<double>(step_.values[value].bytes);
    const double moving = bytes * prices_.link_us_per_byte * (plan_.stays[states_[value].stay].is_changed ? 2 : 1);
    std::vector<int> calls;
    const bool can_recompute =
        find_recomputation(value, when, calls) && calls.size() + depth_behind(value) <= prices_.longest_recomputation;
    double recomputing = can_recompute ? 0 : INFINITY;
    for (const int call : calls) recomputing += prices_.call_us[call];
    if (moving <= recomputing) calls.clear();
    const double freed = std::max(bytes, 1.0) * (starts_[when] - starts_[now_] + 1);
    return {std::min(moving, recomputing) / freed, value, std::move(calls)};
  }

  /// Frees a little more than it must, so that all the values are priced only now and then.
  void make_room() {
    if (used_ <= budget_) return;
    const int event = static_cast<int>(plan_.events.size()) - 1;
    const auto is_free_to_go = [&](int value) {
      return plan_.stays[states_[value].stay].last < event && next_use(value) > now_;
    };
    std::priority_queue<Eviction> queue;
    for (const int value : present_) {
      if (is_free_to_go(value)) queue.push(price(value));
    }
    while (!queue.empty() && used_ > budget_ - budget_ / 64) {
      Eviction cheapest = price(queue.top().value);  // which the evictions since may have raised
      queue.pop();
      if (!queue.empty() && cheapest.score > queue.top().score) {
        queue.push(std::move(cheapest));
      } else {
        evict(cheapest);
      }
    }
  }

  void evict(const Eviction& eviction) {
    const int when = next_use(eviction.value);
    std::size_t depth = depth_behind(eviction.value);
    leave(eviction.value, eviction.calls.empty());
    for (const int call : eviction.calls) {
      Pending& pending = pending_[call];
      pending = {std::min(pending.due, when), std::max(pending.depth, ++depth)};
      for (const StepCalls::Use& use : step_.calls[call].uses) {
        if (!use.writes) states_[use.value].readers.insert(call);
      }
    }
  }

  const StepCalls& step_;
  const Homes& homes_;
  int gpu_;
  std::size_t budget_;
  const Prices& prices_;
  std::vector<State> states_;
  std::vector<double> starts_;  // of each call, without recomputations
  int now_ = 0;
  std::set<int> present_;
  std::map<int, Pending> pending_;  // by call
  std::size_t used_ = 0;
  Residency plan_;
};

}  // namespace

Residency plan_residency(const StepCalls& step, const Homes& homes, int gpu, std::size_t budget, const Prices& prices) {
  return Player(step, homes, gpu, budget, prices).play();
}

}  // namespace yoke::detail::memory
