#include "yoke/layers/loss.hpp"

#include "yoke/codelets/loss/loss.hpp"
#include "yoke/layers/activation.hpp"
#include "yoke/layers/softmax.hpp"

namespace yoke::detail {

RecordedLoss record_loss(CallGraph& graph, Loss loss, const Tensor& y, const Tensor& targets, bool with_gradient) {
  const Shape rows{y.shape()[0], y.size() / y.shape()[0]};
  const bool has_labels = targets.dtype() == DType::i32;
  const auto record = [&](const char* label, const Tensor& score, const Tensor& dy) {
    const auto call = [&]<class F>(F) {
      graph.call<LossPass, F>(y.dtype(), y.reshaped(rows), has_labels ? targets : Tensor(),
                              has_labels ? Tensor() : targets.reshaped(rows), score, dy,
                              static_cast<double>(graph.samples().batch));
    };
    graph.label(label);
    loss == Loss::cross_entropy ? call(CrossEntropyLoss{}) : loss == Loss::mse ? call(MseLoss{}) : call(BceLoss{});
  };

  const Tensor score = graph.temporary(DType::f64, {2}),
               dy = with_gradient ? graph.temporary(y.dtype(), rows) : Tensor();
  if (graph.fused()) {
    record("loss", score, dy);
  } else {
    record("loss.forward", score, {});
    if (dy) record("loss.backward", {}, dy);
  }
  return {graph.sum_over_batch(score), dy ? dy.reshaped(y.shape()) : dy};
}

std::span<const LayerNode> layers_before_loss(std::span<const LayerNode> nodes, Loss loss) {
  const Layer& last = nodes.back().layer;
  const bool is_folded =
      (loss == Loss::cross_entropy && last.as<Softmax>()) || (loss == Loss::bce && last.as<Sigmoid>());
  return is_folded ? nodes.first(nodes.size() - 1) : nodes;
}

}  // namespace yoke::detail
