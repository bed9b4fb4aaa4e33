#include "yoke/training/stepper.hpp"

#include <algorithm>
#include <list>
#include <utility>

#include <fmt/core.h>

#include "yoke/graph/lowering.hpp"
#include "yoke/graph/operations/batch.hpp"
#include "yoke/graph/operations/elementwise.hpp"
#include "yoke/graph/operations/views.hpp"
#include "yoke/runtime/launcher.hpp"
#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/runtime/starpu/storage.hpp"
#include "yoke/schedulers/planner/planner.hpp"
#include "yoke/training/planned_step.hpp"
#include "yoke/training/training_loss.hpp"
#include "yoke/training/updater.hpp"

namespace yoke {

using namespace detail;

namespace {

/// The types and shapes of a batch's arrays.
using Signature = std::vector<std::pair<DType, Shape>>;

Signature signature_of(const Batch& batch) {
  Signature signature{{batch.targets.dtype(), batch.targets.shape()}, {batch.lengths.dtype(), batch.lengths.shape()}};
  for (const Array& input : batch.inputs) signature.emplace_back(input.dtype(), input.shape());
  return signature;
}

}  // namespace

double StepResult::loss() const { return score_->loss(); }

double StepResult::accuracy() const { return has_accuracy_ ? score_->accuracy() : NAN; }

class Stepper::State {
 public:
  enum class Purpose { update, accumulate, evaluate };
  using Slot = PlannedStep::Slot;

  struct Planned {
    Purpose purpose;
    Signature signature;
    Shape output;
    std::vector<bool> has_gradient;  // by bucket
    std::optional<PlannedStep> step;
    PlanWatch watch;
  };

  State(const Model& trained, const TrainOptions& chosen)
      : model(trained),
        options(chosen),
        updater(model, options),
        execution(model.runtime().engine(), model.runtime().devices()) {
    if (options.schedule != Schedule::constant || options.warmup > 0)
      throw InputError("a Stepper does not know how long the training is; call set_lr_factor in place of a schedule");
    if (options.class_weights.balanced)
      throw InputError("a Stepper does not know the sizes of the classes; give their weights");
    if (!options.augment.is_empty())
      throw InputError("a Stepper takes its batches as they are; augment them in the loop");
    if (rank_count() > 1) throw InputError("a Stepper trains in one process; use a Trainer under a launcher");
    for (const auto& [members, update] : updater.buckets())  // which take memory only once they are used
      accumulated.emplace_back(model.runtime(), update.parameters.dtype(), update.parameters.shape());
  }

  StepResult train(const Batch& batch, Purpose purpose) {
    if (!batch.targets && !model.architecture().loss_function) throw InputError("the batch has no labels or targets");
    Planned& planned = planned_for(batch, purpose);
    const Batch checked = checked_batch(model, planned.output, batch);
    if (purpose == Purpose::update) {
      planned.step->submit(checked, header_for(0));
      ++updates;
    } else {
      const double earlier = accumulated_batches == 0 ? 0 : accumulated_weight_,
                   all = earlier + loss_weight(model.architecture(), options, planned.output, checked);
      planned.step->submit(checked, header_for(earlier / all));
      if (accumulated_batches == 0) has_gradient = planned.has_gradient;
      std::transform(has_gradient.begin(), has_gradient.end(), planned.has_gradient.begin(), has_gradient.begin(),
                     std::logical_or{});
      accumulated_weight_ = all, ++accumulated_batches;
    }
    return {planned.step->score(), model.architecture().has_accuracy()};
  }

  const Slot& evaluate(const Batch& batch) {
    Planned& planned = planned_for(batch, Purpose::evaluate);
    return planned.step->submit(checked_batch(model, planned.output, batch), header_for(0));
  }

  void update() {
    if (accumulated_batches == 0) throw InputError("there is no gradient to apply; call accumulate first");
    const Engine::Awake awake(execution.engine());
    if (updated_buckets_ != has_gradient) compile_update();
    const StagedBatch::Header header = header_for(0);
    rates_.storage()->write(0, std::as_bytes(std::span(header.rates)));
    execution.submit(update_program_);
    ++updates, accumulated_batches = 0;
  }

  const Model model;
  const TrainOptions options;
  Updater updater;
  std::vector<Tensor> accumulated;  // by bucket
  std::vector<bool> has_gradient;   // in some accumulated batch
  Index updates = 0, accumulated_batches = 0;
  double lr_factor = 1;
  Execution execution;

