#include "yoke/schedulers/memory/pieces.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>
#include <set>
#include <unordered_map>

#include "yoke/runtime/starpu/storage.hpp"
#include "yoke/schedulers/memory/overlap.hpp"
#include "yoke/schedulers/task_names.hpp"

namespace yoke::detail::memory {
namespace {

/// One piece runs while the next one's data arrives and the last one's leaves, and updates need room too.
constexpr std::size_t pieces_in_pool = 4;

class PieceCutter {
 public:
  PieceCutter(const Problem& problem, const Solution& solution, const StepTime& time,
              const std::shared_ptr<Engine>& engine)
      : problem_(problem),
        step_(problem.step),
        solution_(solution),
        time_(time),
        engine_(engine),
        cut_{.grain = problem.cut.grain,
             .summed_bytes = problem.cut.summed_bytes,
             .in_team = problem.cut.in_team,
             .full_gpus = problem.cut.full_gpus} {
    for (int gpu = 0; gpu < std::ssize(problem.gpus); ++gpu) {
      chains_.emplace_back(std::make_shared<GpuRoom>(
          problem.gpus[gpu].node, temporary(solution.layouts[gpu].arena_bytes), solution.pool_bytes(problem, gpu)));
    }
  }

  Cut cut() && {
    const std::vector<int>& places = solution_.homes.places;
    for (int call = 0; call < std::ssize(places); ++call) {
      if (places[call] == Homes::staging) add_beside(call);
    }
    for (int call = 0; call < std::ssize(places); ++call) {
      const int gpu = places[call];
      if (gpu < 0 && gpu != Homes::staging) add_beside(call);
      if (gpu < 0) continue;
      const std::vector<Residency::Event>& events = solution_.layouts[gpu].residency.events;
      for (int& next = chains_[gpu].next_event; next < std::ssize(events) && events[next].before == call; ++next)
        add_to_piece(gpu, next);
    }
    end_piece();
    discard_after_last_uses();
    for (int gpu = 0; gpu < std::ssize(chains_); ++gpu)
      overlap_pieces(chains_[gpu].pieces, cut_.runs, (pieces_in_pool - 1) * most_moved_bytes(gpu),
                     problem_.link_us_per_byte(gpu));
    return std::move(cut_);
  }

 private:
  struct Chain {
    std::shared_ptr<const GpuRoom> room;
    int next_event = 0;
    std::vector<Piece> pieces;
    std::unordered_map<int, std::shared_ptr<Storage>> handles;  ///< of the travelling versions that are not shared
  };
  struct Draft {
    Run run;
    std::vector<Work> work;
    int first_call;
  };
  /// The piece that is being filled, and the other tasks that will follow it.
  struct Open {
    std::optional<Draft> piece;
    int gpu = 0;
    std::vector<double> call_us;
    std::size_t moved_bytes = 0;
    std::set<int> evicted;
    std::vector<Draft> beside;
    std::map<int, bool> written_beside;  ///< for each value that those use
  };

  std::shared_ptr<Storage> temporary(std::size_t bytes) const {
    return std::make_shared<Storage>(engine_, bytes, Storage::Role::temporary);
  }

  Draft draft_for(int call, std::vector<int> workers, std::string_view group) const {
    const StepCalls::Entry& entry = step_.calls[call];
    return {{.name = entry.call.label,
             .workers = std::move(workers),
             .shard = entry.is_whole_batch ? CallGraph::whole_batch : problem_.cut.runs[entry.run].shard,
             .group = std::string(group)},
            {},
            call};
  }

  std::size_t most_moved_bytes(int gpu) const {
    const std::size_t pool = solution_.pool_bytes(problem_, gpu);
    return (pool - std::min(pool, solution_.layouts[gpu].transit_bytes)) / pieces_in_pool;
  }

