#pragma once

#include "yoke/data/dataset.hpp"
#include "yoke/data/preprocessing/model_spec.hpp"

namespace yoke::detail::io {

/// A model learns (target - origin) / unit, with one of each for every output; or, if they are empty, the targets.
struct TargetScale {
  std::vector<double> origin;
  std::vector<double> unit;

  Array to_model(const Array& targets, const ModelSpec& model) const;
  /// As f64.
  Array to_user(const Array& outputs, const ModelSpec& model) const;
};

/// Scales targets that are far from unit size, which a network would take very long to reach, or that its last layer
/// could not reach at all.
TargetScale fit_target_scale(const Dataset& train, const ModelSpec& model);

}  // namespace yoke::detail::io
