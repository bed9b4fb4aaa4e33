#pragma once

#include <atomic>
#include <cmath>
#include <cstring>

#include "yoke/runtime/context.hpp"

// glibc has vector versions of these, but announces them only under -ffast-math.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#if __GLIBC_PREREQ(2, 35)
#define YOKE_HAS_VECTOR_VERSION(function)                                   \
  extern "C" [[gnu::simd("notinbranch")]] double function(double) noexcept; \
  extern "C" [[gnu::simd("notinbranch")]] float function##f(float) noexcept
YOKE_HAS_VECTOR_VERSION(exp);
YOKE_HAS_VECTOR_VERSION(tanh);
YOKE_HAS_VECTOR_VERSION(erf);
#undef YOKE_HAS_VECTOR_VERSION
#endif
#endif

namespace yoke::detail {

/// A vector register of `Bytes` bytes, seen as elements of type `T`.
template <class T, int Bytes>
struct Simd {
  typedef T Vector __attribute__((vector_size(Bytes)));  // NOLINT(modernize-use-using): GCC drops it from an alias
  static constexpr int lanes = Bytes / sizeof(T);
  static constexpr int registers = Bytes == 64 ? 32 : 16;

  static Vector load(const T* from) {
    Vector vector;
    std::memcpy(&vector, from, Bytes);
    return vector;
  }
  static void store(T* to, const Vector& vector) { std::memcpy(to, &vector, Bytes); }
  static T sum(const Vector& vector) {
    if constexpr (lanes == 2) {
      return vector[0] + vector[1];
    } else {
      using Half = Simd<T, Bytes / 2>;
      const auto* halves = reinterpret_cast<const T*>(&vector);
      return Half::sum(Half::load(halves) + Half::load(halves + lanes / 2));
    }
  }
};

/// The widest vectors that this processor has, in bytes. Tests lower it to reach the other versions.
extern std::atomic<int> vector_bytes;

template <int Bytes, class Body>
void call_with_width(const Body& body) {
  if constexpr (requires { body(); }) {
    body();
  } else {
    body.template operator()<Bytes>();
  }
}

#ifdef __x86_64__
template <class Body>
[[gnu::target("avx512f,avx512vl,avx512bw,avx512dq,fma"), gnu::flatten]] void with_avx512(const Body body) {
  call_with_width<64>(body);
}

template <class Body>
[[gnu::target("avx2,fma"), gnu::flatten]] void with_avx2(const Body body) {
  call_with_width<32>(body);
}
#endif

/// Runs `body`, and everything it inlines, as compiled for the widest vectors that this processor has.
/// `body` is `[=] {...}` for loops that the compiler vectorises, or `[=]<int Bytes> {...}` to use `Simd<T, Bytes>`.
template <class Body>
void vectorized(const Body& body) {
#ifdef __x86_64__
  const int bytes = vector_bytes.load(std::memory_order_relaxed);
  if (bytes == 64) return with_avx512(body);
  if (bytes == 32) return with_avx2(body);
#endif
  call_with_width<16>(body);
}

/// Calls `body(i)` for each i in [0, count), inside `vectorized`. The calls must be independent. A function's locals,
/// unlike those of the loop itself, stay in registers.
template <class Body>
void across(Index count, const Body& body) {
#pragma omp simd
  for (Index i = 0; i < count; ++i) body(i);
}

/// The least number of cheap operations that is worth waking a team's other threads for.
inline constexpr Index team_grain = 8192;

/// Calls `body(i)` for each i in [0, count), vectorised and shared among the team. The calls must be independent.
template <class Body>
void for_each(CpuContext& context, Index count, const Body& body) {
  context.parallel_for(count, team_grain, [&](Index first, Index last, int) {
    vectorized([=] {
#pragma omp simd
      for (Index i = first; i < last; ++i) body(i);
    });
  });
}

/// Calls `body(row)` for each row, shared among the team, with the loops inside it vectorised.
template <class Body>
void for_each_row(CpuContext& context, Index rows, Index work_per_row, const Body& body) {
  context.parallel_for(rows, team_grain / (work_per_row + 1) + 1, [&](Index first, Index last, int) {
    vectorized([=] {
      for (Index row = first; row < last; ++row) body(row);
    });
  });
}

}  // namespace yoke::detail
