#pragma once

#include "yoke/data/load.hpp"
#include "yoke/training/flags.hpp"
#include "yoke/training/trainer.hpp"

namespace yoke {

/// What a model file says about the data that suits it.
ModelSpec spec_of(const Architecture& architecture);

/// The epoch, from 0, with the best validation score so far.
struct BestEpoch {
  int epoch;
  double value;
};

/// A trained model with everything that it takes to use it: one safetensors file.
struct Checkpoint {
  /// How the training got here, so that it can go on.
  struct Run {
    TrainingState state;
    Flags flags;                         ///< its options
    Index samples = 0;                   ///< trained on in each epoch
    std::string fingerprint;             ///< of those samples
    std::optional<BestEpoch> best;       ///< if the run chooses among its epochs
    std::string validation_fingerprint;  ///< of the samples that scored the best one
  };

  Architecture architecture;
  Preprocessing preprocessing;
  StateDict weights;
  Precision precision = Precision::f32;
  std::optional<Run> run;

  /// A new model with these weights.
  Model model(const Runtime& runtime) const;
};

/// Throws InputError, naming the file and the cause, unless it is a whole checkpoint.
Checkpoint read_checkpoint(const std::filesystem::path& file);

/// The model's tensors from a checkpoint, or from a state dict that PyTorch saved as safetensors.
StateDict read_weights(const std::filesystem::path& file);

/// Saves bare weights, which PyTorch's `safetensors.torch.load_file` reads. Fails as `write_checkpoint` does.
void write_weights(const std::filesystem::path& file, const StateDict& weights);

/// Makes a checkpoint of weights that were trained elsewhere. It computes in f64 if they are f64, and else in f32.
/// `scale` wins over the architecture's own preprocessing.
Checkpoint import_weights(const std::filesystem::path& file, const Architecture& architecture,
                          Scale scale = Scale::automatic);

/// Writes beside `file`, syncs and renames. Throws Error, and leaves an earlier file whole, if that fails or if a
/// weight is not finite.
void write_checkpoint(const std::filesystem::path& file, const Checkpoint& checkpoint);

}  // namespace yoke
