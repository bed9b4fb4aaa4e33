#pragma once

#include <algorithm>
#include <type_traits>

#include "yoke/runtime/context.hpp"
#include "yoke/runtime/view.hpp"

// Between f32 and bf16.
namespace yoke::detail {

template <class From, class To>
void convert(CpuContext&, const From* from, To* to, Index count);
template <class From, class To>
void convert(CudaContext&, const From* from, To* to, Index count);

template <class From, class To>
struct Convert {
  static constexpr auto name = std::is_same_v<To, float> ? "from_bf16" : "to_bf16";

  template <class WorkerContext>
  static void body(WorkerContext& context, In<From> x, Out<To> y) {
    convert(context, x.data, y.data, y.size());
  }
  static constexpr auto cpu = body<CpuContext>;
  static constexpr auto cuda = body<CudaContext>;
};

/// `data` if it has type `T`, and otherwise a copy in the workspace.
template <class T, class WorkerContext, class S>
const T* read_as(WorkerContext& context, const S* data, Index count) {
  if constexpr (std::is_same_v<T, S>) {
    return data;
  } else {
    T* copy = context.template workspace<T>(count);
    convert(context, data, copy, count);
    return copy;
  }
}

/// Lets `write(T*)` fill `data`, through the workspace if it has another type. A null `data` is passed on.
template <class T, class WorkerContext, class S, class Write>
void write_as(WorkerContext& context, S* data, Index count, const Write& write) {
  if constexpr (std::is_same_v<T, S>) {
    write(data);
  } else {
    T* copy = data ? context.template workspace<T>(count) : nullptr;
    write(copy);
    if (data) convert(context, copy, data, count);
  }
}

/// Runs a body that is written for f32 on arguments of which some are views of bf16, through copies in the workspace.
template <class WorkerContext, class Body>
void call_widened(WorkerContext& context, const Body& body) {
  body(context);
}

template <class WorkerContext, class Body, class First, class... Rest>
void call_widened(WorkerContext& context, const Body& body, const First& first, const Rest&... rest) {
  const auto go_on = [&](const auto& wide) {
    call_widened(context, [&](WorkerContext& on, const auto&... others) { body(on, wide, others...); }, rest...);
  };
  const auto widened = [&]<class E, int Rank, Access Mode, class F>(View<E, Rank, Mode> narrow, F* data) {
    View<F, Rank, Mode> wide{data};
    std::copy_n(narrow.extents, Rank, wide.extents);
    return wide;
  };
  if constexpr (requires { requires std::is_same_v<decltype(first.data), const BFloat16*>; }) {
    go_on(widened(first, first ? read_as<float>(context, first.data, first.size()) : nullptr));
  } else if constexpr (requires { requires std::is_same_v<decltype(first.data), BFloat16*>; }) {
    write_as<float>(context, first.data, first.size(), [&](float* data) { go_on(widened(first, data)); });
  } else {
    go_on(first);
  }
}

}  // namespace yoke::detail
