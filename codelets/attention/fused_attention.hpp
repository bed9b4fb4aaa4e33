#pragma once

#include "yoke/codelets/attention/attention.hpp"

// Attention in bf16 on a GPU's tensor cores, with no scores in memory. The gradients have no `dmask`.
namespace yoke::detail {

using NarrowAttention = AttentionInputs<BFloat16>;

/// Whether the functions below take these inputs, together with other tensors at these addresses.
bool suits_tensor_cores(CudaContext&, const NarrowAttention&, std::initializer_list<const void*> others);

// cuDNN's kernels are the fastest for long sequences. They return false where Yoke's own are faster, for a mask, and
// for dropout, whose random numbers a core could not draw again.
bool cudnn_attend(CudaContext&, const NarrowAttention&, BFloat16* y, float* log_sums);
bool cudnn_attend_back(CudaContext&, const NarrowAttention&, const BFloat16* y, const float* log_sums,
                       const AttentionGradients<BFloat16>&);

// Yoke's own, after FlashAttention-2.
void flash_attend(CudaContext&, const NarrowAttention&, BFloat16* y, float* log_sums);
void flash_attend_back(CudaContext&, const NarrowAttention&, const BFloat16* y, const float* log_sums,
                       const AttentionGradients<BFloat16>&);

}  // namespace yoke::detail
