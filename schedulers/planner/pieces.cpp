#include "yoke/schedulers/planner/pieces.hpp"

#include <set>
#include <utility>

#include "yoke/runtime/starpu/storage.hpp"

namespace yoke::detail {
namespace {

constexpr std::size_t pieces_at_once = 4;

/// The handles of some calls. A call needs all of a handle, however little of it the operand covers.
class Handles {
 public:
  std::size_t add(const Call& call) {
    for (const Operand& operand : call.operands) {
      const Storage* storage = operand.tensor.storage().get();
      if (storage && storages_.insert(storage).second) bytes_ += storage->bytes();
    }
    return bytes_;
  }

 private:
  std::set<const Storage*> storages_;
  std::size_t bytes_ = 0;
};

std::string name_of(const Run& piece) {
  const std::string &first = piece.calls.front().label, &last = piece.calls.back().label;
  return first == last ? first : first + ".." + last;
}

}  // namespace

Cut cut_into_pieces(Cut cut, std::size_t memory) {
  Cut pieces{.grain = cut.grain, .summed_bytes = cut.summed_bytes, .in_team = cut.in_team, .overflows = true};
  for (std::size_t run = 0; run < cut.runs.size(); ++run) {
    Handles handles;
    for (std::size_t i = 0; i < cut.runs[run].calls.size(); ++i) {
      Call& call = cut.runs[run].calls[i];
      const Work& work = cut.details[run].work[i];
      const int shard = work.samples == 0 ? CallGraph::whole_batch : cut.details[run].shard;
      if (i == 0 || shard == CallGraph::whole_batch || shard != pieces.details.back().shard ||
          handles.add(call) > memory / pieces_at_once) {
        pieces.runs.emplace_back();
        pieces.details.push_back({shard});
        (handles = {}).add(call);
      }
      pieces.runs.back().calls.push_back(std::move(call));
      pieces.details.back().work.push_back(work);
    }
  }
  for (Run& piece : pieces.runs) piece.name = name_of(piece);
  return pieces;
}

std::size_t bytes_needed(const Call& call) { return Handles().add(call); }

}  // namespace yoke::detail
