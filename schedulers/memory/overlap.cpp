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

/// Returns the bytes that set out during each piece.
std::vector<std::size_t> fetch_early(std::span<const Piece> pieces, std::span<Run> runs, std::size_t most_bytes) {
  const int count = static_cast<int>(pieces.size());
  // One piece runs while the next one's values arrive and the last one's leave.
  std::vector<std::size_t> held(count), arriving(count);
  for (int i = 0; i < count; ++i) {
    for (int near = std::max(i - 1, 0); near <= std::min(i + 1, count - 1); ++near) held[i] += pieces[near].moved_bytes;
  }
  for (int i = 1; i < count; ++i) {
    for (Move& move : runs[pieces[i].run].moves) {
      if (move.kind != Move::Kind::fetch) continue;
      const std::size_t bytes = move.storage->bytes();
      const auto can_arrive_during = [&](int piece) {
        const std::span meanwhile(&runs[pieces[piece].run], &runs[pieces[piece + 2].run]);
        return held[piece] + bytes <= most_bytes &&
               std::ranges::none_of(meanwhile, [&](const Run& run) { return uses(run, move.storage); });
      };
      while (move.lead < std::min(i, +Move::longest_lead) && can_arrive_during(i - move.lead - 1))
        held[i - ++move.lead] += bytes;
      arriving[i - move.lead] += bytes;
    }
  }
  return arriving;
}

}  // namespace

void overlap_pieces(std::span<const Piece> pieces, std::span<Run> runs, std::size_t most_bytes,
                    double link_us_per_byte) {
  const std::vector<std::size_t> arriving = fetch_early(pieces, runs, most_bytes);
  for (int i = 0; i + 1 < std::ssize(pieces); ++i) {
    // A transfer that StarPU starts during a tail waits for its end.
    const std::vector<double>& call_us = pieces[i].call_us;
    const std::size_t moved = std::max(arriving[i], i == 0 ? 0 : bytes_leaving(runs[pieces[i - 1].run]));
    const double spare = std::reduce(call_us.begin(), call_us.end()) - static_cast<double>(moved) * link_us_per_byte;
    double tail = 0;
    for (auto call = call_us.rbegin(); call != call_us.rend() && tail < std::min(tail_us, spare); ++call)
      tail += *call, ++runs[pieces[i].run].tail_calls;
  }
}

}  // namespace yoke::detail::memory
