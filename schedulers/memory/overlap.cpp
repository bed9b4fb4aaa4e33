#include "yoke/schedulers/memory/overlap.hpp"

#include <algorithm>
#include <numeric>

#include "yoke/runtime/starpu/storage.hpp"

namespace yoke::detail::memory {
namespace {

/// Beside an H100, StarPU takes up to 0.8 ms between two pieces.
constexpr double tail_us = 1000;

std::size_t bytes_leaving(const Run& run) {
  std::size_t bytes = 0;
  for (const Move& move : run.moves)
    bytes += move.kind == Move::Kind::evict || move.kind == Move::Kind::release ? move.storage->bytes() : 0;
  return bytes;
}

bool uses(const Run& run, const std::shared_ptr<Storage>& storage) {
  return std::ranges::any_of(run.calls, [&](const Call& call) {
    return std::ranges::any_of(call.operands, [&](const Operand& one) { return one.tensor.storage() == storage; });
  });
}

/// Takes the time of each fetch from `free_link`, the microseconds of each piece in which nothing arrives yet. StarPU
/// copies in the order of asking, so a piece that was given more would hold up values that are needed sooner.
void fetch_early(std::span<const Piece> pieces, std::span<Run> runs, std::size_t most_bytes, double link_us_per_byte,
                 std::span<double> free_link) {
  const int count = static_cast<int>(pieces.size());
  // One piece runs while the next one's values arrive and the last one's leave.
  std::vector<std::size_t> held(count);
  for (int i = 0; i < count; ++i) {
    for (int near = std::max(i - 1, 0); near <= std::min(i + 1, count - 1); ++near) held[i] += pieces[near].moved_bytes;
  }
  for (int i = 1; i < count; ++i) {
    for (Move& move : runs[pieces[i].run].moves) {
      if (move.kind != Move::Kind::fetch) continue;
      const std::size_t bytes = move.storage->bytes();
      const double us = static_cast<double>(bytes) * link_us_per_byte;
      const auto can_be_there_during = [&](int piece) {
        const std::span meanwhile(&runs[pieces[piece].run], &runs[pieces[piece + 2].run]);
        return held[piece] + bytes <= most_bytes &&
               std::ranges::none_of(meanwhile, [&](const Run& run) { return uses(run, move.storage); });
      };
      for (int lead = 2; lead <= std::min(i, +Move::longest_lead) && can_be_there_during(i - lead); ++lead) {
        if (us + tail_us / 2 <= free_link[i - lead]) move.lead = lead;
      }
      for (int lead = 2; lead <= move.lead; ++lead) held[i - lead] += bytes;
      free_link[i - move.lead] -= us;
    }
  }
}

}  // namespace

void overlap_pieces(std::span<const Piece> pieces, std::span<Run> runs, std::size_t most_bytes,
                    double link_us_per_byte) {
  std::vector<double> durations;
  for (const Piece& piece : pieces) durations.push_back(std::reduce(piece.call_us.begin(), piece.call_us.end()));
  std::vector<double> free_link = durations;
  fetch_early(pieces, runs, most_bytes, link_us_per_byte, free_link);
  for (int i = 0; i + 1 < std::ssize(pieces); ++i) {
    // A transfer that StarPU starts during a tail waits for its end.
    const double leaving = i == 0 ? 0 : static_cast<double>(bytes_leaving(runs[pieces[i - 1].run])) * link_us_per_byte;
    const double longest = std::min({tail_us, free_link[i], durations[i] - leaving});
    double tail = 0;
    for (auto call = pieces[i].call_us.rbegin(); call != pieces[i].call_us.rend() && tail < longest; ++call)
      tail += *call, ++runs[pieces[i].run].tail_calls;
  }
}

}  // namespace yoke::detail::memory
