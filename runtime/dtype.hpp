#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "yoke/runtime/bfloat16.hpp"

namespace yoke {

/// How elements are stored.
enum class DType { u8, u16, i32, i64, f32, f64, bf16, boolean };

/// How a model computes. Weights, sums and statistics are f32 unless it is `f64`.
enum class Precision {
  f32,
  tf32,  ///< a GPU's products round their inputs for the tensor cores
  bf16,  ///< products, and the values between them, are bf16
  f64,
  automatic,  ///< as PyTorch does by default: `tf32` in cuDNN's convolutions, and `f32` elsewhere
};

namespace detail {

inline constexpr const char* precision_names[] = {"f32", "tf32", "bf16", "f64", "auto"};

constexpr DType stored_type(Precision precision) { return precision == Precision::f64 ? DType::f64 : DType::f32; }

}  // namespace detail

/// The DType of a C++ type.
template <class T>
inline constexpr DType dtype_of = [] {
  using U = std::remove_const_t<T>;
  if constexpr (std::is_same_v<U, std::uint8_t>) return DType::u8;
  if constexpr (std::is_same_v<U, std::uint16_t>) return DType::u16;
  if constexpr (std::is_same_v<U, std::int32_t>) return DType::i32;
  if constexpr (std::is_same_v<U, std::int64_t>) return DType::i64;
  if constexpr (std::is_same_v<U, float>) return DType::f32;
  if constexpr (std::is_same_v<U, double>) return DType::f64;
  if constexpr (std::is_same_v<U, BFloat16>) return DType::bf16;
  if constexpr (std::is_same_v<U, bool>) return DType::boolean;
}();

/// Calls `visitor` with a zero of the C++ type that `dtype` stands for.
template <class Visitor>
constexpr decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
  if (dtype == DType::u8) return visitor(std::uint8_t{});
  if (dtype == DType::u16) return visitor(std::uint16_t{});
  if (dtype == DType::i32) return visitor(std::int32_t{});
  if (dtype == DType::i64) return visitor(std::int64_t{});
  if (dtype == DType::f32) return visitor(float{});
  if (dtype == DType::bf16) return visitor(BFloat16{});
  if (dtype == DType::boolean) return visitor(bool{});
  return visitor(double{});
}

constexpr bool is_floating(DType dtype) { return dtype == DType::f32 || dtype == DType::f64 || dtype == DType::bf16; }

/// Bytes per element.
constexpr std::size_t size_of(DType dtype) {
  return visit_dtype(dtype, [](auto zero) { return sizeof zero; });
}

constexpr std::string_view to_string(DType dtype) {
  constexpr std::string_view names[] = {"u8", "u16", "i32", "i64", "f32", "f64", "bf16", "bool"};
  return names[static_cast<int>(dtype)];
}

constexpr std::string_view to_string(Precision precision) {
  return detail::precision_names[static_cast<int>(precision)];
}

}  // namespace yoke
