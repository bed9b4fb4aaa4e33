#pragma once

#include "yoke/training/checkpoint.hpp"

/// Whether a run may go on from a checkpoint. Each throws InputError with the reason why not.
namespace yoke::detail {

void require_same_model(const Checkpoint& earlier, const Architecture& architecture);
void require_same_data(const Checkpoint& earlier, const TrainingData& data);

}  // namespace yoke::detail
