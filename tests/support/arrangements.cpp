#include "support/arrangements.hpp"

#include <algorithm>

namespace yoke::test {

PlanOptions Arrangement::plan(Index batch) const {
  PlanOptions options{grain, std::to_string(std::min(shards, batch))};
  if (!pair.empty() && shards == 1) {
    options.place = [pair = pair](const std::string& task) {
      return task.ends_with(".forward") ? pair[0] : task.ends_with(".backward") ? pair[1] : "";
    };
  } else if (!pair.empty() && batch > 1) {
    options.shards =
        std::to_string(batch - batch / 2) + "@" + pair[0] + "," + std::to_string(batch / 2) + "@" + pair[1];
  }
  return options;
}

std::vector<Arrangement> arrangements() {
  return {{"cpu_step", Devices::cpu, Grain::step},
          {"cpu_layer", Devices::cpu, Grain::layer},
          {"cpu_step_shards", Devices::cpu, Grain::step, 3},
          {"cpu_layer_shards", Devices::cpu, Grain::layer, 2},
          {"cuda_step", Devices::cuda, Grain::step},
          {"cuda_layer", Devices::cuda, Grain::layer},
          {"cuda_step_shards", Devices::cuda, Grain::step, 3},
          {"cpu_forward_cuda_backward", Devices::all, Grain::layer, 1, {"cpu", "cuda"}},
          {"cuda_forward_cpu_backward", Devices::all, Grain::layer, 1, {"cuda", "cpu"}},
          {"cuda_and_cpu_shards", Devices::all, Grain::step, 2, {"cuda", "cpu"}},
          {"emulated_passes", Devices::all, Grain::layer, 1, {"cpu0", "cpu1"}, "1,2"},
          {"emulated_passes_swapped", Devices::all, Grain::layer, 1, {"cpu1", "cpu0"}, "1,2"},
          {"emulated_shards", Devices::all, Grain::step, 2, {"cpu0", "cpu1"}, "1,2"}};
}

void InEachArrangement::SetUp() {
  const Arrangement& arrangement = GetParam();
  if (!arrangement.emulate.empty()) environment_.emplace(Variables{{"YOKE_EMULATE", arrangement.emulate}});
  if (arrangement.devices == Devices::cuda || std::ranges::count(arrangement.pair, "cuda")) {
    YOKE_SKIP_WITHOUT_GPU();
  }
}

}  // namespace yoke::test
