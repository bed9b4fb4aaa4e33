#include "yoke/data/preprocessing/target_scale.hpp"

#include <cmath>

#include "yoke/data/preprocessing/shapes.hpp"
#include "yoke/data/preprocessing/statistics.hpp"

namespace yoke::detail::io {
namespace {

/// `change(value, output)` of each of the `values`, as `dtype`.
template <class Change>
Array changed(const Array& values, DType dtype, const ModelSpec& model, const Change& change) {
  const Array exact = values.converted(DType::f64), result(DType::f64, values.shape());
  const std::span<double> in = exact.as<double>(), out = result.as<double>();
  const Index stride = output_stride(model.output);
  for (Index i = 0; i < values.size(); ++i) out[i] = change(in[i], i / stride % model.outputs);
  return result.converted(dtype);
}

}  // namespace

Array TargetScale::to_model(const Array& targets, const ModelSpec& model) const {
  if (origin.empty() || !targets) return targets;
  return changed(targets, targets.dtype(), model,
                 [&](double target, Index k) { return (target - origin[k]) / unit[k]; });
}

Array TargetScale::to_user(const Array& outputs, const ModelSpec& model) const {
  if (origin.empty()) return outputs.converted(DType::f64);
  return changed(outputs, DType::f64, model, [&](double output, Index k) { return output * unit[k] + origin[k]; });
}

TargetScale fit_target_scale(const Dataset& train, const ModelSpec& model) {
  const Dataset targets{.features = train.targets, .lengths = model.output.rank() == 2 ? train.lengths : Array()};
  const std::vector<Statistics> found = statistics_of(targets, model.outputs, output_stride(model.output));
  const double floor = model.reach.least, ceiling = model.reach.most;
  const auto suits = [&](const Statistics& s) {
    const bool is_near = std::abs(s.mean) <= 10 && s.std >= 0.1 && s.std <= 10;
    return s.least >= floor && s.most <= ceiling && (is_near || std::isfinite(ceiling));
  };
  if (std::ranges::all_of(found, suits)) return {};

  TargetScale scale;
  for (const auto& [mean, deviation, least, most] : found) {
    // A bounded layer gets room beyond the training targets, as it reaches its bounds slowly or never.
    if (std::isfinite(ceiling)) {
      scale.unit.push_back((most > least ? most - least : 1) / (0.8 * (ceiling - floor)));
      scale.origin.push_back((least + most) / 2 - (floor + ceiling) / 2 * scale.unit.back());
    } else if (std::isfinite(floor)) {
      // A mean of 1 is reached far sooner than the 4 that a deviation of 1 would give.
      const double lowest = least > 0 ? std::max(least - deviation, 0.0) : least < 0 ? least - deviation : 0;
      scale.unit.push_back(std::max(mean - lowest, deviation));
      scale.origin.push_back(lowest - floor * scale.unit.back());
    } else {
      scale.unit.push_back(deviation);
      scale.origin.push_back(mean);
    }
  }
  return scale;
}

}  // namespace yoke::detail::io
