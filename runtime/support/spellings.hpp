#pragma once

#include <string>
#include <vector>

/// Words that more than one of the flags, the model files and the checkpoints use. They never change.
namespace yoke::detail::spellings {

using Words = std::vector<std::string>;

// Each is in the order of its enum.
inline Words tasks() { return {"classify", "regress", "multilabel"}; }
inline Words scales() { return {"auto", "none", "pixels", "standard"}; }
inline Words layouts() { return {"chw", "hwc"}; }

inline Words preprocess_keys() {
  return {"scale", "mean", "std", "invert", "resize", "interpolation", "crop_fraction"};
}

/// A data source that starts with this is generated, not read.
inline constexpr std::string_view synthetic = "synthetic:";

}  // namespace yoke::detail::spellings
