#pragma once

#include "yoke/runtime/dtype.hpp"
#include "yoke/runtime/shape.hpp"

namespace yoke {

/// What a codelet does with a tensor.
enum class Access { read, write, read_write };

/// A tensor as a codelet's body sees it: row-major elements in the memory of the worker that runs the body.
/// A tensor with more than `Rank` axes has its leading axes merged, so rank 1 sees any tensor as flat.
template <class T, int Rank, Access Mode>
struct View {
  T* data = nullptr;
  Index extents[Rank] = {};
  DType dtype = DType::f32;

  /// False when the caller passed an empty Tensor for an optional argument.
  YOKE_HOST_DEVICE explicit operator bool() const { return data != nullptr; }
  YOKE_HOST_DEVICE Index extent(int axis) const { return extents[axis]; }
  YOKE_HOST_DEVICE Index size() const {
    Index count = 1;
    for (const Index extent : extents) count *= extent;
    return count;
  }
  /// The element at a flat position.
  YOKE_HOST_DEVICE auto& operator[](Index position) const { return data[position]; }
  /// The element at one index per axis.
  template <class... Indices>
  YOKE_HOST_DEVICE auto& operator()(Indices... indices) const {
    static_assert(sizeof...(Indices) == Rank, "give one index per axis");
    Index position = 0;
    int axis = 0;
    ((position = position * extents[axis++] + indices), ...);
    return data[position];
  }
};

/// An argument that is only read. `In<void>` accepts every stored type; its `dtype` says which came.
template <class T, int Rank = 1>
using In = View<const T, Rank, Access::read>;
/// An argument whose every element is written, and whose old contents are undefined.
template <class T, int Rank = 1>
using Out = View<T, Rank, Access::write>;
/// An argument that is read and updated.
template <class T, int Rank = 1>
using InOut = View<T, Rank, Access::read_write>;

/// An argument that does not affect how long a body takes, such as a seed, or a table of any size that is only sampled.
/// Floating-point values never count.
template <class T>
struct Untimed {
  T value;
};

}  // namespace yoke
