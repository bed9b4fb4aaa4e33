#pragma once

/// Compiles, for f32 and f64, whichever bodies of a codelet this file defines.
#define YOKE_INSTANTIATE(Codelet, ...)                       \
  template struct Codelet<float __VA_OPT__(, ) __VA_ARGS__>; \
  template struct Codelet<double __VA_OPT__(, ) __VA_ARGS__>
