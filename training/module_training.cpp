#include "yoke/training/module_training.hpp"

#include <cstring>

#include <fmt/core.h>

#include "yoke/graph/operations/batch.hpp"
#include "yoke/runtime/launcher.hpp"
#include "yoke/schedulers/planner/plan_settings.hpp"

namespace yoke::detail {
namespace {

using Rule = op::Updating::Rule;

/// StarPU spends microseconds on each handle of a task, so small layers share one.
constexpr Index least_per_handle = 1 << 18;

std::map<std::string, Rule> rules_of(const std::map<std::string, ModuleTraining::Trained>& trained) {
  std::map<std::string, Rule> rules;
  for (const auto& [name, parameter] : trained) rules[name] = parameter.rule;
  return rules;
}

Value shared_leaf(Graph& graph, const Tensor& tensor) {
  return graph.leaf({tensor.shape(), tensor.dtype(), Batching::shared}, tensor);
}

/// The table of rates travels after the inputs that the samples share.
std::vector<Array> with_rates(std::vector<Array> shared, Array rates) {
  shared.push_back(std::move(rates));
  return shared;
}

}  // namespace

ModuleTraining::ModuleTraining(const Listing& listing, Precision precision, std::map<std::string, Trained> trained,
                               std::optional<double> clip_norm)
    : model_(Model::holding(runtime_, listing.parameters(stored_type(precision)), precision, least_per_handle)),
      trained_(std::move(trained)),
      clip_norm_(clip_norm),
      updater_(model_, rules_of(trained_), clip_norm),
      execution_(runtime_.engine(), runtime_.devices()) {
  if (rank_count() > 1) throw InputError("a module trains in one process, and not under a launcher");
  for (const auto& [members, update] : updater_.buckets()) of_buckets_.push_back(&trained_.at(members[0]->name));
  for (const ModelParameter& parameter : model_.parameters())
    tensors_[parameter.name] = {parameter.type, parameter.tensor};
  updater_.for_each_state(
      [&](const std::string& name, const ValueType& type, const Tensor& tensor) { tensors_[name] = {type, tensor}; });
}

ModuleTraining::Step ModuleTraining::plan(std::shared_ptr<const Listing> listing, const Inputs& example, Index batch,
                                          std::uint64_t seed) {
  if (first_batch_ == 0) first_batch_ = batch;
  Step step{std::move(listing), seed};
  compile(step, example);
  return step;
}

void ModuleTraining::compile(Step& step, const Inputs& example) {
  const int shared = static_cast<int>(example.shared.size());
  const auto add_forward = [&](Graph& graph, const StagedBatch& staged) {
    std::vector<Value> inputs = staged.add_to(graph).inputs;
    for (int i = 0; i < shared; ++i) inputs.push_back(shared_leaf(graph, staged.shared(i)));
    PlannedStep::Forward forward{inputs, Network(graph, {.graph = step.listing}, inputs)};
    bind_parameters(forward.network, model_);
    graph.origin = {.layer = "loss", .phase = Phase::forward};
    forward.objective = objective_of(forward.network.outputs[0]);
    return forward;
  };
  const auto add_rest = [&](const PlannedStep::Forward& forward, const Cutting& cutting, PlannedStep::Slot& slot) {
    Graph& graph = forward.network.graph;
    const auto [score, gradients] = updater_.add_gradients(forward.network, forward.objective, cutting);
    step.has_gradient.clear();
    std::vector<Value> rates;
    for (const Value& gradient : gradients) {
      step.has_gradient.push_back(static_cast<bool>(gradient));
      constexpr Index row = RatesAndSettings::doubles;
      rates.push_back(shared_leaf(graph, slot.batch.shared(shared).part(std::ssize(rates) * row, {row})));
    }
    updater_.add_updates(gradients, rates);
    graph.origin = {.layer = "tally", .whole_batch = true};
    store(score, slot.score);
  };
  const Array rates(DType::f64, {std::ssize(of_buckets_), RatesAndSettings::doubles});
  step.planned =
      std::make_unique<PlannedStep>(runtime_, execution_, Batch{example.per_sample}, with_rates(example.shared, rates),
                                    PlannedStep::Recipe{{model_.precision(), true, step.seed}, add_forward, add_rest},
                                    options_for(example.per_sample.at(0).shape()[0]), step.watch);
}

PlanOptions ModuleTraining::options_for(Index samples) const {
  const auto forced = parse_shards(PlanSettings(PlanOptions()).shards, first_batch_);
  return forced ? PlanOptions{.shards = Plan{.shards = scaled_shards(*forced, samples)}.shards_setting()}
                : PlanOptions();
}

Array ModuleTraining::rates_for(const std::vector<Group>& groups) const {
  Array table(DType::f64, {std::ssize(of_buckets_), RatesAndSettings::doubles});
  std::byte* place = table.bytes().data();
  for (const Trained* parameter : of_buckets_) {
    const auto& [settings, lr_decay] = groups.at(parameter->group);
    RatesAndSettings row{.settings = settings};
    RateSchedule{Schedule::constant, 1, settings.beta1, settings.beta2}.write_rates(parameter->updates, row.rates);
    row.rates[rate_factor] = 1 / (1 + static_cast<double>(parameter->updates) * lr_decay);
    if (parameter->updates == 0) row.settings.dampening = 0;  // momentum starts as the whole first gradient
    row.settings.clip_norm = clip_norm_.value_or(0);
    std::memcpy(place, &row, sizeof row);
    place += sizeof row;
  }
  return table;
}

std::shared_ptr<PendingScore> ModuleTraining::submit(Step& step, const Inputs& inputs,
                                                     const std::vector<Group>& groups) {
  if (step.watch.review()) compile(step, inputs);
  step.planned->submit({inputs.per_sample}, {.step = steps_}, with_rates(inputs.shared, rates_for(groups)));
  ++steps_;
  for (std::size_t i = 0; i < of_buckets_.size(); ++i) of_buckets_[i]->updates += step.has_gradient[i] ? 1 : 0;
  return step.planned->score();
}

const std::pair<ValueType, Tensor>& ModuleTraining::tensor_like(const std::string& name, const Array& array) const {
  const auto found = tensors_.find(name);
  if (found != tensors_.end() && found->second.first.shape == array.shape()) return found->second;
  throw InputError(fmt::format("the training has no {} of shape {}", name, to_string(array.shape())));
}

void ModuleTraining::write(const std::string& name, const Array& values) const {
  const auto& [type, tensor] = tensor_like(name, values);
  detail::write(tensor, type, source_of(values));
}

void ModuleTraining::read(const std::string& name, const Array& into) const {
  const auto& [type, tensor] = tensor_like(name, into);
  auto place = into.bytes().begin();
  for_each_piece(source_of(tensor, type), [&](Index, const Array& piece) {
    place = std::ranges::copy(piece.converted(into.dtype()).bytes(), place).out;
  });
}

}  // namespace yoke::detail
