#pragma once

#include "yoke/runtime/tensor_source.hpp"
#include "yoke/training/checkpoint.hpp"

namespace yoke::detail {

/// A checkpoint whose tensors stay in their file or their model until they are needed.
struct CheckpointSources {
  Checkpoint checkpoint;  ///< without its `weights` and its run's `state.optimizer`
  TensorSources weights, optimizer;
  std::string origin;  ///< the file, for messages

  /// A new model with these weights.
  Model model(const Runtime& runtime) const;
};

// As `read_checkpoint`, `read_weights` and `import_weights`, except that a weight that is not finite throws only when
// it is fetched.
CheckpointSources open_checkpoint(const std::filesystem::path& file);
TensorSources open_state_dict(const std::filesystem::path& file);
CheckpointSources open_as_checkpoint(const std::filesystem::path& file, const Architecture& architecture, Scale scale);

/// As `write_checkpoint`, holding a few megabytes at a time.
void stream_checkpoint(const std::filesystem::path& file, const CheckpointSources& sources);

}  // namespace yoke::detail
