#include "yoke/training/updater.hpp"

#include <utility>

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"
#include "yoke/training/run_options.hpp"

namespace yoke::detail {
namespace {

void check(const TrainOptions& options) {
  const auto require = [](bool holds, std::string_view name, double value, std::string_view range) {
    if (!holds || !std::isfinite(value)) throw InputError(fmt::format("{} must be {}, not {}", name, range, value));
  };
  require(options.epochs >= 1, "the number of epochs", options.epochs, "at least 1");
  require(options.lr >= 0, "the learning rate", options.lr, "0 or more");
  require(options.momentum >= 0 && options.momentum < 1, "momentum", options.momentum, "from 0 to below 1");
  if (options.eps) require(*options.eps > 0, "eps", *options.eps, "above 0");
  if (options.weight_decay) require(*options.weight_decay >= 0, "weight decay", *options.weight_decay, "0 or more");
  if (options.clip_norm) require(*options.clip_norm > 0, "the clipping norm", *options.clip_norm, "above 0");
  const bool is_sgd = options.optimizer == Optimizer::sgd;
  if (!is_sgd && options.momentum != 0) throw InputError("momentum applies only to the optimizer sgd");
  if (is_sgd && options.eps) throw InputError("eps does not apply to the optimizer sgd");
}

bool is_adam(Optimizer optimizer) { return optimizer == Optimizer::adam || optimizer == Optimizer::adamw; }

/// Calls `visit` with the rule that the options ask for, and the names of its state.
template <class Visit>
void visit_rule(const TrainOptions& options, const Visit& visit) {
  using Names = std::vector<std::string>;
  if (is_adam(options.optimizer)) return visit(AdamRule{}, Names{"exp_avg", "exp_avg_sq"});
  if (options.optimizer == Optimizer::adagrad) return visit(AdagradRule{}, Names{"sum"});
  return options.momentum != 0 ? visit(MomentumRule{}, Names{"momentum_buffer"}) : visit(SgdRule{}, Names{});
}

}  // namespace

Updater::Updater(const Model& model, const TrainOptions& options)
    : options_(options),
      settings_{.momentum = options.momentum,
                .eps = eps_of(options),
                .weight_decay = weight_decay_of(options),
                .clip_norm = options.clip_norm.value_or(0),
                .decouples_decay = options.optimizer == Optimizer::adamw} {
  check(options);
  visit_rule(options, [&](auto, std::vector<std::string> names) { state_names_ = std::move(names); });
  for_each_node(model.nodes(), [&](const LayerNode& node) {
    if (!node.parameters) return;
    const Shape shape{std::ssize(state_names_), node.parameters.size()};
    layers_.push_back(
        {&node, state_names_.empty() ? Tensor() : Tensor(model.runtime(), node.parameters.dtype(), shape)});
  });
  if (layers_.empty()) throw InputError("the model has no parameters to train; add a layer such as dense");
}

RateSchedule Updater::schedule(Index steps_per_epoch) const {
  return {options_.schedule, options_.lr, options_.epochs * steps_per_epoch, is_adam(options_.optimizer)};
}

void Updater::record(CallGraph& graph, const Recorder& recorder, const Tensor& rates) const {
  Tensor squared_norm;
  for (const auto& [node, state] : layers_) {
    if (!options_.clip_norm) break;
    const Tensor before = std::exchange(squared_norm, graph.temporary(DType::f64, {1}));
    recorder.label(*node, "norm", Phase::other);
    graph.call<SquaredNorm>(node->parameters.dtype(), recorder.gradient_of(*node), before, squared_norm);
  }
  visit_rule(options_, [&]<class Rule>(Rule, const auto&) {
    for (const auto& [node, state] : layers_) {
      recorder.label(*node, "update", Phase::update);
      graph.call<Update, Rule>(node->parameters.dtype(), node->parameters, recorder.gradient_of(*node), state, rates,
                               squared_norm, Untimed<UpdateSettings>{settings_});
    }
  });
}

template <class Visit>
void Updater::for_each_state(const Visit& visit) const {
  for (const auto& [node, state] : layers_) {
    for (Index row = 0; row < std::ssize(state_names_); ++row) {
      const Tensor flat = state.part(row * node->parameters.size(), node->parameters.shape());
      for (const Slot& slot : node->slots) {
        if (slot.is_trained())
          visit(fmt::format("{}.{}.{}", node->path, slot.name, state_names_[row]), slot, slot.part_of(flat));
      }
    }
  }
}

StateDict Updater::state_dict() const {
  StateDict tensors;
  for_each_state(
      [&](const std::string& name, const Slot& slot, const Tensor& part) { tensors[name] = slot.read(part); });
  return tensors;
}

void Updater::load_state_dict(const StateDict& tensors) {
  for_each_state([&](const std::string& name, const Slot& slot, const Tensor&) {
    if (tensors.contains(name) && tensors.at(name).shape() == slot.shape) return;
    throw InputError(fmt::format("the optimizer's state lacks {} with shape {}", name, to_string(slot.shape)));
  });
  for_each_state(
      [&](const std::string& name, const Slot& slot, const Tensor& part) { slot.write(part, tensors.at(name)); });
}

}  // namespace yoke::detail
