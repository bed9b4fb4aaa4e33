#pragma once

#include "yoke/training/flags.hpp"
#include "yoke/training/scores.hpp"

namespace yoke {

/// One training of a search.
struct Trial {
  enum class Status { finished, stopped, diverged, failed };

  Index number = 0;  ///< its place in the grid, from 0
  Flags settings;    ///< the values that it takes from the grid
  Status status = Status::stopped;
  std::string reason;                 ///< why it diverged or failed
  int epochs = 0;                     ///< those that ended with a finite loss
  double loss = NAN, accuracy = NAN;  ///< the running figures of the last of them
  std::optional<Scores>
      validation;                 ///< of the weights that it keeps; only the loss and accuracy, unless it has a metric
  std::optional<int> best_epoch;  ///< from 0, if it chooses among its epochs
};

}  // namespace yoke
