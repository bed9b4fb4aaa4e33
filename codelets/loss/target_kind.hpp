#pragma once

namespace yoke {

/// What a model learns to give for a sample.
enum class TargetKind { classify, regress, multilabel };

}  // namespace yoke
