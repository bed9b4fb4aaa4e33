#include "yoke/data/preprocessing/scale_plan.hpp"

#include <cmath>
#include <functional>
#include <numeric>

#include <fmt/core.h>

#include "yoke/data/preprocessing/image.hpp"
#include "yoke/runtime/support/spellings.hpp"

namespace yoke::detail::io {
namespace {

bool is_float_array(const Shaped& shaped) {
  const DType dtype = shaped.data.features.dtype();
  return shaped.source == Shaped::array && (dtype == DType::f32 || dtype == DType::f64);
}

/// Calls `visit` with consecutive parts of the data, each in memory: all at once, unless it is streamed.
void for_each_block(const Dataset& data, const std::function<void(const Dataset&)>& visit) {
  if (!data.stream) return visit(data);
  constexpr Index block_values = 16 << 20;
  const Index samples = block_values / data.features.shape().sample().size() + 1;
  for (Index first = 0; first < data.size(); first += samples)
    visit(data.slice(first, std::min(samples, data.size() - first)).resident());
}

std::pair<double, double> range_of(const Dataset& data) {
  std::pair<double, double> range(INFINITY, -INFINITY);
  for_each_block(data, [&](const Dataset& block) {
    visit_dtype(block.features.dtype(), [&]<class T>(T) {
      const auto [least, most] = std::ranges::minmax(block.features.as<T>());
      range = {std::min<double>(range.first, least), std::max<double>(range.second, most)};
    });
  });
  return range;
}

Moments moments_of(const Dataset& data, Index features = 1, Index run = 1) {
  const Shape sample = data.features.shape().sample();
  const Index size = sample.size();
  if (features == 1) run = data.lengths ? size / sample[0] : size;
  // Sums of differences from each feature's first value lose nothing to a large offset, and are zero for a constant.
  std::vector<double> origin(features), sum(features), squares(features);
  Index count = 0;
  for_each_block(data, [&](const Dataset& block) {
    visit_dtype(block.features.dtype(), [&]<class T>(T) {
      const T* const values = block.features.as<T>().data();
      for (Index f = 0; count == 0 && f < features; ++f) origin[f] = values[f * run];
      for (Index n = 0; n < block.size(); ++n) {
        const Index valid = block.lengths ? block.lengths.as<std::int32_t>()[n] * (size / sample[0]) : size;
        for (Index at = 0, f = 0; at < valid; at += run, f = f + 1 == features ? 0 : f + 1) {
          for (const T value : std::span(values + n * size + at, run)) {
            sum[f] += value - origin[f];
            squares[f] += (value - origin[f]) * (value - origin[f]);
          }
        }
        count += valid / features;
      }
    });
  });
  Moments result;
  for (Index f = 0; f < features; ++f) {
    const double offset = sum[f] / count, variance = squares[f] / count - offset * offset;
    result.mean.push_back(origin[f] + offset);
    result.std.push_back(variance > 0 ? std::sqrt(variance) : 1);
  }
  return result;
}

bool holds_pixels(const Shaped& shaped) {
  const Array& values = shaped.data.features;
  return shaped.full_scale > 0 || (shaped.source == Shaped::table && values.dtype() == DType::u8 &&
                                   values.shape().sample().size() >= 64 && range_of(shaped.data).second > 127);
}

/// The mean of the first samples, which is enough to tell dark from light.
double brightness_of(const Shaped& shaped, double white) {
  Dataset first = shaped.data.slice(0, std::min<Index>(shaped.data.size(), 1000));
  first.lengths = {};
  return moments_of(first).mean[0] / shaped.unit() / white;
}

bool is_stated(const ScalePlan& plan) { return !plan.mean.empty() || !plan.std.empty(); }

ScalePlan choose(ScalePlan plan, const Shaped& shaped) {
  const bool pixels = holds_pixels(shaped);
  if (plan.scale == Scale::automatic) {
    plan.expects_small = is_float_array(shaped) && !is_stated(plan);
    plan.scale = pixels ? Scale::pixels : is_float_array(shaped) || is_stated(plan) ? Scale::none : Scale::standard;
  }
  if (shaped.full_scale > 0) {
    plan.white = shaped.full_scale;
  } else if (pixels || plan.scale == Scale::pixels) {
    plan.white = shaped.data.features.dtype() == DType::u16 ? 65535 : 255;
  }
  return plan;
}

}  // namespace

double Shaped::unit() const { return source == images && data.features.dtype() == DType::u16 ? deep_per_byte : 1; }

Moments moments(const Array& values, const Array& lengths, Index features, Index run) {
  return moments_of({.features = values, .lengths = lengths}, features, run);
}

ScalePlan fit_scale(ScalePlan stated, const Shaped& train) {
  ScalePlan plan = choose(std::move(stated), train);
  if (plan.scale == Scale::pixels) plan.brightness = brightness_of(train, plan.white);
  if (plan.scale != Scale::standard || is_stated(plan)) return plan;

  // A feature is a channel of an image, an entry of a sequence's step, or else one value of a sample.
  const Shape sample = train.data.features.shape().sample();
  const bool by_channel = sample.rank() == 3 && !train.is_flat;
  const Index features = by_channel ? sample[0] : sample.rank() == 2 ? sample[1] : sample.size();
  const Moments found = moments_of(train.data, features, by_channel ? sample[1] * sample[2] : 1);
  for (Index f = 0; f < features; ++f) {
    const double mean = found.mean[f] / train.unit();
    plan.mean.push_back(plan.invert ? plan.white - mean : mean);
    plan.std.push_back(found.std[f] / train.unit());
  }
  return plan;
}

ScalePlan settle_scale(ScalePlan stated, const Shaped& shaped) {
  if (!is_stated(stated) && stated.scale == Scale::standard) {
    refuse(shaped.name, R"(standard scaling of bare weights needs "mean" and "std" in the model file's "preprocess")");
  }
  if (!is_stated(stated) && stated.scale == Scale::automatic && !is_float_array(shaped)) {
    refuse(shaped.name, R"(bare weights do not say how their inputs were scaled; pass --scale pixels or --scale none, )"
                        R"(or add "preprocess" to the model file)");
  }
  return choose(std::move(stated), shaped);
}

Scaling scaling_of(const ScalePlan& plan, const Shaped& shaped) {
  if (plan.scale == Scale::none && !plan.invert && !is_stated(plan) && shaped.unit() == 1) return {};
  const double divisor = plan.scale == Scale::pixels ? plan.white : 1;
  const auto at = [](const std::vector<double>& values, std::size_t i, double absent) {
    return values.empty() ? absent : values[i % values.size()];
  };
  Scaling scaling;
  for (std::size_t i = 0; i < std::max({plan.mean.size(), plan.std.size(), std::size_t{1}}); ++i) {
    const double deviation = at(plan.std, i, 1);
    scaling.scale.push_back((plan.invert ? -1 : 1) / (shaped.unit() * divisor * deviation));
    scaling.shift.push_back(((plan.invert ? plan.white / divisor : 0) - at(plan.mean, i, 0)) / deviation);
  }
  return scaling;
}

void check_range(const ScalePlan& plan, const Shaped& shaped, Notes& notes) {
  const auto warn = [&](const std::string& text) { notes.warnings.push_back(shaped.name + ": " + text); };
  if (plan.expects_small) {
    const auto [least, most] = range_of(shaped.data);
    if (least < -10 || most > 10) {
      warn(
          fmt::format("values run from {:g} to {:g} and are not scaled; consider training with --scale standard or "
                      "--scale pixels",
                      least, most));
    }
  } else if (plan.scale == Scale::pixels && is_float_array(shaped) && range_of(shaped.data).second <= 1) {
    warn(fmt::format("no value is above 1, yet all are divided by {}; were they scaled already?", plan.white));
  } else if (plan.brightness && shaped.source == Shaped::images) {
    const double brightness = brightness_of(shaped, plan.white);
    if (std::abs(brightness - *plan.brightness) > 0.6) {
      warn(fmt::format(
          "is much {} than the training data; it may need inverting, which --invert does for eval and predict",
          brightness > *plan.brightness ? "lighter" : "darker"));
    }
  }
}

std::string name_of(Scale scale) { return spellings::scales()[static_cast<int>(scale)]; }

std::string describe(const ScalePlan& plan) {
  std::string text = fmt::format("scale: {}", name_of(plan.scale));
  if (plan.scale == Scale::pixels) text += fmt::format(" (divided by {})", plan.white);
  if (plan.invert) text += ", inverted";
  if (is_stated(plan) && plan.scale != Scale::standard) text += ", then the model file's mean and std";
  return text;
}

}  // namespace yoke::detail::io
