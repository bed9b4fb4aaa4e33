// The codelets around the layers: gathering a batch, the loss, and the update.

#include <numeric>

#include "support/runtimes.hpp"
#include "support/vector_widths.hpp"
#include "yoke/codelets/batch/gather.hpp"
#include "yoke/codelets/elementwise/sum.hpp"
#include "yoke/codelets/loss/loss.hpp"
#include "yoke/codelets/update/update.hpp"

namespace yoke::test {
namespace {

using namespace detail;

template <class Function>
Values mapped(Values values, const Function& function) {
  for (double& value : values) value = function(value);
  return values;
}

YOKE_TEST_ON_EACH_DEVICE(StepCodelets);

TEST(BatchOrder, VisitsEverySampleOnceInADifferentOrderEachEpoch) {
  for (const Index samples : {1, 2, 17, 64, 1000}) {
    std::vector<std::vector<Index>> epochs(2);
    for (Index position = 0; position < 2 * samples; ++position) {
      epochs[position / samples].push_back(BatchOrder{samples, 1, 0, 5, true}.sample(position, 0));
    }
    std::vector<Index> all(samples);
    std::iota(all.begin(), all.end(), 0);
    EXPECT_TRUE(std::ranges::is_permutation(epochs[0], all) && std::ranges::is_permutation(epochs[1], all));
    EXPECT_TRUE(samples < 17 || (epochs[0] != epochs[1] && epochs[0] != all));
  }
}

TEST_P(StepCodelets, GatherConvertsScalesAndMovesChannelsLast) {
  const BatchOrder order{.samples = 11, .batch = 5, .shard_offset = 2, .seed = 9, .shuffle = true};
  const Runtime on = runtime();
  const Tensor step(on, Array({1}, std::vector<Index>{4}));
  for (const DType stored : {DType::u8, DType::u16, DType::i32, DType::i64, DType::f32, DType::f64}) {
    for (const int channels : {1, 2, 3}) {
      const Index pixels = 301, width = channels * pixels, factors = channels == 2 ? width : 1;
      const Values features = mapped(random_values(11 * width, 1), [](double v) { return std::round(127 + 127 * v); });
      const Values scale = random_values(factors, 2), shift = random_values(factors, 3);
      Values x, rows;
      for (Index i = 0; i < 3 * width; ++i) {
        const Index start = order.sample(4, i / width) * width, at = i % width;
        x.push_back(features[start + at % channels * pixels + at / channels] * scale[at % factors] +
                    shift[at % factors]);
        rows.push_back(features[start + at]);
      }
      for_each_type([&]<class T>(T) {
        const auto in = [&](const Values& values) { return tensor_of(on, dtype_of<T>, {std::ssize(values)}, values); };
        const Tensor got = nan_tensor(on, dtype_of<T>, {3, width}), table(on, dtype_of<T>, {3, 3 * width});
        on.submit<GatherFeatures<T>>(tensor_of(on, stored, {11, width}, features), in(scale), in(shift), step, got,
                                     channels, Untimed<BatchOrder>{order});
        EXPECT_TRUE(near(got, x, rounding<T>));
        on.submit<GatherRows<T>>(in(features), step, got, Untimed<BatchOrder>{order});
        on.submit<KeepBatch<T>>(got, step, table);
        EXPECT_TRUE(near(table.part(3 * width, {3 * width}), rows, 0));
      });
    }
  }
}

TEST_P(StepCodelets, LossesMatchTheirFormulas) {
  for (const auto& shape : {Shape{1, 1}, {7, 10}, {531, 45}}) {
    const Index samples = shape[0], outputs = shape[1];
    const Values y =
        mapped(random_values(shape.size(), 1), [](double v) { return std::round(8 * v) / 2; });  // with ties
    Values labels;
    std::array<Values, 3> scores{Values(2), Values(2), Values(2)}, gradients;
    for (Index n = 0; n < samples; ++n) {
      const std::span row(&y[n * outputs], outputs);
      const Index label = n * 7 % outputs;
      labels.push_back(static_cast<double>(label));
      const double sum =
          std::accumulate(row.begin(), row.end(), 0.0, [](double total, double v) { return total + std::exp(v); });
      scores[0][0] += std::log(sum) - row[label];
      for (Index i = 0; i < outputs; ++i) {
        const double target = i == label, chance = 1 / (1 + std::exp(-row[i]));
        scores[1][0] += std::pow(row[i] - target, 2) / outputs;
        scores[2][0] -= std::log(i == label ? chance : 1 - chance) / outputs;
        gradients[0].push_back((std::exp(row[i]) / sum - target) / 2);
        gradients[1].push_back((row[i] - target) / outputs);
        gradients[2].push_back((chance - target) / outputs / 2);
      }
      for (Values& score : scores) score[1] += std::ranges::max_element(row) - row.begin() == label;
    }
    for_each_type([&]<class T>(T) {
      const auto check = [&]<class F>(F, int which) {
        const Runtime on = runtime();
        const Tensor score = nan_tensor(on, DType::f64, {2}), dy = nan_tensor(on, dtype_of<T>, shape);
        on.submit<LossPass<T, F>>(tensor_of(on, dtype_of<T>, shape, y), tensor_of(on, DType::i32, {samples}, labels),
                                  Tensor(), Tensor(), score, dy, 1, 2);
        EXPECT_TRUE(near(score, scores[which], rounding<T>)) << F::name;
        EXPECT_TRUE(near(dy, gradients[which], rounding<T>)) << F::name;
      };
      check(CrossEntropyLoss{}, 0);
      check(MseLoss{}, 1);
      check(BceLoss{}, 2);
    });
  }
}

TEST_P(StepCodelets, ALossKeepsTheSmallTermsOfALongRow) {
  constexpr Index classes = 50'000;
  Values y(classes, -17);
  y[0] = 0;
  const Runtime on = runtime();
  const Tensor score = nan_tensor(on, DType::f64, {2});
  on.submit<LossPass<float, CrossEntropyLoss>>(tensor_of(on, DType::f32, {1, classes}, y),
                                               tensor_of(on, DType::i32, {1}, {0}), Tensor(), Tensor(), score, Tensor(),
                                               1, 1);
  // One of a warp's 32 lanes has the large term, and loses its share of the 0.002.
  EXPECT_TRUE(near(score, {std::log1p((classes - 1) * std::exp(-17.0)), 1}, 1e-4));
}

TEST_P(StepCodelets, ASumClippedAndAppliedMatchesTheFormula) {
  constexpr Index count = 600'001;
  const Values w = random_values(count, 1), a = random_values(count, 2), b = random_values(count, 3);
  double squared_norm = 5;
  for (Index i = 0; i < count; ++i) squared_norm += std::pow(2 * a[i] + b[i], 2);
  Values updated(count);
  for (Index i = 0; i < count; ++i)
    updated[i] = w[i] - 0.5 * (2 * a[i] + b[i]) * 100 / (std::sqrt(squared_norm) + 1e-6);

  for_each_type_and_width(GetParam(), [&]<class T>(T) {
    const Runtime on = runtime();
    const auto in = [&](const Values& values) { return tensor_of(on, dtype_of<T>, {count}, values); };
    const Tensor weights = in(w), term = in(a), dw = nan_tensor(on, dtype_of<T>, {count}), step(on, DType::i64, {1});
    const Tensor norm = nan_tensor(on, DType::f64, {1}), rates = nan_tensor(on, DType::f64, {rate_count});
    on.submit<Sum<T>>(term, in(b), term, Tensor(), dw);
    on.submit<SquaredNorm<T>>(dw, tensor_of(on, DType::f64, {1}, {5}), norm);
    on.submit<Tally>(Tensor(), Tensor(), step, rates, Untimed<RateSchedule>{});
    on.submit<Update<T, SgdRule>>(weights, dw, Tensor(), rates, norm,
                                  Untimed<UpdateSettings>{{.lr = 0.5, .clip_norm = 100}});
    EXPECT_TRUE(near(weights, updated, rounding<T>));
    EXPECT_TRUE(near(step, {1}, 0));
  });
}

}  // namespace
}  // namespace yoke::test
