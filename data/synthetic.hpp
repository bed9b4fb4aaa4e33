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
  Index tokens = 0;    ///< if not zero, the features are whole numbers below this

  static SyntheticOptions for_model(const ModelSpec& model, Index count) {
    return {.samples = count,
            .shape = model.input,
            .outputs = model.outputs,
            .task = model.task,
            .output = model.output,
            .tokens = model.tokens};
  }
};

/// Random samples with random targets. A longer data set with the same seed starts with the shorter one.
Dataset synthetic_dataset(const SyntheticOptions& options);

}  // namespace yoke