  bool must_end_before(int gpu, int event, std::size_t moved_bytes) const {
    if (!open_.piece || gpu != open_.gpu || cut_.grain == Grain::layer) return true;
    const GpuLayout& layout = solution_.layouts[gpu];
    // Even a piece that moves nothing is kept short, since visiting updates and the next prefetches wait for its end.
    if (std::reduce(open_.call_us.begin(), open_.call_us.end()) > shortest_piece_us ||
        (open_.moved_bytes > 0 && open_.moved_bytes + moved_bytes > most_moved_bytes(gpu)))
      return true;
    return std::ranges::any_of(step_.calls[layout.residency.events[event].call].uses, [&](const StepCalls::Use& use) {
      const auto beside = open_.written_beside.find(use.value);
      return open_.evicted.contains(use.value) ||
             (beside != open_.written_beside.end() && (use.writes || beside->second));
    });
  }

  void add_to_piece(int gpu, int event) {
    const Residency& residency = solution_.layouts[gpu].residency;
    const auto& [position, before, stays] = residency.events[event];
    std::size_t moved_bytes = 0;
    for (const int index : stays) {
      if (index < 0 || !residency.versions[residency.stays[index].version].travels) continue;
      const Residency::Stay& stay = residency.stays[index];
      if (stay.first == event || stay.last == event) moved_bytes += step_.values[stay.value].bytes;
    }
    if (must_end_before(gpu, event, moved_bytes)) {
      end_piece();
      open_.gpu = gpu;
      open_.piece = draft_for(position, {problem_.gpus[gpu].worker}, cut_.grain == Grain::step ? "step" : "");
      open_.piece->run.room = chains_[gpu].room;
    }

    Call call = step_.calls[position].call;
    for (const int index : stays) {
      if (index >= 0) place_value(call, gpu, event, residency.stays[index]);
    }
    open_.piece->run.calls.push_back(std::move(call));
    open_.piece->work.push_back(step_.calls[position].work);
    open_.moved_bytes += moved_bytes;
    open_.call_us.push_back(problem_.gpu_us[gpu][position]);
  }

  /// Points a call's operands at the memory that holds a stay, and moves the value if the stay starts or ends here.
  void place_value(Call& call, int gpu, int event, const Residency::Stay& stay) {
    const GpuLayout& layout = solution_.layouts[gpu];
    const StepCalls::Value& value = step_.values[stay.value];
    const auto [is_shared, travels] = layout.residency.versions[stay.version];
    Chain& chain = chains_[gpu];
    if (travels && !is_shared && !chain.handles.contains(stay.version))
      chain.handles[stay.version] = temporary(value.bytes);
    const std::shared_ptr<Storage>& holder = is_shared ? value.storage
                                             : travels ? chain.handles[stay.version]
                                                       : chain.room->arena;
    for (auto& [tensor, access] : call.operands) {
      if (tensor.storage() == value.storage)
        tensor = Tensor(holder, tensor.dtype(), tensor.shape(), tensor.offset() + layout.offsets[stay.version]);
    }
    if (travels && !value.is_persistent) travelling_temporaries_.insert(holder.get());

    std::vector<Move>& moves = open_.piece->run.moves;
    if (stay.first == event && stay.is_fetched) moves.push_back({holder, Move::Kind::fetch, chain.room->node});
    if (stay.last != event || !stay.is_evicted) return;
    // An update that is ready now may run here, and otherwise fetches the value itself.
    const int now = layout.residency.events[event].before;
    const auto next = std::ranges::upper_bound(value.users, now);
    const bool awaits_update = next != value.users.end() && solution_.homes.places[*next] == Homes::either &&
                               step_.calls[*next].follows <= now;
    moves.push_back({holder, awaits_update ? Move::Kind::release : Move::Kind::evict, chain.room->node});
    open_.evicted.insert(stay.value);
  }

