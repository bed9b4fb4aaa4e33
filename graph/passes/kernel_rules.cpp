// A short kernel costs a GPU about a microsecond whatever it does, and a value that is stored costs a core its cache.
// So a few stretches of a small network's step have a kernel of their own on one of the devices.

#include <algorithm>

#include "yoke/codelets/fused_kernels.hpp"
#include "yoke/graph/operations/batch.hpp"
#include "yoke/graph/operations/loss.hpp"
#include "yoke/graph/operations/matmul.hpp"
#include "yoke/graph/operations/update.hpp"
#include "yoke/graph/operations/views.hpp"
#include "yoke/graph/passes/differentiate.hpp"
#include "yoke/graph/passes/fusion.hpp"

namespace yoke::detail {
namespace {

using Nodes = std::vector<const Node*>;

/// Whether a node only renames its inputs, as a sum does when there is one shard.
bool only_renames(const Node& node) {
  return node.as<op::View>() || node.as<op::Pack>() || node.as<op::SumOverBatch>();
}

/// The next node that does some work, or null.
const Node* next_working(const Matcher& matcher, const Node* node) {
  do node = matcher.next(*node);
  while (node && only_renames(*node));
  return node;
}

template <class Op>
const Op* as(const Node* node) {
  return node ? node->as<Op>() : nullptr;
}

/// The fusion of all the nodes from `first` to `last`.
Fusion in_one_kernel(const Matcher& matcher, const FusedKernel& kernel, const Node& first, const Node& last) {
  Fusion fusion{.whole = {.origin = first.origin}};
  std::vector<Node> parts;
  for (const Node* node = &first; node && node <= &last; node = matcher.next(*node)) {
    fusion.parts.push_back(node);
    parts.push_back(*node);
    std::ranges::copy(node->inputs, std::back_inserter(fusion.whole.inputs));
    std::ranges::copy(node->outputs, std::back_inserter(fusion.whole.outputs));
  }
  fusion.whole.operation = std::make_shared<op::InOneKernel>(kernel, std::move(parts));
  return fusion;
}

/// The step's nodes, with those inside kernels in place of the kernels.
class FlatStep {
 public:
  explicit FlatStep(const Graph& graph) : graph_(graph) { add(graph.nodes); }

  const Nodes& working() const { return working_; }

  /// The value that `value` is another name for.
  Value source(Value value) const {
    for (const Node* node = writer(value); node && only_renames(*node); node = writer(value)) value = node->inputs[0];
    return value;
  }

  const Node* writer(const Value& value) const {
    const auto found = std::ranges::find_if(all_, [&](const Node* node) {
      return std::ranges::any_of(node->outputs, [&](const Value& output) { return output.is(value); });
    });
    return found == all_.end() ? nullptr : *found;
  }

  /// Whether `update` moves the weight and the bias of a linear operation, and nothing else, by what `backward` gave.
  bool updates(const Node& update, const Node& backward) const {
    const Node* linear = writer(backward.inputs[1]);
    if (!as<op::Linear>(linear) || !update.as<op::Updating>() || update.inputs[2]) return false;
    const Node* packed = writer(update.inputs[0]);
    if (as<op::SumOverBatch>(packed)) packed = writer(packed->inputs[0]);
    const std::size_t count = linear->inputs[2] ? 2 : 1;
    return as<op::Pack>(packed) && packed->inputs.size() == count &&
           std::equal(packed->inputs.begin(), packed->inputs.end(), backward.outputs.begin() + 1,
                      [](const Value& a, const Value& b) { return a.is(b); }) &&
           graph_.tensor_of(linear->inputs[1]) && (count == 1 || graph_.tensor_of(linear->inputs[2]));
  }

 private:
  void add(std::span<const Node> nodes) {
    for (const Node& node : nodes) {
      if (const auto* fused = node.as<op::InOneKernel>()) {
        add(fused->parts);
      } else if (node.operation) {
        all_.push_back(&node);
        if (!only_renames(node)) working_.push_back(&node);
      }
    }
  }

