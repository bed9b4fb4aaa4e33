#pragma once

namespace yoke {

/// Each means what its namesake in torch.optim means.
enum class Optimizer { sgd, adagrad, adam, adamw };

/// How the learning rate moves from step to step: PyTorch's CosineAnnealingLR and OneCycleLR, which here leaves
/// momentum alone.
enum class Schedule { constant, cosine, one_cycle };

}  // namespace yoke
