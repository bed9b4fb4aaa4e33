#pragma once

#include "yoke/runtime/tensor_source.hpp"
#include "yoke/training/checkpoint.hpp"

namespace yoke::detail {

/// A checkpoint whose tensors stay in their file or their model until they are needed.
struct CheckpointSources {
  Checkpoint checkpoint;  ///< without its `weights` and its run's `state.optimizer`
  TensorSources weights, optimizer;

  /// A new model with these weights.
  Model model(const Runtime& runtime) const;
};

/// As `read_checkpoint`, except that a weight that is not finite throws only when it is fetched.
CheckpointSources open_checkpoint(const std::filesystem::path& file);
/// As `read_weights`, with the same exception.
TensorSources open_state_dict(const std::filesystem::path& file);
/// As `import_weights`, but the result lacks the `weights`.
Checkpoint checkpoint_for(const TensorSources& weights, const Architecture& architecture, Scale scale);

/// As `write_checkpoint`, holding a few megabytes at a time.
void stream_checkpoint(const std::filesystem::path& file, const CheckpointSources& sources);

}  // namespace yoke::detail
