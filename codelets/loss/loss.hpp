#pragma once

#include "yoke/codelets/support/rows.hpp"
#include "yoke/runtime/context.hpp"

namespace yoke::detail {

/// The sums that a loss reports, as two f64 values.
struct Score {
  double loss, correct;

  YOKE_HOST_DEVICE void operator+=(const Score& other) { loss += other.loss, correct += other.correct; }
};

/// One sample: its outputs, and its target as a class or else as one value per output.
template <class S>
struct LossRow {
  using T = Computed<S>;

  const S* y;
  Index outputs;
  int label;
  const T* targets;
  S* dy;  ///< may be null

  YOKE_HOST_DEVICE T target(Index i) const { return targets ? targets[i] : static_cast<T>(i == label); }

  /// Whether the first of the largest outputs is the label.
  template <class Lanes>
  YOKE_HOST_DEVICE bool is_classified_right() const {
    int rivals = 0;
    for (Index i = Lanes::lane(); i < outputs; i += Lanes::count)
      rivals += i < label ? !(y[i] < y[label]) : !(y[i] <= y[label]);
    return Lanes::sum(rivals) == 0;
  }

  /// Against values, it is the share of the outputs that are right, of which this lane has counted `right`.
  template <class Lanes>
  YOKE_HOST_DEVICE double accuracy(int right) const {
    return targets ? static_cast<double>(Lanes::sum(right)) / outputs : is_classified_right<Lanes>();
  }
};

/// One lane alone would lose the small terms of a long row in f32.
template <class Lanes, class T>
using RowSum = std::conditional_t<Lanes::count == 1, double, T>;

// Each loss gives one sample's Score, and dy = scale * the gradient of that sample's loss.

/// -log softmax(y)[label]
struct CrossEntropyLoss {
  static constexpr auto name = "cross_entropy";

  template <class Lanes, class S, class T>
  YOKE_HOST_DEVICE static Score score(const LossRow<S>& row, T scale) {
    const T most = largest_along<Lanes>(row.outputs, row.y);
    RowSum<Lanes, T> own = 0;
    for (Index i = Lanes::lane(); i < row.outputs; i += Lanes::count) own += std::exp(row.y[i] - most);
    const auto sum = static_cast<T>(Lanes::sum(own));
    // Read first, since the gradient may overwrite the outputs.
    const Score result{std::log(sum) - (row.y[row.label] - most),
                       static_cast<double>(row.template is_classified_right<Lanes>())};
    for (Index i = Lanes::lane(); row.dy && i < row.outputs; i += Lanes::count) {
      store(row.dy[i], (std::exp(row.y[i] - most) / sum - static_cast<T>(i == row.label)) * scale);
    }
    return result;
  }
};

/// The mean of (y - target)^2. An output is right if it is on its target's side of one half.
struct MseLoss {
  static constexpr auto name = "mse";

  template <class Lanes, class S, class T>
  YOKE_HOST_DEVICE static Score score(const LossRow<S>& row, T scale) {
    RowSum<Lanes, T> sum = 0;
    int right = 0;
    for (Index i = Lanes::lane(); i < row.outputs; i += Lanes::count) {
      const T y = row.y[i], target = row.target(i), error = y - target;
      sum += error * error;
      right += (y > T(0.5)) == (target > T(0.5));
      if (row.dy) store(row.dy[i], 2 * error * scale / row.outputs);
    }
    return {Lanes::sum(sum) / row.outputs, row.template accuracy<Lanes>(right)};
  }
};

/// The mean of -log(sigmoid(y)) * target - log(1 - sigmoid(y)) * (1 - target). An output is right if it is positive
/// exactly when its target is over one half.
struct BceLoss {
  static constexpr auto name = "bce";

  template <class Lanes, class S, class T>
  YOKE_HOST_DEVICE static Score score(const LossRow<S>& row, T scale) {
    RowSum<Lanes, T> sum = 0;
    int right = 0;
    for (Index i = Lanes::lane(); i < row.outputs; i += Lanes::count) {
      const T y = row.y[i], target = row.target(i);
      sum += (y > 0 ? y : 0) - y * target + std::log1p(std::exp(-std::abs(y)));
      right += (y > 0) == (target > T(0.5));
      if (row.dy) store(row.dy[i], (sigmoid(y) - target) * scale / row.outputs);
    }
    return {Lanes::sum(sum) / row.outputs, row.template accuracy<Lanes>(right)};
  }
};

/// A loss's two passes, together or apart: `score` and `dy` are each optional. Either `labels` or `targets` is given.
/// A sample has `positions` rows, and its loss is their mean, or that of as many as the optional `lengths` say.
/// dy is divided by the whole `batch`, however it is sharded.
template <class S, class F>
struct LossPass {
  using T = Computed<S>;
  static constexpr auto name = F::name;
  static void cpu(CpuContext&, In<S, 2> y, In<std::int32_t> labels, In<T, 2> targets, In<std::int32_t> lengths,
                  Out<double> score, Out<S, 2> dy, Index positions, double batch);
  static void cuda(CudaContext&, In<S, 2> y, In<std::int32_t> labels, In<T, 2> targets, In<std::int32_t> lengths,
                   Out<double> score, Out<S, 2> dy, Index positions, double batch);
};

/// The arguments of a LossPass.
template <class S, class F>
struct LossRows {
  using T = Computed<S>;

  In<S, 2> y;
  In<std::int32_t> labels;
  In<T, 2> targets;
  In<std::int32_t> lengths;
  Out<S, 2> dy;
  Index positions;
  double per_sample;  ///< 1 / batch

  /// Row n's share of its sample's score.
  template <class Lanes>
  YOKE_HOST_DEVICE Score score(Index n) const {
    const LossRow<S> row{&y(n, 0), y.extent(1), labels ? labels[n] : 0, targets ? &targets(n, 0) : nullptr,
                         dy ? &dy(n, 0) : nullptr};
    const Index counted = lengths ? lengths[n / positions] : positions;
    if (lengths && n % positions >= counted) {
      if (row.dy) for_each_along<Lanes>(row.outputs, [=](Index i) { store(row.dy[i], 0); });
      return {};
    }
    const double share = counted == 1 ? 1 : 1 / static_cast<double>(counted);
    const Score whole = F::template score<Lanes>(row, T(share * per_sample));
    return {whole.loss * share, whole.correct * share};
  }
};

}  // namespace yoke::detail
