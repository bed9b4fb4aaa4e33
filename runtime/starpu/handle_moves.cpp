#include "yoke/runtime/starpu/handle_moves.hpp"

#include <memory>
#include <utility>
#include <vector>

namespace yoke::detail {

starpu_task* prefetch_task(starpu_data_handle_t handle, starpu_data_handle_t token, unsigned node) {
  // A task that runs nowhere only fetches its data, to the nodes that its codelet names.
  static std::vector<starpu_codelet> codelets = [] {
    std::vector<starpu_codelet> all(STARPU_MAXNODES);
    for (int to = 0; to < STARPU_MAXNODES; ++to) {
      starpu_codelet& codelet = all[to];
      codelet.name = "prefetch";
      codelet.where = STARPU_NOWHERE;
      codelet.nbuffers = 2;
      codelet.modes[0] = codelet.modes[1] = STARPU_R;
      codelet.specific_nodes = 1;
      codelet.nodes[0] = to, codelet.nodes[1] = -1;
    }
    return all;
  }();
  starpu_task* task = starpu_task_create();
  task->cl = &codelets[node];
  task->handles[0] = handle;
  task->handles[1] = token;
  return task;
}

void share_handle(starpu_data_handle_t handle, unsigned node) {
  using Copy = std::pair<starpu_data_handle_t, int>;
  const auto release = [](void* argument) {
    const std::unique_ptr<Copy> copy(static_cast<Copy*>(argument));
    starpu_data_release_on_node(copy->first, copy->second);
  };
  starpu_data_acquire_on_node_cb(handle, static_cast<int>(node), STARPU_R, release, new Copy(handle, node));
}

void evict_handle(starpu_data_handle_t handle, unsigned node) {
  using Eviction = std::pair<starpu_data_handle_t, unsigned>;
  const auto drop_copy = [](void* argument) {
    const std::unique_ptr<Eviction> eviction(static_cast<Eviction*>(argument));
    starpu_data_evict_from_node(eviction->first, eviction->second);  // if it is busy, StarPU does so when it needs room
    starpu_data_release_on_node(eviction->first, STARPU_MAIN_RAM);
  };
  starpu_data_acquire_on_node_cb(handle, STARPU_MAIN_RAM, STARPU_R, drop_copy, new Eviction(handle, node));
}

}  // namespace yoke::detail
