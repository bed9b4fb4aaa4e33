#pragma once

#include "yoke/codelets/matmul/matrix.hpp"
#include "yoke/codelets/recurrent/sequences.hpp"

namespace yoke::detail {

// A sweep is the part of a recurrent layer's pass that must take the steps in order.

template <class T>
struct ForwardSweep {
  Lengths lengths;
  In<T, 2> w_hh;
  In<T> b_ih, b_hh;
  Out<T, 2> gates;  ///< holds the input's shares, without their bias, and gets the gates' values
  Out<T, 2> kept, h, last;
};

template <class T, class Factor = T>
struct BackwardSweep {
  Lengths lengths;
  In<T, 2> w_hh, gates, kept, h, dy;
  bool every_step;
  Matrix<Factor> previous, d_inputs, d_shares;  ///< get the factors of the weights' gradients
  Out<T> db_ih, db_hh;
};

/// A whole sweep in one kernel. Each sample gets a block, or a cluster of blocks, that keeps the recurrent weights in
/// its registers. Samples are independent, so nothing waits for the rest of the grid.
template <class T, class Cell>
struct ResidentSweep {
  /// Whether the weights fit, and the samples are few enough for this to beat a matrix product for each step.
  static bool suits(CudaContext&, Index samples, Index units);
  static void forward(CudaContext&, const ForwardSweep<T>&);
  static void backward(CudaContext&, const BackwardSweep<T>&);
};

/// For weights that are too large for that, in bf16: the whole GPU shares them out, and multiplies on the tensor
/// cores.
template <class Cell>
struct TensorCoreSweep {
  static bool suits(CudaContext&, Index samples, Index units, Precision);
  static void forward(CudaContext&, const ForwardSweep<float>&);
  /// Leaves the biases' gradients to the caller.
  static void backward(CudaContext&, const BackwardSweep<float, BFloat16>&);
};

}  // namespace yoke::detail
