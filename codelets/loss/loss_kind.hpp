#pragma once

namespace yoke {

/// `cross_entropy` and `bce` take logits. Each is a mean over the batch.
enum class Loss { cross_entropy, mse, bce };

}  // namespace yoke
