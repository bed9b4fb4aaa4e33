#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "yoke/graph/value.hpp"
#include "yoke/runtime/array.hpp"

// The operations that layers and losses are made of. Each has a CPU body, a CUDA body and a derivative, and means what
// its namesake in PyTorch means for one sample. A negative axis counts from the last. Shapes that do not fit throw
// InputError.
namespace yoke {

/// An operand of elementwise arithmetic.
struct ValueOrNumber {
  ValueOrNumber(const Value& operand) : value(operand) { operand.graph(); }
  ValueOrNumber(double operand) : number(operand) {}

  Value value;
  double number = 0;
};

// Operands are broadcast as in NumPy. Arithmetic gives the model's floating-point type, and comparisons give bool. In
// mixed precision, products give bf16, and so does most arithmetic on them.
Value operator-(const Value& x);
Value operator+(const ValueOrNumber& a, const ValueOrNumber& b);
Value operator-(const ValueOrNumber& a, const ValueOrNumber& b);
Value operator*(const ValueOrNumber& a, const ValueOrNumber& b);
Value operator/(const ValueOrNumber& a, const ValueOrNumber& b);
Value operator<(const ValueOrNumber& a, const ValueOrNumber& b);
Value operator<=(const ValueOrNumber& a, const ValueOrNumber& b);
Value operator>(const ValueOrNumber& a, const ValueOrNumber& b);
Value operator>=(const ValueOrNumber& a, const ValueOrNumber& b);

/// A size along both axes of an image: `3`, or `{height, width}`.
struct Size2 {
  int height = 0, width = 0;

