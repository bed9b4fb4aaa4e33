#pragma once

#include "yoke/layers/pass.hpp"
#include "yoke/runtime/view.hpp"

// In bf16, the images between convolutions and batch norms are also stored in it, which halves what their passes move.
// Such a tensor is called compact, and so is its gradient. Other layers get and give f32.
namespace yoke::detail {

inline constexpr DType compact_type = dtype_of<BFloat16>;

inline bool is_compact(const Tensor& tensor) { return tensor.dtype() == compact_type; }

/// Records `K` for the type that `x` is stored in.
template <template <class> class K, class... Arguments>
void call_on(const Pass& pass, const Tensor& x, const Arguments&... arguments) {
  is_compact(x) ? pass.call<K<BFloat16>>(x, arguments...) : pass.call<K>(x, arguments...);
}

}  // namespace yoke::detail