  const Graph& graph_;
  Nodes all_, working_;
};

/// A loss's score and its gradient come from one pass over the outputs.
std::optional<Fusion> loss_with_gradient(const Matcher& matcher, const Node& first) {
  const Node* second = first.as<op::Scoring>() ? matcher.next(first) : nullptr;
  if (!second || second->operation != first.operation) return std::nullopt;
  return Fusion{{&first, second},
                {first.operation, first.inputs, {first.outputs[0], second->outputs[1]}, {first.origin.layer}}};
}

std::optional<Fusion> gathers(const Matcher& matcher, const Node& first) {
  const auto* samples = first.as<op::GatherSamples>();
  if (!samples || samples->jitter) return std::nullopt;
  const Node* last = &first;
  while (const auto* rows = as<op::GatherTargets>(matcher.next(*last))) {
    if (rows->order != samples->order) break;
    last = matcher.next(*last);
  }
  return last == &first ? std::nullopt : std::optional(in_one_kernel(matcher, gather_together, first, *last));
}

/// The first dense layer's backward pass and its update, for a few samples.
std::optional<Fusion> first_layer_update(const Matcher& matcher, const Node& first) {
  const Index samples = matcher.cutting().samples;
  if (samples == 0 || samples > dense_update_samples || !first.as<op::Backward>() || first.outputs[0])
    return std::nullopt;
  const Node* update = next_working(matcher, &first);
  if (as<op::EndOfStep>(update)) update = next_working(matcher, update);
  if (!as<op::Updating>(update) || !FlatStep(matcher.graph()).updates(*update, first)) return std::nullopt;
  const auto is_spent = [&](const Value& value) { return matcher.stays_within(value, first, *update); };
  if (!std::ranges::all_of(first.outputs, is_spent) || !is_spent(update->inputs[0])) return std::nullopt;
  return in_one_kernel(matcher, dense_update, first, *update);
}

/// The last dense layer's two passes, and the loss between them.
std::optional<Fusion> head(const Matcher& matcher, const Node& first) {
  const Node *loss = first.as<op::Linear>() ? matcher.next(first) : nullptr,
             *backward = loss ? matcher.next(*loss) : nullptr;
  if (!as<op::Scoring>(loss) || !as<op::Backward>(backward) || first.outputs[0].rank() != 1) return std::nullopt;
  const Value &y = first.outputs[0], &dy = loss->outputs[1];
  const bool is_chain = loss->inputs[0].is(y) && backward->inputs[0].is(dy) && backward->inputs[1].is(y);
  if (!is_chain || !loss->outputs[0] || !backward->outputs[1] || !matcher.stays_within(y, first, *backward) ||
      !matcher.stays_within(dy, first, *backward)) {
    return std::nullopt;
  }
  return in_one_kernel(matcher, dense_head, first, *backward);
}

/// Neighbouring updates with the same settings.
std::optional<Fusion> updates(const Matcher& matcher, const Node& first) {
  const auto* update = first.as<op::Updating>();
  const auto is_alike = [&](const Node* node) {
    const auto* other = as<op::Updating>(node);
    return other && other->rule == update->rule && other->settings == update->settings;
  };
  if (!update || is_alike(matcher.previous(first)) || !is_alike(matcher.next(first))) return std::nullopt;
  const Node* last = &first;
  while (is_alike(matcher.next(*last))) last = matcher.next(*last);
  return in_one_kernel(matcher, update_together, first, *last);
}

/// The whole step of a chain of a few dense layers.
std::optional<Fusion> whole_network(const Matcher& matcher, const Node& first) {
  if (matcher.previous(first) || matcher.cutting().samples == 0) return std::nullopt;
  const FlatStep step(matcher.graph());
  // Two gathers, the forward passes, the loss, the backward passes, the end of the step, and the updates.
  const Nodes& nodes = step.working();
  const Index depth = (std::ssize(nodes) - 4) / 3;
  if (depth < 1 || depth > dense_network_layers || std::ssize(nodes) != 3 * depth + 4) return std::nullopt;
  const auto* samples = nodes[0]->as<op::GatherSamples>();
  const Node& loss = *nodes[2 + depth];
  if (!samples || samples->jitter || !nodes[1]->as<op::GatherTargets>() || !loss.as<op::Scoring>() ||
      !nodes[3 + 2 * depth]->as<op::EndOfStep>()) {
    return std::nullopt;
  }
  Value flowing = nodes[0]->outputs[0];
  for (Index layer = 0; layer < depth; ++layer) {
    const Node &forward = *nodes[2 + layer], &backward = *nodes[2 + 2 * depth - layer],
               &update = *nodes[4 + 2 * depth + layer];
    if (!forward.as<op::Linear>() || forward.inputs[0].rank() != 1 || !step.source(forward.inputs[0]).is(flowing) ||
        !backward.as<op::Backward>() || !backward.inputs[1].is(forward.outputs[0]) || !step.updates(update, backward) ||
        update.as<op::Updating>()->settings != nodes[4 + 2 * depth]->as<op::Updating>()->settings) {
      return std::nullopt;
    }
    flowing = forward.outputs[0];
  }
  if (!loss.inputs[0].is(flowing)) return std::nullopt;
  return in_one_kernel(matcher, dense_network, first, matcher.graph().nodes.back());
}

}  // namespace

std::vector<FusionRule> kernel_rules() {
  return {loss_with_gradient, gathers, first_layer_update, head, updates, whole_network};
}

}  // namespace yoke::detail
