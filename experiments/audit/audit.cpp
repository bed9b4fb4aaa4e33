#include "yoke/experiments/audit.hpp"

#include "yoke/experiments/audit/agreement.hpp"
#include "yoke/experiments/audit/dry_run.hpp"
#include "yoke/experiments/report/statistics.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/training/gradient_check.hpp"

namespace yoke {
namespace {

using namespace detail;

std::string most_frequent(const std::map<std::string, Index>& counts) {
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;
}

Audit::Operator describe(const Task& task, const std::vector<double>& predictions, const Timeline& timeline,
                         const Engine& engine) {
  const Call& call = task.run.calls.at(0);
  Audit::Operator result{call.label, std::string(call.bodies->name)};
  for (const auto& [tensor, access] : call.operands) {
    if (tensor) (access == Access::read ? result.inputs : result.outputs).push_back(tensor.shape());
  }

  std::map<int, std::vector<double>> times;  // by kind of worker
  Index runs = 0;
  for (const TaskEvent& event : timeline.tasks) {
    if (event.program != task.program || event.position != task.position) continue;
    ++runs, ++result.runs[timeline.workers[event.worker].name];
    times[engine.kind_of(event.worker, false)].push_back(event.end - event.start);
    result.bytes_moved += event.bytes;
  }
  if (runs == 0) throw Error("the task " + call.label + " never ran");
  result.bytes_moved /= runs;
  result.worker = most_frequent(result.runs);
  const auto worker = std::ranges::find(timeline.workers, result.worker, &Worker::name) - timeline.workers.begin();
  const int kind = engine.kind_of(static_cast<int>(worker), false);
  result.predicted_us = predictions[kind];
  result.measured_us = median_and_range(times[kind]).value;
  return result;
}

void watch_operators(const Model& model, const Dataset& data, TrainOptions options, Audit& audit) {
  constexpr double duration = 300'000;
  constexpr Index most_steps = 50;
  options.plan = {Grain::layer, "1", options.plan.place};
  DryRun dry_run(model, data, options);
  const auto& tasks = dry_run.program().tasks;
  std::vector<std::vector<double>> predictions(tasks.size());
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    for (const Estimate* estimate : tasks[i]->estimates) predictions[i].push_back(estimate->value());
  }

  audit.batch = dry_run.plan().shards.at(0).samples;
  audit.steps = std::min(dry_run.steps_lasting(duration, dry_run.warm_up()), most_steps);
  Trace::Recording recording(model.runtime());
  dry_run.run(audit.steps);
  const Timeline timeline = recording.take();
  for (std::size_t i = 0; i < tasks.size(); ++i)
    audit.operators.push_back(describe(*tasks[i], predictions[i], timeline, *model.runtime().engine()));
}

/// A core and a GPU, or the first and the last emulated worker.
std::optional<std::pair<int, int>> two_devices(const Runtime& runtime) {
  const std::vector<Worker>& workers = runtime.workers();
  if (runtime.emulated() && workers.size() > 1) return std::pair(0, static_cast<int>(workers.size()) - 1);
  if (runtime.devices() != Devices::all || !runtime.has(Device::cpu) || !runtime.has(Device::cuda)) return std::nullopt;
  return std::pair(runtime.engine()->first_worker(Device::cpu), runtime.engine()->first_worker(Device::cuda));
}

/// Two devices may agree on a wrong gradient. Only a layer with codelets of its own has a backward pass to get wrong.
std::vector<WrongGradient> wrong_gradients(const Runtime& runtime, const Architecture& architecture) {
  if (!Outline(architecture).has_own_codelets) return {};
  try {
    return check_gradients(runtime, architecture);
  } catch (const InputError&) {  // its codelets may exist only for float
    return check_gradients(runtime, architecture, {.precision = Precision::f32});
  }
}

double usual_tolerance(Precision precision) {
  return precision == Precision::f64 ? 1e-9 : precision == Precision::f32 ? 1e-3 : 3e-2;
}

}  // namespace

std::optional<Difference> Audit::largest(Difference::Pass pass) const {
  std::optional<Difference> found;
  for (const Difference& difference : differences) {
    if (difference.pass == pass && (!found || difference.value > found->value)) found = difference;
  }
  return found;
}

std::vector<Difference> Audit::disagreements() const {
  std::vector<Difference> found = differences;
  std::erase_if(found, [&](const Difference& difference) { return difference.value <= tolerance; });
  return found;
}

std::map<std::string, std::string> Audit::placement() const {
  std::map<std::string, std::map<std::string, Index>> runs;
  for (const Operator& call : operators) {
    for (const auto& [worker, count] : call.runs) runs[call.label][worker] += count;
  }
  std::map<std::string, std::string> workers;
  for (const auto& [label, counts] : runs) workers[label] = most_frequent(counts);
  return workers;
}

Audit audit(const Runtime& runtime, const Architecture& architecture, const AuditOptions& options,
            const Dataset& data) {
  Audit result{.emulated = runtime.emulated(),
               .tolerance = options.tolerance.value_or(usual_tolerance(options.precision))};
  if (!(result.tolerance >= 0)) throw InputError("the tolerance must be a number of 0 or more");
  // A few batches show as much as all, and are held on every device.
  const Index few = std::clamp<Index>(4 * options.train.batch, 1, std::max<Index>(data.size(), 1));
  const Dataset samples =
      data.size() > 0 ? data.slice(0, few).resident() : random_batches(architecture, options.train.batch);
  const auto new_model = [&] { return Model(runtime, architecture, {options.precision, options.train.seed}); };
  watch_operators(new_model(), samples, options.train, result);
  const auto devices = two_devices(runtime);
  // The comparison names a faulty CUDA body itself, where finite differences would name the layers before it.
  for (const WrongGradient& wrong : wrong_gradients(devices ? Runtime(Devices::cpu) : runtime, architecture))
    result.differences.push_back({wrong.name, Audit::finite_differences, Difference::Pass::gradient, wrong.error});

  if (!devices) return result;
  const auto [reference, other] = *devices;
  result.compared = {runtime.workers()[reference].name, runtime.workers()[other].name};
  for (const Grain grain : {Grain::layer, Grain::step}) {
    const TrainingStep step(new_model(), samples, options.train);
    std::ranges::move(compare_workers(step.workload(), result.batch, grain, reference, other),
                      std::back_inserter(result.differences));
  }
  return result;
}

}  // namespace yoke
