#include "yoke/data/preprocessing/scale_plan.hpp"

#include <cmath>
#include <tuple>
#include <utility>

#include <fmt/core.h>

#include "yoke/data/preprocessing/statistics.hpp"
#include "yoke/data/streaming/one_hot_rows.hpp"
#include "yoke/data/streaming/stream.hpp"
#include "yoke/runtime/support/spellings.hpp"

namespace yoke::detail::io {
namespace {

constexpr double byte_white = 255, deep_white = 65535;
/// Floats within this distance of zero are taken to be scaled already.
constexpr double small = 10;

DType type_of(const Shaped& shaped) { return shaped.data.features.dtype(); }

bool is_float_array(const Shaped& shaped) { return shaped.source == Shaped::array && is_floating(type_of(shaped)); }

bool is_stated(const ScalePlan& plan) { return !plan.mean.empty() || !plan.std.empty(); }

bool could_be_image(const Shaped& shaped) {
  const Shape sample = shaped.data.features.shape().sample();
  return sample.rank() == 3 || sample.size() >= 64;
}

/// A feature is a channel of an image, an entry of a sequence's step, or else one value of a sample. Returns their
/// number, and how many values in a row belong to each.
std::pair<Index, Index> features_of(const Shaped& shaped) {
  const Shape sample = shaped.data.features.shape().sample();
  if (sample.rank() == 3 && !shaped.is_flat) return {sample[0], sample[1] * sample[2]};
  return {sample.rank() == 2 ? sample[1] : sample.size(), 1};
}

/// The training samples' statistics, which are computed only if they are needed.
class Survey {
 public:
  explicit Survey(const Shaped& shaped) : shaped_(shaped) {}

  const std::vector<Statistics>& features() {
    const auto [count, run] = features_of(shaped_);
    if (features_.empty()) features_ = statistics_of(shaped_.data, count, run);
    return features_;
  }
  double least() { return std::ranges::min(features(), {}, &Statistics::least).least; }
  double most() { return std::ranges::max(features(), {}, &Statistics::most).most; }
  /// The largest value of the fewest bits that hold every value: 1023 for a 10-bit scan.
  double white() { return std::exp2(std::ceil(std::log2(std::max(most(), 1.0) + 1))) - 1; }

  /// Whether the features run from dark to bright on one scale, as pixels do and a survey's answers do not.
  bool share_one_scale() {
    const double dim = most() / 8;
    const auto varying = std::ranges::count_if(features(), [](const Statistics& s) { return s.least < s.most; });
    const auto bright =
        std::ranges::count_if(features(), [&](const Statistics& s) { return s.least < s.most && s.most > dim; });
    return 4 * bright >= 3 * varying;
  }
  bool look_like_pixels() {
    return could_be_image(shaped_) && least() >= 0 && least() <= most() / 2 && share_one_scale();
  }

