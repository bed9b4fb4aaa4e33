#include "yoke/runtime/starpu/starpu_codelets.hpp"

namespace yoke::detail {

starpu_codelet* StarpuCodelets::named(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = entries_.try_emplace(name);
  auto& [codelet, model, energy] = entry->second;
  if (is_new) {
    model.type = energy.type = STARPU_PER_ARCH;
    model.arch_cost_function = entry_points_.time;
    energy.arch_cost_function = entry_points_.energy;
    model.symbol = codelet.name = entry->first.c_str();
    codelet.cpu_funcs[0] = codelet.cuda_funcs[0] = entry_points_.body;
    codelet.cuda_flags[0] = STARPU_CUDA_ASYNC;
    codelet.nbuffers = STARPU_VARIABLE_NBUFFERS;
    codelet.model = &model;
    codelet.energy_model = &energy;
  }
  return &codelet;
}

}  // namespace yoke::detail