  Size2() = default;
  Size2(int both) : height(both), width(both) {}
  Size2(int rows, int columns) : height(rows), width(columns) {}
  bool operator==(const Size2&) const = default;
};

/// The modes of PyTorch's `interpolate`, without `align_corners`.
enum class Upsampling { nearest, bilinear };

namespace ops {

/// The axes to reduce; all if there are none.
using Axes = std::vector<int>;

// Elementwise

Value abs(const Value& x);
Value sign(const Value& x);
Value floor(const Value& x);
Value square(const Value& x);
Value sqrt(const Value& x);
Value rsqrt(const Value& x);
Value exp(const Value& x);
Value log(const Value& x);
Value log1p(const Value& x);
Value sin(const Value& x);
Value cos(const Value& x);
Value erf(const Value& x);
Value pow(const ValueOrNumber& base, const ValueOrNumber& exponent);
Value maximum(const ValueOrNumber& a, const ValueOrNumber& b);
Value minimum(const ValueOrNumber& a, const ValueOrNumber& b);
Value equal(const ValueOrNumber& a, const ValueOrNumber& b);
Value where(const Value& condition, const ValueOrNumber& a, const ValueOrNumber& b);
Value clamp(const Value& x, double least, double most);

// Activations

Value relu(const Value& x);
Value leaky_relu(const Value& x, double slope = 0.01);
Value sigmoid(const Value& x);
Value tanh(const Value& x);
Value silu(const Value& x);
Value softplus(const Value& x);
Value gelu(const Value& x);
Value gelu_tanh(const Value& x);
Value softmax(const Value& x, int axis = -1);
Value log_softmax(const Value& x, int axis = -1);

// Reductions. Equal extremes share the gradient.

Value sum(const Value& x, const Axes& axes = {}, bool keep_axes = false);
Value mean(const Value& x, const Axes& axes = {}, bool keep_axes = false);
Value amax(const Value& x, const Axes& axes = {}, bool keep_axes = false);
Value amin(const Value& x, const Axes& axes = {}, bool keep_axes = false);
/// The mean over the samples of the whole batch, which is the same for each. Every shard waits for it.
Value mean_over_batch(const Value& x);

// Products

/// Over the last two axes, broadcasting the others.
Value matmul(const Value& a, const Value& b);
/// x times the transpose of `weight`, plus `bias` if there is one.
Value linear(const Value& x, const Value& weight, const Value& bias = {});

// Views, which copy only if they must

/// One extent may be -1, for whatever is left.
Value reshape(const Value& x, const Shape& shape);
Value permute(const Value& x, const Axes& order);
Value transpose(const Value& x, int axis = -2, int other = -1);
Value broadcast_to(const Value& x, const Shape& shape);
/// The same numbers, through which no gradient passes.
Value detach(const Value& x);

// Joining and indexing. A position out of range is an InputError before the step if it follows from the batch alone.
// One that depends on a weight gives NaN.

/// The entries from `first` up to but not including `last`. Negative ones count from the end.
Value slice(const Value& x, int axis, Index first, Index last);
Value concat(const std::vector<Value>& parts, int axis = 0);
Value pad(const Value& x, int axis, Index before, Index after, double fill = 0);
/// The entries of `axis` at `positions`, whose axes take its place.
Value take(const Value& x, int axis, const Value& positions);
/// y[i,j,k] = x[i, positions[i,j,k], k] for axis 1, and likewise for the others.
Value gather(const Value& x, int axis, const Value& positions);
/// The reverse: adds each element of `x` at its position in zeros whose `axis` has `extent` entries.
Value scatter_add(const Value& x, int axis, const Value& positions, Index extent);

// Images are [channels, height, width], and signals [channels, length]. All but `adaptive_max_pool2d` also take a stack
// of them along a further first axis.

struct ConvOptions {
  Size2 stride = 1, padding = 0, dilation = 1;
  int groups = 1;
};

/// Of each option, only the width counts.
Value conv1d(const Value& x, const Value& weight, const Value& bias = {}, const ConvOptions& options = {});
Value conv2d(const Value& x, const Value& weight, const Value& bias = {}, const ConvOptions& options = {});
Value conv_transpose2d(const Value& x, const Value& weight, const Value& bias = {}, const ConvOptions& options = {},
                       Size2 output_padding = 0);
/// The stride is the kernel's size by default.
Value max_pool2d(const Value& x, Size2 kernel, std::optional<Size2> stride = {}, Size2 padding = 0);
Value avg_pool2d(const Value& x, Size2 kernel, std::optional<Size2> stride = {}, Size2 padding = 0);
Value adaptive_avg_pool2d(const Value& x, Size2 size);
Value adaptive_max_pool2d(const Value& x, Size2 size);
Value interpolate(const Value& x, Size2 size, Upsampling mode = Upsampling::nearest);

// Norms

/// Over the last axis.
Value layer_norm(const Value& x, const Value& weight, const Value& bias, double eps = 1e-5);
Value rms_norm(const Value& x, const Value& weight, double eps);
/// Over each of `groups` parts of the first axis, with all the other axes.
Value group_norm(const Value& x, int groups, const Value& weight, const Value& bias, double eps = 1e-5);

// Transformers

/// The rows of `weight` at `tokens`. The row `padding` gets no gradient.
Value embedding(const Value& weight, const Value& tokens, std::optional<Index> padding = {});

struct AttentionOptions {
  bool causal = false;          ///< query i sees only the keys up to i
  std::optional<double> scale;  ///< by default 1 / sqrt(features)
  double dropout = 0;           ///< of the probabilities; pass 0 outside training
  std::uint64_t seed = 0;       ///< for that, from `Scope::next_seed`
};

/// PyTorch's `scaled_dot_product_attention`. q is [..., heads, queries, features], and k and v are [..., key heads,
/// keys, features], where the key heads divide the heads. `mask` is broadcast to [..., heads, queries, keys]: a bool
/// one is true where a key is seen, and any other is added to the scores. Memory is linear in the lengths, unless the
/// mask is trained.
Value attention(const Value& q, const Value& k, const Value& v, const Value& mask = {},
                const AttentionOptions& options = {});
/// Rotary positions for x [..., steps, features]. Pair i turns by step / base^(2i / features). A pair has a feature
/// from each half, as in Llama, unless it is `interleaved`.
Value rotary(const Value& x, double base = 10'000, bool interleaved = false);

// Losses, each a mean over one sample

struct CrossEntropyOptions {
  int axis = -1;                      ///< of the classes; `labels` has the other axes
  std::optional<Index> ignore_index;  ///< a label that does not count
  Value weight;                       ///< one for each class, not trained
  double label_smoothing = 0;
};

/// With `ignore_index` or `weight` it divides by the batch's mean total weight, so that the mean over the batch is
/// PyTorch's loss.
Value cross_entropy(const Value& logits, const Value& labels, const CrossEntropyOptions& options = {});
/// The loss of each label, as with `reduction="none"`.
Value cross_entropies(const Value& logits, const Value& labels, const CrossEntropyOptions& options = {});
Value mse_loss(const Value& y, const Value& target);
Value l1_loss(const Value& y, const Value& target);
Value bce_with_logits(const Value& logits, const Value& target);

}  // namespace ops
}  // namespace yoke