  bool belongs_with(int call, const Draft& draft) const {
    const StepCalls::Entry &entry = step_.calls[call], &first = step_.calls[draft.first_call];
    const int place = solution_.homes.places[call];
    if (place != solution_.homes.places[draft.first_call] || place == Homes::staging) return false;
    return place == Homes::either ? entry.uses[0].value == first.uses[0].value : entry.run == first.run;
  }

  Draft draft_beside(int call) const {
    const Run& original = problem_.cut.runs[step_.calls[call].run];
    switch (solution_.homes.places[call]) {
      case Homes::either:
        return draft_of_update(call);
      case Homes::staging: {
        Draft draft = draft_for(call, problem_.cores, working_copy);
        draft.run.priority = 1;  // the GPU needs it long before the later updates that are queued on the same core
        return draft;
      }
      case Homes::cores:
        return draft_for(call, problem_.cores, "");
      default:
        Draft draft = draft_for(call, original.workers, "");
        draft.run.name = original.name;
        return draft;
    }
  }

  Draft draft_of_update(int call) const {
    Draft draft = draft_for(call, problem_.updates_on_cores ? problem_.cores : std::vector<int>(), offloaded_update);
    for (int gpu = 0; gpu < std::ssize(problem_.gpus); ++gpu) {
      if (solution_.may_visit(problem_, gpu, call)) draft.run.workers.push_back(problem_.gpus[gpu].worker);
    }
    return draft;
  }

  void add_beside(int call) {
    if (open_.beside.empty() || !belongs_with(call, open_.beside.back())) open_.beside.push_back(draft_beside(call));
    const StepCalls::Entry& entry = step_.calls[call];
    auto& [run, work, first_call] = open_.beside.back();
    run.calls.push_back(entry.call);
    run.visit_us += time_.terms[call].visit;
    run.slack_us = time_.terms[call].slack;
    work.push_back(entry.work);
    for (const StepCalls::Use& use : entry.uses) {
      open_.written_beside[use.value] |= use.writes;
      const std::shared_ptr<Storage>& storage = step_.values[use.value].storage;
      if (solution_.homes.places[call] != Homes::either || !use.writes ||
          std::ranges::count(run.moves, storage, &Move::storage))
        continue;
      for (const FullGpu& gpu : problem_.gpus) run.moves.push_back({storage, Move::Kind::evict, gpu.node});
    }
  }

  void end_piece() {
    if (open_.piece) {
      Run& run = open_.piece->run;
      if (run.name != run.calls.back().label) run.name += ".." + run.calls.back().label;
      chains_[open_.gpu].pieces.push_back({cut_.runs.size(), std::move(open_.call_us), open_.moved_bytes});
      open_.beside.insert(open_.beside.begin(), std::move(*open_.piece));
    }
    for (Draft& draft : open_.beside) {
      cut_.runs.push_back(std::move(draft.run));
      cut_.work.push_back(std::move(draft.work));
    }
    open_ = {};
  }

  void discard_after_last_uses() {
    for (Run& run : std::views::reverse(cut_.runs)) {
      for (const Call& call : run.calls) {
        for (const Operand& operand : call.operands) {
          const std::shared_ptr<Storage>& storage = operand.tensor.storage();
          if (travelling_temporaries_.erase(storage.get()) == 0) continue;
          std::erase_if(run.moves,
                        [&](const Move& move) { return move.storage == storage && move.kind != Move::Kind::fetch; });
          run.moves.push_back({storage, Move::Kind::discard});
        }
      }
    }
  }

  const Problem& problem_;
  const StepCalls& step_;
  const Solution& solution_;
  const StepTime& time_;
  const std::shared_ptr<Engine>& engine_;
  std::vector<Chain> chains_;
  Open open_;
  std::set<const Storage*> travelling_temporaries_;
  Cut cut_;
};

}  // namespace

Cut cut_into_pieces(const Problem& problem, const Solution& solution, const StepTime& time,
                    const std::shared_ptr<Engine>& engine) {
  return PieceCutter(problem, solution, time, engine).cut();
}

}  // namespace yoke::detail::memory
