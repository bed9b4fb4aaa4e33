#pragma once

#include <cstdint>

#include "yoke/data/dataset.hpp"
#include "yoke/data/preprocessing/model_spec.hpp"

namespace yoke {

struct SyntheticOptions {
  Index samples = 0;
  Shape shape;  ///< of one sample; `any_steps` becomes 16
  Index outputs = 10;
  TargetKind task = TargetKind::classify;
  std::uint64_t seed = 0;
  bool bytes = false;  ///< u8 features scaled by 1/255, in place of f32 ones in [-1, 1)
  Shape output;        ///< as ModelSpec's, for a target at each pixel or step
};

/// Random samples with random targets. A longer data set with the same seed starts with the shorter one.
Dataset synthetic_dataset(const SyntheticOptions& options);

}  // namespace yoke