 private:
  const Shaped& shaped_;
  std::vector<Statistics> features_;
};

/// The scaling that `auto` stands for, with its value of white.
std::pair<Scale, double> choose(const ScalePlan& stated, const Shaped& train, Survey& survey) {
  using enum Scale;
  const bool is_byte_table = train.source == Shaped::table && type_of(train) == DType::u8;
  if (is_byte_table && could_be_image(train) && survey.most() > 127 && survey.look_like_pixels())
    return {pixels, byte_white};
  // A model file's mean and std are meant for values that are divided by their type's maximum, or for floats as they
  // are.
  if (is_stated(stated)) return train.full_scale > 0 ? std::pair(pixels, train.full_scale) : std::pair(none, 1.0);
  if (train.is_deep) return {pixels, survey.white()};
  if (train.full_scale > 0) {
    const bool is_list = train.source == Shaped::array && train.data.features.shape().rank() == 2 && train.is_flat;
    return is_list && !survey.share_one_scale() ? std::pair(standard, train.full_scale)
                                                : std::pair(pixels, train.full_scale);
  }
  if (is_float_array(train) && survey.least() >= -small && survey.most() <= small) return {none, 1};
  const bool has_range = is_float_array(train) || type_of(train) == DType::u16;
  if (has_range && survey.most() <= deep_white && survey.look_like_pixels()) return {pixels, survey.white()};
  return {standard, 1};
}

double type_white(const ScalePlan& plan, const Shaped& shaped) {
  if (shaped.full_scale > 0) return shaped.full_scale;
  return plan.scale != Scale::pixels ? 1 : type_of(shaped) == DType::u16 ? deep_white : byte_white;
}

double full_scale_of(const ScalePlan& plan, const Shaped& train, Survey& survey) {
  if (train.full_scale > 0) return train.full_scale;
  if (type_of(train) == DType::u16) return deep_white;
  if (survey.least() < 0 || (plan.scale != Scale::pixels && !could_be_image(train))) return 0;
  if (survey.most() <= 1) return 1;
  if (plan.scale == Scale::pixels && plan.white >= byte_white)
    return survey.most() > byte_white ? deep_white : byte_white;
  return survey.most() > 127 && survey.most() <= byte_white ? byte_white : 0;
}

/// What the samples' values are divided by to become those that the plan was made for.
double unit_of(const ScalePlan& plan, const Shaped& shaped) {
  const double full_scale = plan.full_scale.value_or(plan.scale == Scale::pixels ? plan.white : byte_white);
  const bool is_deep = type_of(shaped) == DType::u16;
  if (shaped.source == Shaped::images && full_scale == 0) {
    refuse(shaped.name,
           "the model was trained on numbers that do not run from 0 to 1, 255 or 65535, so it is not known "
           "how an image becomes such numbers; prepare an array as for the training");
  }
  // Bytes of 0 and 1 are a mask, and not an image that is almost black.
  const bool has_8_bits = shaped.source == Shaped::images
                              ? !shaped.is_deep
                              : shaped.full_scale == byte_white && plan.full_scale > 0 && full_scale != byte_white &&
                                    statistics_of(shaped.data).most > 1;
  if (has_8_bits && plan.scale == Scale::pixels && full_scale == deep_white && plan.white < deep_white) {
    refuse(shaped.name,
           fmt::format("has 8 bits, but the model was trained on 16-bit values up to {}; pass the 16-bit originals",
                       plan.white));
  }
  if (is_deep && (shaped.source == Shaped::images || plan.is_deep)) return deep_white / full_scale;
  return has_8_bits ? byte_white / full_scale : 1;
}

/// The mean of the first samples, which is enough to tell dark from light.
double brightness_of(const ScalePlan& plan, const Shaped& shaped) {
  Dataset first = shaped.data.slice(0, std::min<Index>(shaped.data.size(), 1000));
  first.lengths = {};
  return statistics_of(first).mean / unit_of(plan, shaped) / plan.white;
}

/// A batch is scaled in the model's precision, where a time of 1.7e9 s is rounded to two minutes. So a feature that is
/// far from zero is centred here first, in f64.
void centre(Dataset& data, Index run) {
  auto& [scale, shift] = data.scaling;
  std::vector<double> offsets(shift.size());
  for (std::size_t f = 0; f < shift.size(); ++f) {
    if (std::abs(shift[f]) > 64) offsets[f] = -std::exchange(shift[f], 0) / scale[f];
  }
  if (std::ranges::count(offsets, 0) == std::ssize(offsets)) return;
  if (data.stream) {
    offsets.resize(data.features.shape().sample().size(), offsets[0]);
    data.stream = dynamic_cast<const OneHotRows&>(*data.stream).centred(offsets);
    data.features = data.features.converted(DType::f64);
    return;
  }
  if (!is_floating(data.features.dtype())) data.features = data.features.converted(DType::f64);
  visit_dtype(data.features.dtype(), [&]<class T>(T) {
    const std::span<T> values = data.features.as<T>();
    for (std::size_t i = 0, f = 0; i < values.size(); i += run, f = f + 1 == offsets.size() ? 0 : f + 1) {
      for (T& value : values.subspan(i, run)) value = static_cast<T>(static_cast<double>(value) - offsets[f]);
    }
  });
}

}  // namespace

ScalePlan fit_scale(ScalePlan stated, const Shaped& train) {
  Survey survey(train);
  ScalePlan plan = std::move(stated);
  const bool is_automatic = plan.scale == Scale::automatic;
  if (is_automatic) {
    std::tie(plan.scale, plan.white) = choose(plan, train, survey);
  } else {
    // Whatever is done with them, a table of pixels can be inverted.
    const auto [scale, white] = train.source == Shaped::table ? choose({}, train, survey) : std::pair(plan.scale, 1.0);
    plan.white = std::max(type_white(plan, train), white);
  }
  plan.expects_small = is_automatic && plan.scale == Scale::none && is_float_array(train) && !is_stated(plan);
  plan.is_deep = train.is_deep || (train.source == Shaped::array && type_of(train) == DType::u16);
  plan.full_scale = train.is_deep && is_automatic && !is_stated(plan) ? deep_white : full_scale_of(plan, train, survey);
  if (plan.scale == Scale::pixels) plan.brightness = brightness_of(plan, train);
  if (plan.scale != Scale::standard || is_stated(plan)) return plan;

  const double unit = unit_of(plan, train);
  for (const Statistics& feature : survey.features()) {
    plan.mean.push_back(plan.invert ? plan.white - feature.mean / unit : feature.mean / unit);
    plan.std.push_back(feature.std / unit);
  }
  return plan;
}

ScalePlan settle_scale(ScalePlan stated, const Shaped& shaped) {
  if (!is_stated(stated) && stated.scale == Scale::standard) {
    refuse(shaped.name, R"(standard scaling of bare weights needs "mean" and "std" in the model file's "preprocess")");
  }
  if (!is_stated(stated) && stated.scale == Scale::automatic && !is_float_array(shaped)) {
    refuse(shaped.name, R"(the weights do not say how their inputs were scaled; pass --scale pixels or --scale none, )"
                        R"(or give "preprocess" to the model file or to yoke.save)");
  }
  stated.expects_small = stated.scale == Scale::automatic && !is_stated(stated);
  if (stated.scale == Scale::automatic) {
    Survey survey(shaped);
    stated.scale = stated.expects_small ? Scale::none : choose(stated, shaped, survey).first;
  }
  stated.white = type_white(stated, shaped);
  return stated;
}

void check_range(const ScalePlan& plan, const Shaped& shaped, Notes& notes) {
  const auto warn = [&](const std::string& text) { notes.warnings.push_back(shaped.name + ": " + text); };
  if (shaped.source == Shaped::images && plan.brightness) {
    const double brightness = brightness_of(plan, shaped);
    if (std::abs(brightness - *plan.brightness) > 0.6) {
      warn(fmt::format(
          "is much {} than the training data; it may need inverting, which --invert does for eval and predict",
          brightness > *plan.brightness ? "lighter" : "darker"));
    }
  }
  const bool has_known_scale = shaped.source == Shaped::images || (shaped.full_scale > 0 && plan.full_scale != 0);
  const bool is_pixels = plan.scale == Scale::pixels;
  const bool expects_pixels =
      plan.full_scale > 0 && (is_pixels || plan.scale == Scale::none || shaped.source == Shaped::array);
  if (has_known_scale || !(plan.expects_small || is_pixels || expects_pixels)) return;
  const auto [mean, deviation, least, most] = statistics_of(shaped.data);
  const std::string range = fmt::format("values run from {:g} to {:g}", least, most);
  const bool seems_normalised = least < 0 && most <= small && plan.full_scale > 1;
  const bool seems_scaled = is_pixels && is_floating(type_of(shaped)) && ((most > 0 && most <= 1) || seems_normalised);
  if (expects_pixels) {
    const double limit = 2 * *plan.full_scale * unit_of(plan, shaped);
    if ((is_pixels ? most : mean) > limit || (seems_scaled && plan.full_scale > 1)) {
      refuse(shaped.name,
             fmt::format("{}, but the model was trained on values from 0 to {}; scale them as its training data was",
                         range, is_pixels && plan.full_scale > 1 ? plan.white : *plan.full_scale));
    }
  }
  if (plan.expects_small && (least < -small || most > small))
    warn(range + " and are not scaled, as the model expects small ones");
  if (seems_scaled && plan.white > 1)
    warn(fmt::format("no value is above 1, yet all are divided by {}; were they scaled already?", plan.white));
}

void check_photos(const ScalePlan& plan, const Shaped& shaped) {
  if (plan.scale != Scale::none || plan.mean.empty() || std::ranges::max(plan.mean) > 1 || !is_float_array(shaped))
    return;
  constexpr double overshoot = 0.25;  // more than a cubic filter's
  const auto [mean, deviation, least, most] = statistics_of(shaped.data);
  if (least >= -overshoot && most <= 1 + overshoot) return;
  refuse(shaped.name, fmt::format("values run from {:g} to {:g}, but the model's mean and std are for pixels from 0 to "
                                  R"(1; pass those, or take the mean and std out of its "preprocess")",
                                  least, most));
}

void check_unconverted(const ScalePlan& plan, const Shaped& shaped, Notes& notes) {
  check_range(plan, shaped, notes);
  if (unit_of(plan, shaped) == 1) return;
  refuse(shaped.name,
         fmt::format("holds {}, but the model was trained on values from 0 to {}; scale them as its training data was",
                     to_string(type_of(shaped)), plan.full_scale.value_or(plan.white)));
}

Dataset scaled(const ScalePlan& plan, const Shaped& shaped) {
  Dataset data = shaped.data;
  const double unit = unit_of(plan, shaped), divisor = plan.scale == Scale::pixels ? plan.white : 1;
  if (plan.scale == Scale::none && !plan.invert && !is_stated(plan) && unit == 1) return data;
  const auto at = [](const std::vector<double>& values, std::size_t i, double absent) {
    return values.empty() ? absent : values[i % values.size()];
  };
  const std::size_t count = std::max({plan.mean.size(), plan.std.size(), std::size_t{1}});
  for (std::size_t i = 0; i < count; ++i) {
    const double deviation = at(plan.std, i, 1);
    data.scaling.scale.push_back((plan.invert ? -1 : 1) / (unit * divisor * deviation));
    data.scaling.shift.push_back(((plan.invert ? plan.white / divisor : 0) - at(plan.mean, i, 0)) / deviation);
  }
  // Values of one or two bytes are exact in any precision.
  const Shape sample = data.features.shape().sample();
  const bool by_channel = sample.rank() == 3 && sample[0] == static_cast<Index>(count);
  if (size_of(type_of(shaped)) > 2) centre(data, by_channel ? sample[1] * sample[2] : 1);
  return data;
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