 private:
  StagedBatch::Header header_for(double earlier_share) const {
    // Each batch of an update has random numbers of its own.
    StagedBatch::Header header{.step = updates + (accumulated_batches << 40), .earlier_share = earlier_share};
    updater.schedule(1).write_rates(updates, header.rates);
    header.rates[rate_factor] = lr_factor;
    return header;
  }

  Planned& planned_for(const Batch& batch, Purpose purpose) {
    constexpr std::size_t most_plans = 64;
    const Signature signature = signature_of(batch);
    const auto known = std::ranges::find_if(
        plans_, [&](const Planned& planned) { return planned.purpose == purpose && planned.signature == signature; });
    if (known == plans_.end()) {
      plans_.push_front(plan(batch, purpose));
    } else {
      plans_.splice(plans_.begin(), plans_, known);
      if (known->watch.review()) {
        plans_.push_front(plan(batch, purpose, known->watch));
        plans_.erase(known);
      }
    }
    if (plans_.size() > most_plans) plans_.pop_back();
    return plans_.front();
  }

  Planned plan(const Batch& given, Purpose purpose, const PlanWatch& watch = {}) {
    const bool trains = purpose != Purpose::evaluate;
    const std::vector<Shape> samples = sample_shapes(model, given);
    Planned planned{purpose, signature_of(given),
                    checked_output(model, samples, given.inputs[0].shape()[0], trains, options.plan)};
    planned.watch = watch;
    const PlannedStep::Recipe recipe{{model.precision(), trains, options.seed},
                                     std::bind_front(&State::add_forward, this),
                                     [&](const PlannedStep::Forward& forward, const Cutting& cutting, Slot& slot) {
                                       if (trains) return add_training(forward, cutting, planned, slot);
                                       keep_outputs(forward.network.outputs, slot);
                                       optimize_forward(forward.network.graph, cutting, {});
                                     }};
    planned.step.emplace(model.runtime(), execution, checked_batch(model, planned.output, given), std::vector<Array>(),
                         recipe, options.plan, planned.watch);
    if (trains) last_workers_ = planned.step->plan().shards[0].workers;
    return planned;
  }

  PlannedStep::Forward add_forward(Graph& graph, const StagedBatch& staged) const {
    const BatchValues batch = staged.add_to(graph);
    PlannedStep::Forward forward{batch.all(), updater.apply_model(graph, for_model(batch.inputs))};
    if (graph.options.training)
      forward.objective = training_objective(forward.network, model.architecture(), batch.targets, options);
    return forward;
  }

  void add_training(const PlannedStep::Forward& forward, const Cutting& cutting, Planned& planned, Slot& slot) {
    Graph& graph = forward.network.graph;
    const auto [score, gradients] = updater.add_gradients(forward.network, forward.objective, cutting);
    planned.has_gradient = std::vector<bool>(gradients.size());
    for (std::size_t i = 0; i < gradients.size(); ++i) planned.has_gradient[i] = static_cast<bool>(gradients[i]);
    if (planned.purpose == Purpose::update) {
      updater.add_updates(gradients, slot.batch.rates(graph));
    } else {
      add_to_accumulated(gradients, slot.batch.earlier_share(graph));
    }
    graph.origin = {.layer = "tally", .whole_batch = true};
    store(score, slot.score);
  }

  /// Each shard has tensors of its own, since one shared handle would make the shards wait for each other.
  void keep_outputs(std::vector<Value> outputs, Slot& slot) const {
    Graph& graph = outputs[0].graph();
    graph.origin = {"outputs"};
    for (Value& output : outputs) output = convert_sample(output, {});
    const auto keep = [this, &slot](Emitter& emitter) {
      std::vector<Tensor>& kept = slot.outputs[{emitter.samples().offset, emitter.samples().count}];
      for (int i = 0; i < std::ssize(emitter.node().inputs); ++i) {
        const Tensor y = emitter.input(i);
        if (i == std::ssize(kept)) kept.emplace_back(model.runtime(), y.dtype(), y.shape());
        emitter.copy(y, kept[i]);
      }
    };
    graph.add(op::Effect(keep), outputs);
  }

