#pragma once

#include <string>
#include <vector>

#include "yoke/codelets/loss/target_kind.hpp"
#include "yoke/runtime/shape.hpp"

namespace yoke {

/// What a model expects of its data.
struct ModelSpec {
  Shape input;        ///< one sample; a first extent of -1 stands for any number of steps
  Index outputs = 0;  ///< values per sample
  TargetKind task = TargetKind::classify;
  std::vector<std::string> classes;  ///< the model file's `classes`, if it has them
  std::string preprocess;            ///< the model file's `preprocess` object as JSON text, if it has one
};

}  // namespace yoke
