#include "yoke/codelets/batch_norm.hpp"

#include <algorithm>

#include "yoke/codelets/arithmetic.hpp"
#include "yoke/codelets/batch_norm_formulas.hpp"
#include "yoke/codelets/instantiate.hpp"
#include "yoke/codelets/vectorized.hpp"

namespace yoke::detail {
namespace {

using namespace batch_norm;

/// Every channel's constants, an array for each, as vector loads need them.
template <class T>
class Channels {
 public:
  template <class Formula>
  Channels(CpuContext& context, const Formula& formula, Index count)
      : table_(context.workspace<T>(5 * count)), count_(count) {
    for (Index c = 0; c < count; ++c) {
      const Channel<T> channel = formula.channel(c);
      Index row = 0;
      for (const T constant : {channel.centre, channel.scale, channel.shift, channel.slope, channel.offset}) {
        table_[row++ * count + c] = constant;
      }
    }
  }

  Channel<T> operator[](Index c) const {
    return {table_[c], table_[count_ + c], table_[2 * count_ + c], table_[3 * count_ + c], table_[4 * count_ + c]};
  }

 private:
  T* table_;
  Index count_;
};

template <class T, class Formula>
void map_channels(CpuContext& context, const Formula& formula, In<T, 2> x, In<T, 2> dy, Out<T, 2> out) {
  const Index width = x.extent(1);
  const Channels<T> channels(context, formula, width);
  for_each_row(context, x.extent(0), width, [=](Index row) {
    const auto map = [=](Index c) {
      out[row * width + c] = formula.value(channels[c], x[row * width + c], dy[row * width + c]);
    };
#pragma omp simd
    for (Index c = 0; c < width; ++c) map(c);
  });
}

template <class T, class Formula>
void sum_channels(CpuContext& context, const Formula& formula, In<T, 2> x, In<T, 2> dy) {
  const Index width = x.extent(1), per_thread = round_up(2 * width, 16);  // threads share no cache line
  const Channels<T> channels(context, formula, width);
  auto* partial = context.workspace<double>(context.threads() * per_thread);
  std::fill_n(partial, context.threads() * per_thread, 0);

  context.parallel_for(x.extent(0), team_grain / width + 1, [&](Index row, Index last, int thread) {
    double* sums = partial + thread * per_thread;
    const auto add = [=]<int Rows>(Index first, Index c) {
      Pair<T> sum{};
#pragma GCC unroll 4
      for (int i = 0; i < Rows; ++i) {
        sum += formula.terms(channels[c], x[(first + i) * width + c], dy[(first + i) * width + c]);
      }
      sums[c] += sum.first;
      sums[width + c] += sum.second;
    };
    vectorized([=] {
      Index first = row;
      for (; first + rows_at_once <= last; first += rows_at_once) {
#pragma omp simd
        for (Index c = 0; c < width; ++c) add.template operator()<rows_at_once>(first, c);
      }
      for (; first < last; ++first) {
#pragma omp simd
        for (Index c = 0; c < width; ++c) add.template operator()<1>(first, c);
      }
    });
  });

  for (Index c = 0; c < width; ++c) {
    Pair<double> total{};
    for (int thread = 0; thread < context.threads(); ++thread) {
      total += Pair<double>{partial[thread * per_thread + c], partial[thread * per_thread + width + c]};
    }
    formula.finish(c, total);
  }
}

}  // namespace

void BatchNormRecentre::cpu(CpuContext& context, In<double> own_mean, In<double> own_variance, In<double> mean,
                            Out<double> variance, double share) {
  for_each(context, mean.size(), Recentre{own_mean, own_variance, mean, variance, share});
}

template <class T>
void BatchNormMoments<T>::cpu(CpuContext& context, In<T, 2> x, Out<double> mean, Out<double> variance, double share) {
  sum_channels(context, Moments<T>{x, mean, variance, share}, x, x);
}

template <class T>
void BatchNormTrack<T>::cpu(CpuContext& context, In<double> mean, In<double> variance, InOut<T> running_mean,
                            InOut<T> running_variance, InOut<Index> batches, double momentum, double count) {
  for_each(context, mean.size(), Track<T>{mean, variance, running_mean, running_variance, batches, momentum, count});
}

template <class T>
void BatchNormRecall<T>::cpu(CpuContext& context, In<T> running_mean, In<T> running_variance, Out<double> mean,
                             Out<double> variance) {
  for_each(context, mean.size(), Recall<T>{running_mean, running_variance, mean, variance});
}

template <class T>
void BatchNormForward<T>::cpu(CpuContext& context, In<T, 2> x, In<double> mean, In<double> variance, In<T> w, In<T> b,
                              Out<T, 2> y, double eps, bool relu) {
  map_channels(context, Normalise<T>(mean, variance, w, b, eps, relu), x, x, y);
}

template <class T>
void BatchNormGradients<T>::cpu(CpuContext& context, In<T, 2> x, In<double> mean, In<double> variance, In<T> w, In<T> b,
                                In<T, 2> dy, Out<T> dw, Out<T> db, Out<double, 2> sums, double eps, bool relu) {
  sum_channels(context, Gradients<T>{{mean, variance, w, b, eps, relu}, dw, db, sums}, x, dy);
}

template <class T>
void BatchNormBackward<T>::cpu(CpuContext& context, In<T, 2> x, In<double> mean, In<double> variance, In<T> w, In<T> b,
                               In<T, 2> dy, In<double, 2> sums, Out<T, 2> dx, double count, double eps, bool relu) {
  map_channels(context, InputGradient<T>{{mean, variance, w, b, eps, relu}, sums, 1 / count}, x, dy, dx);
}

YOKE_INSTANTIATE(BatchNormMoments);
YOKE_INSTANTIATE(BatchNormTrack);
YOKE_INSTANTIATE(BatchNormRecall);
YOKE_INSTANTIATE(BatchNormForward);
YOKE_INSTANTIATE(BatchNormGradients);
YOKE_INSTANTIATE(BatchNormBackward);

}  // namespace yoke::detail