  void add_to_accumulated(const std::vector<Value>& gradients, const Value& share) {
    Graph& graph = share.graph();
    const Value earlier_share = convert(share, {});
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      graph.origin = {.layer = updater.buckets()[i].members[0]->layer + ".accumulate", .whole_batch = true};
      const Value earlier = graph.leaf({accumulated[i].shape(), graph.real(), Batching::shared}, accumulated[i]);
      const Value own = gradients[i] ? gradients[i] : full(graph, earlier.type(), 0);
      // A share of zero would not cancel a NaN.
      store(ops::where(earlier_share, own + earlier_share * (earlier - own), own), accumulated[i]);
    }
  }

  /// It runs where the first shard of the last plan does.
  void compile_update() {
    rates_ = Tensor(model.runtime(), DType::f64, {rate_count});
    const StepGraph step({model.precision(), true}, [&](Graph& graph, const Cutting&) {
      const auto leaf = [&](const Tensor& tensor) {
        return graph.leaf({tensor.shape(), tensor.dtype(), Batching::shared}, tensor);
      };
      std::vector<Value> gradients(accumulated.size());
      for (std::size_t i = 0; i < gradients.size(); ++i)
        gradients[i] = has_gradient[i] ? leaf(accumulated[i]) : Value();
      updater.add_updates(gradients, leaf(rates_));
    });
    const Workload workload{model.runtime(), [&](CallGraph& calls) { step.record(calls); }};
    const PlanOptions plan{
        Grain::step, Plan{.shards = {{1, last_workers_}}}.shards_setting(), {}, options.plan.updates};
    execution.wait();  // planning times the devices
    update_program_ = Planner(workload, 1, plan, 0).compile(execution, 1);
    updated_buckets_ = has_gradient;
  }

  std::list<Planned> plans_;  // the most recently used first
  double accumulated_weight_ = 0;
  std::string last_workers_;
  Tensor rates_;
  Program update_program_;
  std::vector<bool> updated_buckets_;  // by that program
};

Stepper::Stepper(const Model& model, const TrainOptions& options) : state_(std::make_unique<State>(model, options)) {}

Stepper::Stepper(Stepper&&) noexcept = default;
Stepper& Stepper::operator=(Stepper&&) noexcept = default;
Stepper::~Stepper() = default;

StepResult Stepper::operator()(const Batch& batch) {
  if (state_->accumulated_batches == 0) return state_->train(batch, State::Purpose::update);
  StepResult result = accumulate(batch);
  update();
  return result;
}

StepResult Stepper::accumulate(const Batch& batch) { return state_->train(batch, State::Purpose::accumulate); }

StateDict Stepper::gradients() const {
  if (state_->accumulated_batches == 0) throw InputError("there is no gradient to read; call accumulate first");
  TensorSources gradients;
  for (std::size_t i = 0; i < state_->accumulated.size(); ++i) {
    const Updater::Bucket& bucket = state_->updater.buckets()[i];
    if (!state_->has_gradient[i]) continue;
    for (const ModelParameter* member : bucket.members)
      gradients[member->name] = source_of(bucket.part_of(state_->accumulated[i], *member), member->type);
  }
  return read_whole(gradients);
}

void Stepper::update() { state_->update(); }

void Stepper::zero_gradients() { state_->accumulated_batches = 0; }

void Stepper::set_lr_factor(double factor) {
  if (!(factor >= 0 && std::isfinite(factor)))
    throw InputError(fmt::format("the factor must be 0 or more, not {}", factor));
  state_->lr_factor = factor;
}

std::vector<Array> Stepper::outputs(const Batch& batch) {
  const State::Slot& slot = state_->evaluate({batch.inputs, {}, batch.lengths});
  wait();
  std::vector<Array> outputs;
  for (const auto& [place, tensors] : slot.outputs) {
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      if (i == outputs.size())
        outputs.emplace_back(tensors[i].dtype(), tensors[i].shape().sample().batched(slot.batch.samples()));
      tensors[i].storage()->read(0, outputs[i].rows(place[0], place[1]).bytes());
    }
  }
  return outputs;
}

void Stepper::wait() { state_->execution.wait(); }

Index Stepper::steps() const { return state_->updates; }

Placement Stepper::placement() const { return state_->execution.placement(); }

TrainingState Stepper::state() const { return {.step = steps(), .optimizer = read_whole(state_->updater.sources())}; }

void Stepper::restore(const TrainingState& state) {
  if (state.step < 0) throw InputError(fmt::format("a training cannot be at step {}", state.step));
  state_->updater.load(sources_of(state.optimizer));
  state_->updates = state.step;
  zero_gradients();
}

}  // namespace yoke
