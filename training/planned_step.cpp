#include "yoke/training/planned_step.hpp"

#include <utility>

#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/runtime/starpu/idle_workers.hpp"
#include "yoke/runtime/starpu/storage.hpp"

namespace yoke::detail {

void PendingScore::settle() noexcept {
  try {
    if (pending_) fetched_ = std::exchange(pending_, {}).values<double>();
  } catch (...) {
    failure_ = std::current_exception();
  }
}

const std::vector<double>& PendingScore::sums() {
  settle();
  if (failure_) std::rethrow_exception(failure_);
  return fetched_;
}

PlannedStep::PlannedStep(const Runtime& runtime, Execution& execution, const Batch& example,
                         const std::vector<Array>& shared, const Recipe& recipe, const PlanOptions& options,
                         PlanWatch& watch)
    : execution_(execution) {
  const Engine::Awake awake(execution.engine());
  execution.wait();
  const Index samples = example.inputs[0].shape()[0];
  std::optional<StepGraph> step;
  const auto add_slot = [&] {
    Slot& slot = slots_.emplace_back(Slot{{runtime, example, shared}, {runtime, DType::f64, {2}}});
    step.emplace(recipe.options, [&](Graph& graph, const Cutting& cutting) {
      const Forward forward = recipe.add_forward(graph, slot.batch);
      if (!slot.check) slot.check.emplace(runtime, graph, forward.batch, samples);
      recipe.add_rest(forward, cutting, slot);
    });
  };
  add_slot();
  const Workload workload{runtime, [&](CallGraph& calls) { step->record(calls); }};
  Planner planner(workload, samples, watch.settings(options),
                  recipe.options.training ? training_trial_budget : evaluation_trial_budget);
  plan_ = planner.plan();
  slots_.back().outputs.clear();  // of the shards that the planner only tried
  slots_.back().program = planner.compile(execution, samples);
  if (recipe.options.training) {
    add_slot();
    slots_.back().program = planner.compile(execution, samples);
    watch.follow(plan_, planner.alternatives());
    for (Slot& slot : slots_) slot.program.pace = watch.pace();
  }

  const std::vector<Worker>& workers = runtime.workers();
  for (int id = 0; id < std::ssize(workers); ++id) {
    if (workers[id].device == Device::cuda && holds_worker(program().worker_mask, id))
      gpu_memories_.insert(workers[id].memory_node);
  }
}

const PlannedStep::Slot& PlannedStep::submit(const Batch& batch, const StagedBatch::Header& header,
                                             const std::vector<Array>& shared) {
  const Engine::Awake awake(execution_.engine());
  if (execution_.failure()) execution_.wait();
  Slot& slot = slots_.front();
  if (const auto earlier = slot.result.lock()) earlier->settle();
  slot.batch.write(batch, header, shared);
  slot.check->run();
  // StarPU would fetch the batch only once the step before has ended.
  for (const unsigned node : gpu_memories_) slot.batch.storage()->prefetch(node);
  execution_.submit(slot.program);
  slots_.splice(slots_.end(), slots_, slots_.begin());
  return slot;
}

std::shared_ptr<PendingScore> PlannedStep::score() {
  Slot& slot = slots_.back();
  auto score = std::make_shared<PendingScore>(slot.score, slot.batch.samples());
  slot.result = score;
  return score;
}

}  // namespace yoke::detail
