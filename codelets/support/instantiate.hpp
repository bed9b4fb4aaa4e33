#pragma once

/// Compiles, for f32 and f64, whichever bodies of a codelet this file defines.
#define YOKE_INSTANTIATE(Codelet, ...)                       \
  template struct Codelet<float __VA_OPT__(, ) __VA_ARGS__>; \
  template struct Codelet<double __VA_OPT__(, ) __VA_ARGS__>

/// The same for one whose activations may also be stored as bf16.
#define YOKE_INSTANTIATE_WITH_BF16(Codelet, ...)        \
  YOKE_INSTANTIATE(Codelet __VA_OPT__(, ) __VA_ARGS__); \
  template struct Codelet<BFloat16 __VA_OPT__(, ) __VA_ARGS__>
