#pragma once

#include "yoke/schedulers/plan.hpp"

namespace yoke::detail {

/// Throws InputError unless `name` is "auto", "layer" or "step".
Grain parse_grain(std::string_view name);

/// PlanOptions with nothing left unset. Making them is the only time that planning reads the environment.
struct PlanSettings {
  /// Takes what `options` leave unset from the variables. Throws InputError for an unknown name.
  PlanSettings(const PlanOptions& options);  // NOLINT(google-explicit-constructor): the same settings, completed

  bool forces_shards() const;

  Grain grain;
  std::string shards;
  decltype(PlanOptions::place) place;
  Devices updates;
};

/// `count` shards whose sizes differ by at most one, the larger ones first.
std::vector<Plan::Shard> equal_shards(Index batch, Index count, const std::string& workers = "");
/// None for "auto". Throws InputError if the setting is malformed or does not cover the batch.
std::optional<std::vector<Plan::Shard>> parse_shards(std::string_view setting, Index batch);
/// The shards for a shorter batch, in the same proportions and without empty ones.
std::vector<Plan::Shard> scaled_shards(const std::vector<Plan::Shard>& shards, Index batch);

}  // namespace yoke::detail
