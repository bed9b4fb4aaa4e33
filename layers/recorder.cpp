#include "yoke/layers/recorder.hpp"

#include <ranges>

#include <fmt/core.h>

#include "yoke/codelets/elementwise/convert.hpp"
#include "yoke/codelets/elementwise/transpose.hpp"
#include "yoke/layers/batch_norm.hpp"
#include "yoke/layers/compact.hpp"
#include "yoke/layers/conv2d.hpp"
#include "yoke/layers/fusion.hpp"
#include "yoke/layers/residual.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke::detail {
namespace {

Tensor transposed(CallGraph& graph, const Tensor& x, Index rows, Index columns, const Shape& shape) {
  if (rows == 1 || columns == 1) return x.reshaped(shape);
  const Tensor from = x.reshaped({shape[0], rows, columns}), to = graph.temporary(x.dtype(), {shape[0], columns, rows});
  graph.call<Transpose>(x.dtype(), from, to);
  return to.reshaped(shape);
}

/// Records one layer, turning images round for it if it wants PyTorch's order.
Recorded record_alone(CallGraph& graph, const Layer& layer, Pass& pass, const Tensor& x) {
  if (!layer.on_last_axis()) return layer.record(pass, x);
  Recorded inner = layer.record(pass, to_pytorch_order(graph, x));
  return {to_inner_order(graph, inner.y), [&graph, backward = std::move(inner.backward)](Pass& back, const Tensor& dy) {
            return to_inner_order(graph, backward(back, to_pytorch_order(graph, dy)));
          }};
}

/// Makes a tensor compact, or a compact one f32, unless it already has that type.
Tensor stored_as(CallGraph& graph, const Tensor& x, DType type) {
  if (!x || is_compact(x) == (type == compact_type)) return x;
  Tensor y = graph.temporary(type, x.shape());
  is_compact(x) ? graph.call<Convert<BFloat16, float>>(x, y) : graph.call<Convert<float, BFloat16>>(x, y);
  return y;
}

bool takes_compact(const Layer& layer) { return layer.as<Conv2d>() || layer.as<BatchNorm>() || layer.as<Residual>(); }

void require_shape(const LayerNode& node, std::string_view what, const Tensor& tensor, const Shape& expected) {
  if (tensor && tensor.shape() == expected) return;
  throw InputError(fmt::format("layer {} ({}): it recorded {} for its {}, which must have shape {}", node.path,
                               node.layer.type(), tensor ? to_string(tensor.shape()) : "nothing", what,
                               to_string(expected)));
}

/// Lengths count the steps of the model's input, so they would be wrong for any other sequence.
void require_same_steps(const LayerNode& node) {
  if (node.output.rank() != 2 || (node.input.rank() == 2 && node.input[0] == node.output[0])) return;
  throw InputError(fmt::format(
      "layer {} ({}): it makes a sequence {} from {}, but the data's lengths count the steps of the model's input; "
      "keep those steps, or leave the lengths out",
      node.path, node.layer.type(), to_string(node.output), to_string(node.input)));
}

}  // namespace

Recording Recorder::record(std::span<const LayerNode> nodes, const Tensor& x, bool needs_input_gradient) {
  struct Entry {
    const LayerNode* node;
    std::string name;
    Shape x_shape;
    DType y_type;
    bool needs_input_gradient;
    decltype(Recorded::backward) backward;
  };
  std::vector<Entry> tape;

  Tensor y = x;
  while (!nodes.empty()) {
    const LayerNode& node = nodes.front();
    if (options_.lengths) require_same_steps(node);
    const std::optional<Fusion> fusion =
        graph_.fused() ? find_fusion(nodes, options_.precision, options_.training) : std::nullopt;
    const LayerNode& last = nodes[fusion ? fusion->layers - 1 : 0];
    const std::string name = &last == &node ? node.path : node.path + "-" + last.path.substr(last.path.rfind('.') + 1);

    graph_.label(name + ".forward", Phase::forward);
    if (!(fusion ? fusion->takes_compact : takes_compact(node.layer))) y = stored_as(graph_, y, DType::f32);
    Pass pass(*this, node, needs_input_gradient);
    Recorded recorded = fusion ? fusion->record(pass, y) : record_alone(graph_, node.layer, pass, y);
    require_shape(last, "output", recorded.y, inner_shape(resolved(last.output), x.shape()[0]));
    if (needs_input_gradient || node.is_trained()) {
      tape.push_back({&node, name, y.shape(), recorded.y.dtype(), needs_input_gradient, std::move(recorded.backward)});
      needs_input_gradient = true;
    }
    y = recorded.y;
    nodes = nodes.subspan(&last - &node + 1);
  }

  return {stored_as(graph_, y, x.dtype()), [this, tape = std::move(tape), x_type = x.dtype()](Tensor gradient) {
            for (const Entry& entry : tape | std::views::reverse) {
              const Tensor& parameters = entry.node->parameters;
              const Tensor partial = parameters ? graph_.temporary(parameters.dtype(), parameters.shape()) : Tensor();
              graph_.label(entry.name + ".backward", Phase::backward);
              Pass pass(*this, *entry.node, entry.needs_input_gradient, partial);
              gradient = entry.backward(pass, stored_as(graph_, gradient, entry.y_type));
              if (entry.needs_input_gradient) require_shape(*entry.node, "input's gradient", gradient, entry.x_shape);
              if (partial) gradients_[entry.node] = graph_.sum_over_batch(partial);
            }
            return stored_as(graph_, gradient, x_type);
          }};
}

Shape Recorder::resolved(Shape sample) const {
  for (int axis = 0; axis < sample.rank(); ++axis)
    sample[axis] = sample[axis] == any_steps ? options_.steps : sample[axis];
  return sample;
}

Tensor to_pytorch_order(CallGraph& graph, const Tensor& x) {
  const Shape& s = x.shape();
  return s.rank() == 4 ? transposed(graph, x, s[1] * s[2], s[3], {s[0], s[3], s[1], s[2]}) : x;
}

Tensor to_inner_order(CallGraph& graph, const Tensor& x) {
  const Shape& s = x.shape();
  return s.rank() == 4 ? transposed(graph, x, s[1], s[2] * s[3], {s[0], s[2], s[3], s[1]}) : x;
}

}  // namespace yoke::detail
