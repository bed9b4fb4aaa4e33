#include "yoke/experiments/audit/dry_run.hpp"

#include "yoke/data/synthetic.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/stopwatch.hpp"
#include "yoke/schedulers/planner/planner.hpp"
#include "yoke/training/checkpoint.hpp"

namespace yoke::detail {
namespace {

Dataset whole_batches(const Dataset& data, Index batch) {
  return batch < 1 || data.size() <= batch ? data : data.slice(0, data.size() / batch * batch);
}

}  // namespace

Dataset random_batches(const Architecture& architecture, Index batch) {
  if (batch < 1) throw InputError("the batch must hold at least one sample");
  architecture.output();  // which refuses a model that leaves a shape to its data
  const ModelSpec spec = spec_of(architecture);
  return synthetic_dataset(SyntheticOptions::for_model(spec, 4 * batch));
}

DryRun::DryRun(const Model& model, const Dataset& data, const TrainOptions& options)
    : step_(model, whole_batches(data, options.batch), options),
      execution_(model.runtime().engine(), model.runtime().devices()) {
  const Workload workload = step_.workload();
  Planner planner(workload, step_.feed.batch(), options.plan, training_trial_budget);
  plan_ = planner.plan();
  program_ = planner.compile(execution_, step_.feed.batch());
}

double DryRun::warm_up() {
  const Engine::Awake awake(execution_.engine());
  for (int step = 1; step < Program::cold_steps; ++step) run(1);
  return run(1);
}

double DryRun::run(Index steps) {
  const Engine::Awake awake(execution_.engine());
  const Stopwatch watch;
  for (Index done = 0; done < steps; done += plan_.steps_per_task)
    execution_.submit(program_, static_cast<int>(std::min<Index>(plan_.steps_per_task, steps - done)));
  execution_.wait();
  return watch.microseconds();
}

Index DryRun::steps_lasting(double duration, double step_time) const {
  const double tasks = duration / (step_time * plan_.steps_per_task);
  return static_cast<Index>(std::clamp(tasks, 2.0, 2000.0)) * plan_.steps_per_task;
}

}  // namespace yoke::detail
