#pragma once

#include <vector>

#include "yoke/runtime/execution.hpp"
#include "yoke/training/decode.hpp"

namespace yoke::detail {

/// The one handle from which every step gathers streamed samples, so that its tasks and CUDA graphs never change.
/// It holds the batches of a few consecutive steps: that of step s is batch s % steps.
struct Window {
  Window(const Runtime& runtime, SampleSource samples);

  SampleSource source;
  std::vector<int> decoders;  ///< the CPU workers, or else the GPUs'
  double batch_time;          ///< the microseconds in which they decode one batch together
  Index steps;
  Tensor values;
};

/// Keeps a Window filled. Each worker decodes a part of a later window into a ring of handles, and one task copies the
/// parts in once the steps before are done. StarPU orders all this by the handles alone.
class BatchStream {
 public:
  /// `step` is the program that reads the window.
  BatchStream(Execution& execution, const Runtime& runtime, const Window& window, const Program& step,
              const OwnSamples& own);

  /// Begins a run of the steps in [first, last), counted over all epochs.
  void start(Index first, Index last);
  /// Submits what has to precede `step`, and returns how many steps from it on may now be submitted.
  Index prepare(Index step);

 private:
  struct Slot {
    std::vector<Tensor> parts;
    Program copy;
  };

  void decode(Index window);

  Execution& execution_;
  const Window& window_;
  OwnSamples own_;
  bool in_team_;
  std::vector<Slot> ring_;
  Index first_step_ = 0, last_step_ = 0;
  Index next_decoded_ = 0, next_copied_ = 0;  // windows
};

}  // namespace yoke::detail
