#include "yoke/codelets/batch/augment.hpp"

#include <set>

#include "support/errors.hpp"
#include "support/runtimes.hpp"
#include "support/values.hpp"
#include "yoke/yoke.hpp"

namespace yoke::test {
namespace {

using detail::BatchOrder;
using detail::Jitter;
using Move = std::tuple<int, int, bool>;

constexpr Index channels = 3, height = 17, width = 19, values = channels * height * width, samples = 5;

/// No pixel is zero, so padding shows.
Array images() {
  Array pixels(DType::u8, {samples, channels, height, width});
  const Values random = random_values(pixels.size(), 1);
  for (Index i = 0; i < pixels.size(); ++i) pixels.as<std::uint8_t>()[i] = 128 + 127 * random[i];
  return pixels;
}

/// Pads, crops, mirrors and scales in turn, and gives the result channels-last.
Values moved(const Array& image, Move move, const Values& scale, const Values& shift) {
  const auto [down, right, mirrored] = move;
  std::uint8_t padded[channels][height + 8][width + 8] = {};
  for (Index i = 0; i < values; ++i)
    padded[i / (height * width)][i / width % height + 4][i % width + 4] = image.as<std::uint8_t>()[i];
  Values x(values);
  for (Index i = 0; i < values; ++i) {
    const Index row = i / channels / width, column = i / channels % width;
    x[i] = padded[i % channels][4 + down + row][4 + right + (mirrored ? width - 1 - column : column)] *
               scale[i % scale.size()] +
           shift[i % shift.size()];
  }
  return x;
}

template <class T>
Array gathered(const Runtime& runtime, Jitter jitter, Index step, Index offset, Index count, const Values& scale = {1},
               const Values& shift = {0}) {
  const Shape factors{std::ssize(scale)};
  const Tensor x = nan_tensor(runtime, dtype_of<T>, {count, height, width, channels});
  runtime.submit<detail::GatherAugmented<T>>(
      Tensor(runtime, images()), tensor_of(runtime, dtype_of<T>, factors, scale),
      tensor_of(runtime, dtype_of<T>, factors, shift), Tensor(runtime, Array({1}, std::vector{step})), x, jitter,
      Untimed<BatchOrder>{{.samples = samples, .batch = samples, .shard_offset = offset, .seed = 3}});
  return x.read();
}

Move drawn(Jitter jitter, Index step, Index position, std::uint64_t seed = 3) {
  const auto move = detail::ImageMove::draw(jitter, {.seed = seed}, step, position, height, width);
  return {move.down, move.right, move.mirrored};
}

YOKE_TEST_ON_EACH_DEVICE(Augment);

TEST_P(Augment, PadsWithStoredZerosAndThenScales) {
  for_each_type([&]<class T>(T) {
    for (const Jitter jitter : {Jitter{4, 1}, Jitter{4, 0}, Jitter{0, 1}}) {
      for (const Index factors : {Index{1}, values}) {
        const Values scale = random_values(factors, 2), shift = random_values(factors, 3);
        const Array x = gathered<T>(runtime(), jitter, 7, 0, samples, scale, shift);
        for (Index n = 0; n < samples; ++n) {
          EXPECT_TRUE(near(values_of(x.rows(n, 1)), moved(images().rows(n, 1), drawn(jitter, 7, n), scale, shift),
                           rounding<T>));
        }
      }
    }
  });
}

TEST_P(Augment, StretchesARandomPartBilinearly) {
  const Values x = values_of(gathered<double>(runtime(), {.zooms = 1}, 7, 0, samples)), pixels = values_of(images());
  for (Index i = 0; i < samples * values; ++i) {
    const auto move = detail::ImageMove::draw({.zooms = 1}, {.seed = 3}, 7, i / values, height, width);
    const auto place = [](detail::Span span, Index pixel, Index count) {
      return span.first + std::clamp((pixel + 0.5) * span.count / count - 0.5, 0.0, span.count - 1.0);
    };
    const double row = place(move.rows, i / channels / width % height, height),
                 column = place(move.columns, i / channels % width, width);
    double expected = 0;
    for (Index j = 0; j < height * width; ++j) {
      const Index from_row = j / width;
      expected += std::max(1 - std::abs(from_row - row), 0.0) * std::max(1 - std::abs(j % width - column), 0.0) *
                  pixels[i / values * values + i % channels * height * width + j];
    }
    ASSERT_NEAR(x[i], expected, 2.5);  // the weights are 256ths
  }
}

TEST(ImageMove, ZoomsIntoPartsOfEverySizeWithinTheImage) {
  std::set<int> tenths;
  for (Index step = 0; step < 2000; ++step) {
    const auto move = detail::ImageMove::draw({.zooms = 1}, {}, step, 0, 100, 100);
    ASSERT_LE(std::max(move.rows.first + move.rows.count, move.columns.first + move.columns.count), 100);
    ASSERT_LT(std::abs(std::log(1.0 * move.rows.count / move.columns.count)), std::log(1.4));
    tenths.insert((move.rows.count * move.columns.count - 1) / 1000);
  }
  EXPECT_EQ(tenths.size(), 10);
}

TEST_P(Augment, MovesAnImageAlikeInEveryShard) {
  const Array whole = gathered<float>(runtime(), {4, 1}, 2, 0, samples);
  EXPECT_EQ(values_of(gathered<float>(runtime(), {4, 1}, 2, 3, 2)), values_of(whole.rows(3, 2)));
  EXPECT_NE(values_of(gathered<float>(runtime(), {4, 1}, 3, 0, samples)), values_of(whole));
}

TEST_P(Augment, ChangesTrainingButNotThePlansAgreement) {
  const Dataset data{.features = images(),
                     .targets = Array({samples}, std::vector<std::int32_t>{0, 1, 0, 1, 1}),
                     .scaling = {{1.0 / 255}, {-0.5}}};
  const auto trained = [&](const Runtime& on, Augmentation augment, Grain grain, const char* shards) {
    const Model model(on, {{channels, height, width}, {Flatten{}, Dense{.units = 2}}}, {Precision::f64});
    Trainer(model, data,
            {.epochs = 3, .batch = 3, .optimizer = Optimizer::sgd, .augment = augment, .plan = {grain, shards}})
        .run();
    return model.state_dict();
  };
  const StateDict expected = trained(test::runtime(Devices::cpu), {true, true}, Grain::layer, "1");
  EXPECT_TRUE(near(trained(runtime(), {true, true}, Grain::step, "1"), expected, 1e-12));
  EXPECT_TRUE(near(trained(runtime(), {true, true}, Grain::step, "3"), expected, 1e-12));
  EXPECT_FALSE(near(trained(runtime(), {.flip = true}, Grain::step, "1"), expected, 1e-6));
  EXPECT_FALSE(near(trained(runtime(), {.crop = true}, Grain::step, "1"), expected, 1e-6));
}

TEST(ImageMove, TakesEveryValueAboutEquallyOften) {
  std::map<Move, int> counts;
  for (Index step = 0; step < 162; ++step) {
    for (Index position = 0; position < 400; ++position) ++counts[drawn({4, 1}, step, position)];
  }
  ASSERT_EQ(counts.size(), 9 * 9 * 2);
  EXPECT_EQ(counts.begin()->first, Move(-4, -4, false));
  EXPECT_EQ(counts.rbegin()->first, Move(4, 4, true));
  for (const auto& [move, count] : counts) EXPECT_NEAR(count, 400, 100);  // five standard deviations

  std::set<Move> flips, crops;
  for (std::uint64_t seed = 0; seed < 2000; ++seed) {
    flips.insert(drawn({0, 1}, 0, 0, seed));
    crops.insert(drawn({4, 0}, 0, 0, seed));
  }
  EXPECT_THAT(flips, testing::ElementsAre(Move(0, 0, false), Move(0, 0, true)));
  EXPECT_EQ(crops.size(), 9 * 9);
}

TEST(Augmentation, NeedsImages) {
  const Model model(runtime(), {{4}, {Dense{.units = 10}}});
  const Dataset data = synthetic_dataset({.samples = 4, .shape = {4}});
  EXPECT_THAT([&] { Trainer(model, data, {.augment = {.flip = true}}); }, throws("needs images", "[4]"));
}

}  // namespace
}  // namespace yoke::test
