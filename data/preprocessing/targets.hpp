#pragma once

#include "yoke/data/preprocessing/label_map.hpp"

namespace yoke::detail::io {

/// Class indices as i32 [N], or values as f64 [N, outputs]. A model with an `output` takes them for each pixel or step.
Array targets_from(const Samples& samples, const LabelMap& map, const ModelSpec& model);

}  // namespace yoke::detail::io
