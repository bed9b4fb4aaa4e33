#pragma once

#include <cstdint>
#include <type_traits>

/// Marks a function that a CPU body and a CUDA kernel share.
#ifdef __CUDACC__
#define YOKE_HOST_DEVICE __host__ __device__
#else
#define YOKE_HOST_DEVICE
#endif

namespace yoke {

/// The upper half of an f32. Arithmetic on it is done in f32.
struct BFloat16 {
  std::uint16_t bits;

  BFloat16() = default;
  /// Rounds to the nearest value, and a tie to the even one.
  YOKE_HOST_DEVICE explicit BFloat16(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
    const auto all = __builtin_bit_cast(std::uint32_t, value);
    bits = (value == value ? all + 0x7fff + (all >> 16 & 1) : 0x7fc00000) >> 16;  // NOLINT(misc-redundant-expression)
#endif
  }
  YOKE_HOST_DEVICE operator float() const { return __builtin_bit_cast(float, std::uint32_t{bits} << 16); }
};

namespace detail {

template <class S>
inline constexpr bool is_narrow = std::is_same_v<S, BFloat16>;

/// The type that values stored as `S` are computed in.
template <class S>
using Computed = std::conditional_t<std::is_same_v<S, BFloat16>, float, S>;

/// to = value, rounded. Unlike the assignment of a struct, this lets a loop be vectorised.
template <class S>
YOKE_HOST_DEVICE void store(S& to, Computed<S> value) {
  if constexpr (std::is_same_v<S, BFloat16>) {
    to.bits = BFloat16(value).bits;
  } else {
    to = value;
  }
}

}  // namespace detail
}  // namespace yoke
