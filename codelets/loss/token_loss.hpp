#pragma once

#include "yoke/codelets/support/rows.hpp"
#include "yoke/runtime/context.hpp"

// PyTorch's cross-entropy of each row of logits, before any mean. A row whose label is ignored gives zero, and one
// whose label is out of range NaN. No probabilities are stored: the backward pass gets them from two numbers a row.
namespace yoke::detail {

struct TokenLossSettings {
  Index ignored;  ///< a label
  double smoothing;
  Index classes;  ///< the rest of a row is padding, whose gradient is zero
};

/// What both passes read. The class weights are optional.
template <class S>
struct LabelledRows {
  using T = Computed<S>;

  In<S, 2> logits;
  In<std::int32_t> labels;
  In<T> weights;
  TokenLossSettings settings;

  YOKE_HOST_DEVICE bool is_class(Index label) const { return label >= 0 && label < settings.classes; }
  YOKE_HOST_DEVICE T weight(Index label) const { return weights ? weights[label] : 1; }
  /// The target's share for the label, and for every class.
  YOKE_HOST_DEVICE T own_share(Index label) const {
    return is_class(label) ? T(1 - settings.smoothing) * weight(label) : NAN;
  }
  YOKE_HOST_DEVICE T even_share() const { return T(settings.smoothing / static_cast<double>(settings.classes)); }
  /// The part of a row's loss that is its label's.
  YOKE_HOST_DEVICE T own_loss(Index n, T most, T sum) const {
    return own_share(labels[n]) * (std::log(sum) - (logits(n, is_class(labels[n]) ? labels[n] : 0) - most));
  }

  template <class Lanes>
  YOKE_HOST_DEVICE void forward(Index n, Out<T> losses, Out<T, 2> sums) const {
    const Index classes = settings.classes;
    T loss = 0, most = 0, sum = 1;
    if (labels[n] != settings.ignored) {
      const S* const x = &logits(n, 0);
      most = largest_along<Lanes>(classes, x);
      sum = sum_along<Lanes>(classes, [=](Index i) { return exp_of_negative(x[i] - most); });
      loss = own_loss(n, most, sum);
      const T log_sum = std::log(sum);
      if (settings.smoothing != 0)
        loss +=
            even_share() * sum_along<Lanes>(classes, [&](Index i) { return weight(i) * (log_sum - (x[i] - most)); });
    }
    if (Lanes::lane() == 0) losses[n] = loss, sums(n, 0) = most, sums(n, 1) = sum;
  }

  template <class Lanes>
  YOKE_HOST_DEVICE void backward(Index n, In<T, 2> sums, In<T> dlosses, Out<S, 2> dlogits) const {
    const Index label = labels[n], classes = label == settings.ignored ? 0 : settings.classes;
    S* const dx = &dlogits(n, 0);
    for_each_along<Lanes>(logits.extent(1) - classes, [=](Index i) { store(dx[classes + i], 0); });
    if (classes == 0) return;
    const S* const x = &logits(n, 0);
    const T* const w = weights.data;
    const T own = dlosses[n] * own_share(label), even = dlosses[n] * even_share(), most = sums(n, 0);
    const bool weighs_all = w && settings.smoothing != 0;
    const T total = weighs_all ? sum_along<Lanes>(classes, [=](Index i) { return w[i]; }) : T(classes);
    const T scale = (own + even * total) / sums(n, 1);
    const auto rising = [=](Index i) { return scale * exp_of_negative(x[i] - most); };
    const bool owns_label = is_class(label) && label % Lanes::count == Lanes::lane();
    const T at_label = owns_label ? rising(label) - even * weight(label) - own : 0;  // before dx may overwrite x
    if (weighs_all) for_each_along<Lanes>(classes, [=](Index i) { store(dx[i], rising(i) - even * w[i]); });
    if (!weighs_all) for_each_along<Lanes>(classes, [=](Index i) { store(dx[i], rising(i) - even); });
    if (owns_label) store(dx[label], at_label);
  }
};

/// `sums` is [rows, 2]: the largest logit, and the sum of the exponentials below it.
template <class S>
struct TokenLossForward {
  using T = Computed<S>;
  static constexpr auto name = "token_loss_forward";
  static void cpu(CpuContext&, In<S, 2> logits, In<std::int32_t> labels, In<T> weights, Out<T> losses, Out<T, 2> sums,
                  Untimed<TokenLossSettings>);
  static void cuda(CudaContext&, In<S, 2> logits, In<std::int32_t> labels, In<T> weights, Out<T> losses, Out<T, 2> sums,
                   Untimed<TokenLossSettings>);
};

template <class S>
struct TokenLossBackward {
  using T = Computed<S>;
  static constexpr auto name = "token_loss_backward";
  static void cpu(CpuContext&, In<S, 2> logits, In<std::int32_t> labels, In<T> weights, In<T, 2> sums, In<T> dlosses,
                  Out<S, 2> dlogits, Untimed<TokenLossSettings>);
  static void cuda(CudaContext&, In<S, 2> logits, In<std::int32_t> labels, In<T> weights, In<T, 2> sums, In<T> dlosses,
                   Out<S, 2> dlogits, Untimed<TokenLossSettings>);
};

}  // namespace yoke::detail
