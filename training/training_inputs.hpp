#pragma once

#include "yoke/training/checkpoint_sources.hpp"
#include "yoke/training/run_options.hpp"

namespace yoke::detail {

/// What a command is given as its model: a model file, or a checkpoint to fine-tune.
struct StatedModel {
  /// A checkpoint becomes the flag "init".
  StatedModel(const std::filesystem::path& file, Flags& flags);

  Architecture architecture;
  bool is_checkpoint;
};

/// The data, the model and the first weights of a training or a search, read and checked before StarPU starts.
class TrainingInputs {
 public:
  /// `stated` may leave its input and its last units to the data. A run that goes on from `resumed` must have that
  /// checkpoint's model and data.
  TrainingInputs(const StatedModel& stated, const RunOptions& options, const CheckpointSources* resumed = nullptr);

  const Architecture& architecture() const { return architecture_; }
  const TrainingData& data() const { return *data_; }

  Model first_model(const Runtime& runtime, const ModelOptions& options) const;
  /// Lets go of the first weights' file, once no more models are to be made.
  void close_weights() { weights_.reset(); }

 private:
  void load_for_new_head(const DataSource& source, const LoadOptions& load);
  void drop_unsuitable_head();

  Architecture architecture_;
  std::optional<TrainingData> data_;
  std::optional<TensorSources> weights_;
  std::string weights_name_;  // for messages
  bool has_new_head_ = false;
};

/// `stated` with the input and the last units that it leaves to the data, which `prepared` has.
Architecture completed_by(const Architecture& stated, const Preprocessing& prepared);
/// The same, with those of a checkpoint's architecture.
Architecture completed_like(const Architecture& stated, const Architecture& whole);

}  // namespace yoke::detail
