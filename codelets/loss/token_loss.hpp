#pragma once

#include "yoke/codelets/support/rows.hpp"
#include "yoke/runtime/context.hpp"

// PyTorch's cross-entropy of each row of logits, before any mean. A row whose label is ignored gives zero, and one
// whose label is out of range NaN. No probabilities are stored: the backward pass gets them from two numbers a row.
namespace yoke::detail {

struct TokenLossSettings {
  Index ignored;  ///< a label
  double smoothing;
};

/// What both passes read. The class weights are optional.
template <class T>
struct LabelledRows {
  In<T, 2> logits;
  In<std::int32_t> labels;
  In<T> weights;
  TokenLossSettings settings;

  YOKE_HOST_DEVICE T weight(Index label) const { return weights ? weights[label] : 1; }
  /// The target's share for the label, and for every class.
  YOKE_HOST_DEVICE T own_share(Index label) const {
    return label >= 0 && label < logits.extent(1) ? T(1 - settings.smoothing) * weight(label) : NAN;
  }
  YOKE_HOST_DEVICE T even_share() const { return T(settings.smoothing / static_cast<double>(logits.extent(1))); }

  template <class Lanes>
  YOKE_HOST_DEVICE void forward(Index n, Out<T> losses, Out<T, 2> sums) const {
    const Index label = labels[n], classes = logits.extent(1);
    T loss = 0, most = 0, sum = 1;
    if (label != settings.ignored) {
      const T* const x = &logits(n, 0);
      most = largest_along<Lanes>(classes, x);
      sum = sum_along<Lanes>(classes, [=](Index i) { return exp_of_negative(x[i] - most); });
      const T log_sum = std::log(sum);
      loss = own_share(label) * (log_sum - (x[label >= 0 && label < classes ? label : 0] - most));
      if (settings.smoothing != 0)
        loss +=
            even_share() * sum_along<Lanes>(classes, [&](Index i) { return weight(i) * (log_sum - (x[i] - most)); });
    }
    if (Lanes::lane() == 0) losses[n] = loss, sums(n, 0) = most, sums(n, 1) = sum;
  }

  template <class Lanes>
  YOKE_HOST_DEVICE void backward(Index n, In<T, 2> sums, In<T> dlosses, Out<T, 2> dlogits) const {
    const Index label = labels[n], classes = logits.extent(1);
    T* const dx = &dlogits(n, 0);
    if (label == settings.ignored) return for_each_along<Lanes>(classes, [=](Index i) { dx[i] = 0; });
    const T *const x = &logits(n, 0), *const w = weights.data;
    const T own = dlosses[n] * own_share(label), even = dlosses[n] * even_share(), most = sums(n, 0);
    const bool weighs_all = w && settings.smoothing != 0;
    const T total = weighs_all ? sum_along<Lanes>(classes, [=](Index i) { return w[i]; }) : T(classes);
    const T scale = (own + even * total) / sums(n, 1), shift = weighs_all ? 0 : even;
    for_each_along<Lanes>(classes, [=](Index i) { dx[i] = scale * exp_of_negative(x[i] - most) - shift; });
    if (weighs_all) for_each_along<Lanes>(classes, [=](Index i) { dx[i] -= even * w[i]; });
    if (label >= 0 && label < classes && label % Lanes::count == Lanes::lane()) dx[label] -= own;
  }
};

/// `sums` is [rows, 2]: the largest logit, and the sum of the exponentials below it.
template <class T>
struct TokenLossForward {
  static constexpr auto name = "token_loss_forward";
  static void cpu(CpuContext&, In<T, 2> logits, In<std::int32_t> labels, In<T> weights, Out<T> losses, Out<T, 2> sums,
                  Untimed<TokenLossSettings>);
  static void cuda(CudaContext&, In<T, 2> logits, In<std::int32_t> labels, In<T> weights, Out<T> losses, Out<T, 2> sums,
                   Untimed<TokenLossSettings>);
};

template <class T>
struct TokenLossBackward {
  static constexpr auto name = "token_loss_backward";
  static void cpu(CpuContext&, In<T, 2> logits, In<std::int32_t> labels, In<T> weights, In<T, 2> sums, In<T> dlosses,
                  Out<T, 2> dlogits, Untimed<TokenLossSettings>);
  static void cuda(CudaContext&, In<T, 2> logits, In<std::int32_t> labels, In<T> weights, In<T, 2> sums, In<T> dlosses,
                   Out<T, 2> dlogits, Untimed<TokenLossSettings>);
};

}  // namespace yoke::detail
