#pragma once

#include "yoke/runtime/fused_kernel.hpp"

// The kernels that do several calls at once. Each body lies beside its family, and graph/passes/kernel_rules.cpp says
// which calls it is given.
namespace yoke::detail {

/// A batch's features, targets and lengths.
extern const FusedKernel gather_together;
bool run_gathers(CudaContext& context, Parts parts, int repeats);

/// Updates with the same settings.
extern const FusedKernel update_together;
bool run_updates(CudaContext& context, Parts parts, int repeats);

/// A first dense layer's backward pass, the end of the step if it follows, and that layer's update.
extern const FusedKernel dense_update;
bool run_dense_update(CpuContext& context, Parts parts, int repeats);
inline constexpr int dense_update_samples = 4;

/// A last dense layer's forward pass, the loss, and that layer's backward pass.
extern const FusedKernel dense_head;
bool run_dense_head(CudaContext& context, Parts parts, int repeats);

/// Whole training steps of a chain of dense layers.
extern const FusedKernel dense_network;
bool run_dense_network(CudaContext& context, Parts parts, int repeats);
inline constexpr int dense_network_layers = 4;

}  // namespace yoke::detail
