#include "yoke/schedulers/plan.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/text.hpp"
#include "yoke/schedulers/planner/plan_settings.hpp"

namespace yoke {
namespace {

constexpr Index most_shards = 4096;

Index samples_in(const std::vector<Plan::Shard>& shards) {
  Index samples = 0;
  for (const Plan::Shard& shard : shards) samples += shard.samples;
  return samples;
}

}  // namespace

std::string Plan::shards_setting() const {
  if (shards == detail::equal_shards(samples_in(shards), std::ssize(shards))) return std::to_string(shards.size());
  std::vector<std::string> parts;
  for (auto first = shards.begin(); first != shards.end();) {
    const auto last = std::find_if(first, shards.end(), [&](const Shard& shard) { return shard != *first; });
    parts.push_back(fmt::format("{}{}{}{}", last - first > 1 ? fmt::format("{}x", last - first) : "", first->samples,
                                first->workers.empty() ? "" : "@", first->workers));
    first = last;
  }
  return detail::join(parts, ",");
}

std::string Plan::settings() const {
  return fmt::format("YOKE_GRAIN={} YOKE_SHARDS={}", to_string(grain), shards_setting());
}

std::string_view to_string(Grain grain) {
  return grain == Grain::layer ? "layer" : grain == Grain::step ? "step" : "auto";
}

std::string to_string(const Plan::Memory& memory) {
  using detail::format_bytes;
  std::string text = fmt::format(
      "the step does not fit in the GPU, so it is spread:\n"
      "  GPU   {} of weights and state, {} of activations, {} for data in transit\n"
      "  host  {} of weights and state, {} in transit, {} in all\n"
      "  each step computes {} results twice",
      format_bytes(memory.gpu_state), format_bytes(memory.gpu_activations), format_bytes(memory.gpu_transit),
      format_bytes(memory.host_state), format_bytes(memory.host_transit), format_bytes(memory.host_bytes()),
      memory.recomputed_calls);
  std::vector<std::string> sides;
  if (memory.updates_on_cores_us > 0)
    sides.push_back(fmt::format("the cores {:.1f} ms", memory.updates_on_cores_us / 1e3));
  if (memory.updates_on_gpu_us > 0) sides.push_back(fmt::format("the GPU {:.1f} ms", memory.updates_on_gpu_us / 1e3));
  if (!sides.empty())
    text += "\n  updating the host's state would take " + detail::join(sides, " alone, and ") +
            (sides.size() > 1 ? " alone; they share it" : "");
  return text;
}

namespace detail {
namespace {

Devices parse_updates(std::string_view name) {
  if (name == "auto") return Devices::all;
  if (name == "cpu" || name == "cuda") return name == "cpu" ? Devices::cpu : Devices::cuda;
  throw InputError(fmt::format("the updates (YOKE_UPDATES) must be auto, cpu or cuda, not '{}'", name));
}

}  // namespace

Grain parse_grain(std::string_view name) {
  for (const Grain grain : {Grain::automatic, Grain::layer, Grain::step}) {
    if (name == to_string(grain)) return grain;
  }
  throw InputError(fmt::format("the grain (YOKE_GRAIN) must be auto, layer or step, not '{}'", name));
}

PlanSettings::PlanSettings(const PlanOptions& options)
    : grain(options.grain ? *options.grain : parse_grain(environment("YOKE_GRAIN").value_or("auto"))),
      shards(options.shards ? *options.shards : environment("YOKE_SHARDS").value_or("auto")),
      place(options.place),
      updates(options.updates ? *options.updates : parse_updates(environment("YOKE_UPDATES").value_or("auto"))) {}

bool PlanSettings::forces_shards() const { return shards != "auto"; }

std::vector<Plan::Shard> equal_shards(Index batch, Index count, const std::string& workers) {
  std::vector<Plan::Shard> shards;
  shards.reserve(count);
  for (Index i = 0; i < count; ++i) shards.push_back({batch / count + (i < batch % count ? 1 : 0), workers});
  return shards;
}

std::optional<std::vector<Plan::Shard>> parse_shards(std::string_view setting, Index batch) {
  const auto refuse = [&](const std::string& cause) {
    return InputError(fmt::format("the shards (YOKE_SHARDS) cannot be '{}': {}", setting, cause));
  };
  const auto positive = [&](std::string_view text) {
    const auto number = parse_number<int>(text);
    if (!number || *number < 1)
      throw refuse("give auto, a count, or positive sizes such as 192,64 or 240@cuda,4x4@cpu");
    return Index{*number};
  };
  const auto require_few = [&](Index count) {
    if (count > batch) throw refuse(fmt::format("a batch of {} has too few samples for {} shards", batch, count));
    if (count > most_shards) throw refuse(fmt::format("the limit is {} shards", most_shards));
  };

  if (setting == "auto") return std::nullopt;
  if (setting.find_first_of(",x@") == std::string_view::npos) {
    require_few(positive(setting));
    return equal_shards(batch, positive(setting));
  }
  std::vector<Plan::Shard> shards;
  for (const std::string& part : split(setting, ',')) {
    const std::size_t at = part.find('@');
    const std::string sizes = part.substr(0, at);
    const std::size_t times = sizes.find('x');
    const Index count = times == std::string::npos ? 1 : positive(sizes.substr(0, times));
    require_few(std::ssize(shards) + count);
    shards.insert(shards.end(), count,
                  {positive(sizes.substr(times + 1)), at == std::string::npos ? "" : part.substr(at + 1)});
  }
  if (samples_in(shards) != batch) {
    throw refuse(fmt::format("the sizes add up to {}, but the batch is {}", samples_in(shards), batch));
  }
  return shards;
}

std::vector<Plan::Shard> scaled_shards(const std::vector<Plan::Shard>& shards, Index batch) {
  const Index full = samples_in(shards);
  std::vector<Plan::Shard> scaled;
  Index before = 0, given = 0;
  for (const Plan::Shard& shard : shards) {
    before += shard.samples;
    const Index until =
        (before * batch + full - 1) / full;  // rounding up favours the first shards, which are the fastest
    if (until > given) scaled.push_back({until - given, shard.workers});
    given = until;
  }
  return scaled;
}

}  // namespace detail
}  // namespace yoke
