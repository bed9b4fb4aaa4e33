#include "yoke/schedulers/planner/partition.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {
namespace {

constexpr std::string_view prefix = "rank";
/// A rank that does less than this part of the fastest one's work costs more in messages than it saves.
constexpr Index least_part = 16;

std::optional<int> rank_of(const Plan::Shard& shard) {
  if (!shard.workers.starts_with(prefix)) return std::nullopt;
  return parse_number<int>(shard.workers.substr(0, shard.workers.find(':')).substr(prefix.size()));
}

double time_for(const RankSpeed& speed, Index samples) {
  const auto above = speed.lower_bound(samples);
  if (above == speed.begin() || above->first == samples || std::isinf(above->second)) return above->second;
  const auto [x0, y0] = *std::prev(above);
  return std::lerp(y0, above->second, static_cast<double>(samples - x0) / static_cast<double>(above->first - x0));
}

}  // namespace

std::vector<int> Partition::active() const {
  std::vector<int> ranks;
  for (int other = 0; other < std::ssize(samples); ++other) {
    if (samples[other] > 0) ranks.push_back(other);
  }
  return ranks;
}

Index Partition::before() const { return std::reduce(samples.begin(), samples.begin() + rank); }

Index Partition::after() const { return samples.empty() ? 0 : std::reduce(samples.begin() + rank + 1, samples.end()); }

std::vector<Plan::Shard> on_rank(int rank, std::vector<Plan::Shard> shards) {
  for (Plan::Shard& shard : shards)
    shard.workers = fmt::format("{}{}{}{}", prefix, rank, shard.workers.empty() ? "" : ":", shard.workers);
  return shards;
}

std::vector<Plan::Shard> shards_of_rank(int rank, const std::vector<Plan::Shard>& shards) {
  std::vector<Plan::Shard> own;
  for (const Plan::Shard& shard : shards) {
    const std::size_t colon = shard.workers.find(':');
    if (rank_of(shard) == rank)
      own.push_back({shard.samples, colon == std::string::npos ? "" : shard.workers.substr(colon + 1)});
  }
  return own;
}

Partition partition_of(const std::vector<Plan::Shard>& shards, int rank, int ranks) {
  Partition partition{rank, std::vector<Index>(ranks)};
  for (const Plan::Shard& shard : shards) partition.samples.at(rank_of(shard).value_or(0)) += shard.samples;
  return partition;
}

std::vector<Plan::Shard> dealt_to_ranks(std::vector<Plan::Shard> shards, int ranks) {
  if (std::ranges::none_of(shards, [](const Plan::Shard& shard) { return shard.workers.starts_with(prefix); })) {
    const Index count = std::ssize(shards), takers = std::min<Index>(count, ranks);
    for (Index i = 0; i < count; ++i) shards[i] = on_rank(static_cast<int>(i * takers / count), {shards[i]})[0];
    return shards;
  }
  int last = 0;
  for (const Plan::Shard& shard : shards) {
    const int rank = rank_of(shard).value_or(-1);
    if (rank < std::exchange(last, rank) || rank >= ranks) {
      throw InputError(fmt::format(
          "the shards (YOKE_SHARDS) cannot be '{}': name a rank for each or for none, in order from rank0 to rank{}",
          Plan{.shards = shards}.shards_setting(), ranks - 1));
    }
  }
  return shards;
}

std::vector<Index> balanced_shares(const std::vector<RankSpeed>& speeds, Index batch) {
  std::vector<int> ranks(speeds.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  for (;;) {
    // Each sample goes to the rank that would then finish first, and among equals to the one that has fewest.
    std::vector<Index> shares(speeds.size());
    const auto end_with_another = [&](int rank) {
      return std::pair(time_for(speeds[rank], shares[rank] + 1), shares[rank]);
    };
    for (Index sample = 0; sample < batch; ++sample) ++shares[std::ranges::min(ranks, {}, end_with_another)];
    const Index largest = std::ranges::max(shares);
    if (std::erase_if(ranks, [&](int rank) { return shares[rank] * least_part < largest; }) == 0) return shares;
  }
}

}  // namespace yoke::detail
