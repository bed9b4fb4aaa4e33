#include "yoke/training/updater.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>
#include <fnmatch.h>

#include "yoke/codelets/support/arithmetic.hpp"
#include "yoke/graph/operations/batch.hpp"
#include "yoke/graph/operations/elementwise.hpp"
#include "yoke/graph/passes/differentiate.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/text.hpp"
#include "yoke/training/run_options.hpp"

namespace yoke::detail {
namespace {

using Rule = op::Updating::Rule;

void check(const TrainOptions& options) {
  const auto require = [](bool holds, std::string_view name, double value, std::string_view range) {
    if (!holds || !std::isfinite(value)) throw InputError(fmt::format("{} must be {}, not {}", name, range, value));
  };
  const auto check_rates = [&](std::optional<double> lr, std::optional<double> decay) {
    if (lr) require(*lr >= 0, "the learning rate", *lr, "0 or more");
    if (decay) require(*decay >= 0, "weight decay", *decay, "0 or more");
  };
  require(options.epochs >= 1, "the number of epochs", options.epochs, "at least 1");
  check_rates(options.lr, options.weight_decay);
  for (const ParameterGroup& group : options.groups) check_rates(group.lr, group.weight_decay);
  require(options.momentum >= 0 && options.momentum < 1, "momentum", options.momentum, "from 0 to below 1");
  for (const double beta : options.betas.value_or(std::array{0.0, 0.0}))
    require(beta >= 0 && beta < 1, "each of the betas", beta, "from 0 to below 1");
  if (options.eps) require(*options.eps > 0, "eps", *options.eps, "above 0");
  if (options.clip_norm) require(*options.clip_norm > 0, "the clipping norm", *options.clip_norm, "above 0");
  require(options.warmup >= 0, "the warm-up", static_cast<double>(options.warmup), "0 or more steps");
  if (options.warmup > 0 && options.schedule == Schedule::one_cycle)
    throw InputError("the schedule one-cycle has a warm-up of its own");
  const bool is_sgd = options.optimizer == Optimizer::sgd;
  if (!is_sgd && options.momentum != 0) throw InputError("momentum applies only to the optimizer sgd");
  if (is_sgd && options.eps) throw InputError("eps does not apply to the optimizer sgd");
  if (options.betas && !is_adam(options.optimizer))
    throw InputError("betas apply only to the optimizers adam and adamw");
}

Rule rule_of(const TrainOptions& options) {
  if (is_adam(options.optimizer)) return Rule::adam;
  if (options.optimizer == Optimizer::adagrad) return Rule::adagrad;
  return options.momentum != 0 ? Rule::momentum : Rule::sgd;
}

std::vector<std::string> state_names(Rule rule) {
  if (rule == Rule::adam) return {"exp_avg", "exp_avg_sq"};
  if (rule == Rule::adagrad) return {"sum"};
  return rule == Rule::momentum ? std::vector<std::string>{"momentum_buffer"} : std::vector<std::string>{};
}

UpdateSettings settings_of(const TrainOptions& options, const ParameterGroup& group) {
  const auto [beta1, beta2] = betas_of(options);
  return {.lr = group.lr.value_or(options.lr),
          .momentum = options.momentum,
          .beta1 = beta1,
          .beta2 = beta2,
          .eps = eps_of(options),
          .weight_decay = group.weight_decay.value_or(weight_decay_of(options)),
          .clip_norm = options.clip_norm.value_or(0),
          .decouples_decay = options.optimizer == Optimizer::adamw};
}

bool belongs_to(const ParameterGroup& group, const ModelParameter& parameter) {
  return parameter.is_trained && fnmatch(group.parameters.c_str(), parameter.name.c_str(), 0) == 0;
}

/// A mistyped pattern would silently train what was meant to be frozen.
void require_members(const ParameterGroup& group, const Model& model) {
  std::vector<std::string> names;
  for (const ModelParameter& parameter : model.parameters()) {
    if (belongs_to(group, parameter)) return;
    if (parameter.is_trained && names.size() < 6) names.push_back(parameter.name);
  }
  throw InputError(
      fmt::format("no parameter's name matches '{}'; the first are {}", group.parameters, join(names, ", ")));
}

}  // namespace

Tensor Updater::Bucket::part_of(const Tensor& flat, const ModelParameter& member) const {
  const std::size_t offset = member.tensor.offset() - update.parameters.offset();
  return flat.part(static_cast<Index>(offset / size_of(flat.dtype())), member.tensor.shape());
}

Updater::Updater(Model model, TrainOptions options) : model_(std::move(model)), options_(std::move(options)) {
  check(options_);
  for (const ParameterGroup& group : options_.groups) require_members(group, model_);

  for (const ModelParameter& parameter : model_.parameters()) {
    const auto found =
        std::ranges::find_if(options_.groups, [&](const auto& group) { return belongs_to(group, parameter); });
    const ParameterGroup group = found == options_.groups.end() ? ParameterGroup{} : *found;
    if (group.frozen) frozen_.insert(parameter.name);
    if (group.frozen || !parameter.is_trained) continue;

    const Tensor& tensor = parameter.tensor;
    const UpdateSettings settings = settings_of(options_, group);
    const auto extends = [&](const op::Updating& last) {
      return last.settings == settings && last.parameters.storage() == tensor.storage() &&
             last.parameters.offset() + last.parameters.bytes() == tensor.offset();
    };
    if (buckets_.empty() || !extends(buckets_.back().update) ||
        buckets_.back().members[0]->is_read != parameter.is_read)
      buckets_.emplace_back();
    auto& [members, update] = buckets_.back();
    members.push_back(&parameter);
    update.rule = rule_of(options_);
    update.settings = settings;
    update.parameters = {
        tensor.storage(), tensor.dtype(), {update.parameters.size() + tensor.size()}, members[0]->tensor.offset()};
  }
  allocate_state();
}

Updater::Updater(Model model, const std::map<std::string, Rule>& rules, std::optional<double> clip_norm)
    : model_(std::move(model)), options_{.clip_norm = clip_norm} {
  check(options_);
  for (const ModelParameter& parameter : model_.parameters()) {
    if (!rules.contains(parameter.name)) {
      frozen_.insert(parameter.name);
      continue;
    }
    auto& [members, update] = buckets_.emplace_back(Bucket{{&parameter}});
    update.rule = rules.at(parameter.name);
    update.parameters = parameter.tensor.reshaped({parameter.tensor.size()});
  }
  allocate_state();
}

void Updater::allocate_state() {
  if (buckets_.empty()) {
    throw InputError(frozen_.empty() ? "the model has no parameters to train; add a layer such as dense"
                                     : "every parameter is frozen, so there is nothing to train");
  }
  // The state of the parameters on one handle shares a handle too.
  const auto handle_of = [](const op::Updating& update) { return update.parameters.storage().get(); };
  const auto shape_of = [](const op::Updating& update) {
    return Shape{std::ssize(state_names(update.rule)), update.parameters.size()};
  };
  const auto room_for = [&](const op::Updating& update) { return round_up(shape_of(update).size(), 4); };
  std::map<const Storage*, Index> left;
  std::map<const Storage*, Tensor> states;
  for (const auto& [members, update] : buckets_) left[handle_of(update)] += room_for(update);
  for (auto& [members, update] : buckets_) {
    if (room_for(update) == 0) continue;
    Tensor& state = states[handle_of(update)];
    if (!state) state = Tensor(model_.runtime(), update.parameters.dtype(), {left[handle_of(update)]});
    update.state = state.part(left[handle_of(update)] -= room_for(update), shape_of(update));
  }
}

RateSchedule Updater::schedule(Index steps_per_epoch) const {
  const auto [beta1, beta2] = betas_of(options_);
  return {options_.schedule, options_.epochs * steps_per_epoch, beta1, beta2, options_.warmup};
}

Network Updater::apply_model(Graph& graph, const std::vector<Value>& inputs) const {
  return detail::apply_model(graph, model_, inputs, [this](const std::string& name) { return frozen_.contains(name); });
}

Updater::Gradients Updater::add_gradients(const Network& network, const Objective& objective,
                                          const Cutting& cutting) const {
  Graph& graph = network.graph;
  const auto [score, variable, gradient] = objective;
  optimize_forward(graph, cutting, {score, variable, gradient});

  std::vector<Value> variables;
  for (const Bucket& bucket : buckets_) {
    for (const ModelParameter* member : bucket.members) variables.push_back(network.find(member->name));
  }
  const std::vector<Value> partial = differentiate(graph, {{variable, gradient}}, variables);
  if (std::ranges::none_of(partial, &Value::operator bool))
    throw InputError("the loss depends on no parameter that is trained");

  Gradients gradients{.of_buckets = std::vector<Value>(buckets_.size())};
  auto end = partial.end();
  for (std::size_t i = buckets_.size(); i-- > 0;) {  // in the order in which the backward pass finishes them
    const auto& members = buckets_[i].members;
    std::vector parts(end - std::ssize(members), end);
    end -= std::ssize(members);
    if (std::ranges::none_of(parts, &Value::operator bool)) continue;
    graph.origin = {.layer = members[0]->layer, .phase = Phase::backward};
    for (std::size_t k = 0; k < parts.size(); ++k) {
      if (!parts[k]) parts[k] = full(graph, gradient_type(members[k]->type), 0);
    }
    gradients.of_buckets[i] = sum_over_batch(pack(parts));
  }
  graph.origin = {"loss"};
  gradients.score = sum_over_batch(score);
  graph.origin = {.layer = "tally", .whole_batch = true};
  return gradients;
}

void Updater::add_updates(const std::vector<Value>& gradients, const std::vector<Value>& rates) const {
  Graph& graph = rates[0].graph();
  Value squared_norm;
  for (std::size_t i = buckets_.size(); options_.clip_norm && i-- > 0;) {  // as the backward pass finishes them
    graph.origin = {.layer = buckets_[i].members[0]->layer + ".norm", .whole_batch = true};
    if (gradients[i]) squared_norm = add_squared_norm(gradients[i], squared_norm);
  }
  for (std::size_t i = 0; i < buckets_.size(); ++i) {
    graph.origin = {.layer = buckets_[i].members[0]->layer, .phase = Phase::update, .whole_batch = true};
    if (gradients[i]) graph.add(buckets_[i].update, {gradients[i], rates[i], squared_norm});
  }
}

void Updater::for_each_state(
    const std::function<void(const std::string&, const ValueType&, const Tensor&)>& visit) const {
  for (const Bucket& bucket : buckets_) {
    const std::vector<std::string> names = state_names(bucket.update.rule);
    const Tensor& parameters = bucket.update.parameters;
    for (Index row = 0; row < std::ssize(names); ++row) {
      const Tensor flat = bucket.update.state.part(row * parameters.size(), parameters.shape());
      for (const ModelParameter* member : bucket.members)
        visit(member->name + "." + names[row], member->type, bucket.part_of(flat, *member));
    }
  }
}

TensorSources Updater::sources() const {
  TensorSources tensors;
  for_each_state([&](const std::string& name, const ValueType& type, const Tensor& part) {
    tensors[name] = source_of(part, type);
  });
  return tensors;
}

void Updater::load(const TensorSources& tensors) {
  for_each_state([&](const std::string& name, const ValueType& type, const Tensor&) {
    if (tensors.contains(name) && tensors.at(name).shape == type.shape) return;
    throw InputError(fmt::format("the optimizer's state lacks {} with shape {}", name, to_string(type.shape)));
  });
  for_each_state(
      [&](const std::string& name, const ValueType& type, const Tensor& part) { write(part, type, tensors.at(name)); });
}

}  // namespace yoke::detail
