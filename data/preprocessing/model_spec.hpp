#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "yoke/codelets/loss/loss_kind.hpp"
#include "yoke/codelets/loss/target_kind.hpp"
#include "yoke/runtime/shape.hpp"

namespace yoke {

/// What a model expects of its data. An empty `input` and 0 `outputs` are taken from the training data.
struct ModelSpec {
  struct Part {
    std::string name;
    Shape shape;
    bool operator==(const Part&) const = default;
  };
  struct Range {
    double least = -INFINITY, most = INFINITY;
  };

  Shape input;        ///< one sample; a first extent of -1 stands for any number of steps
  Index outputs = 0;  ///< classes or values, for each sample or for each of its pixels or steps
  TargetKind task = TargetKind::classify;
  std::vector<std::string> classes;  ///< the model file's `classes`, if it has them
  std::string preprocess;            ///< the model file's `preprocess` object as JSON text, if it has one
  /// [outputs, height, width] or [steps, outputs], for a model that answers for each pixel or step. Otherwise empty.
  Shape output;
  /// Of a model with several inputs. A sample is one of each, flattened and joined in this order.
  std::vector<Part> inputs;
  Range reach;                      ///< of the last layer's values
  bool takes_images = false;        ///< whether an `input` that is left out needs channels, a height and a width
  Index tokens = 0;                 ///< if it reads features as tokens, which are never scaled: how many it knows
  Loss loss = Loss::cross_entropy;  ///< which says what its outputs stand for
};

}  // namespace yoke
