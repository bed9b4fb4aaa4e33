#pragma once

#include <cstring>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "yoke/config.hpp"
#include "yoke/runtime/context.hpp"
#include "yoke/runtime/tensor.hpp"
#include "yoke/runtime/view.hpp"

namespace yoke {

/// One operation: a `name`, a body `static void cpu(CpuContext&, ...)` and, to run on GPUs, a body
/// `static void cuda(CudaContext&, ...)` with the same parameters. `In`, `Out` and `InOut` parameters take tensors;
/// the others take plain values. Access modes, argument packing and the performance model all follow from this.
template <class K>
concept Codelet = requires {
  std::string_view(K::name);
  K::cpu;
};

namespace detail {

inline constexpr bool with_cuda = YOKE_WITH_CUDA;

struct Call;
struct FusedKernel;

/// A codelet with its types erased. `memory` holds the address of each operand on the worker.
struct Bodies {
  std::string_view name;
  void (*cpu)(CpuContext&, const Call&, void* const* memory);
  void (*cuda)(CudaContext&, const Call&, void* const* memory);
  std::uint64_t version;  ///< changes whenever the bodies are rebuilt
};

struct Operand {
  Tensor tensor;  ///< its shape has the rank of the parameter
  Access access;
};

/// The part of a training step that a call belongs to.
enum class Phase { other, forward, backward, sum, update };

/// One use of a codelet, as plain data.
struct Call {
  const Bodies* bodies = nullptr;
  std::vector<Operand> operands;
  std::vector<std::byte> values;
  std::uint64_t footprint = 0;  ///< equal for calls that take equally long
  std::string label;            ///< the layer and pass, such as "0.forward"
  Phase phase = Phase::other;
  double flops = 0;     ///< zero if the call is bound by memory, or its cost is not known
  Index position = -1;  ///< among the calls that were recorded for its step
  /// The kernels that can do this call together with those recorded after it, and how many calls each does.
  std::vector<std::pair<const FusedKernel*, int>> fusions;

  void add_operand(const Tensor& tensor, Access access, int rank, const DType* dtype, bool timed);
  void add_value(const void* value, std::size_t bytes, bool timed);
};

/// A hash of the linker's build id for the program or library that holds `address`.
std::uint64_t build_id_at(const void* address);

/// Reads a call's arguments back in order.
struct ArgumentCursor {
  const Operand* operand;
  void* const* memory;
  const std::byte* value;
};

template <class T>
inline constexpr bool is_untimed = std::is_floating_point_v<T>;
template <class T>
inline constexpr bool is_untimed<Untimed<T>> = true;

/// How a parameter of a body is given, stored and read back: a plain value here, a tensor below.
template <class T>
struct Parameter {
  static_assert(std::is_trivially_copyable_v<T> && !std::is_pointer_v<T>, "a codelet takes views and plain values");
  static_assert(is_untimed<T> || std::has_unique_object_representations_v<T>,
                "a struct with padding or floating-point members cannot key a performance model: wrap it in Untimed");
  using Argument = T;

  static void pack(Call& call, const T& value) { call.add_value(&value, sizeof value, !is_untimed<T>); }
  static T unpack(ArgumentCursor& cursor) {
    T value;
    std::memcpy(&value, cursor.value, sizeof value);
    cursor.value += sizeof value;
    return value;
  }
};

template <class T, int Rank, Access Mode>
struct Parameter<View<T, Rank, Mode>> {
  using Argument = Tensor;

  static void pack(Call& call, const Tensor& tensor, bool timed = true) {
    if constexpr (std::is_void_v<T>) {
      call.add_operand(tensor, Mode, Rank, nullptr, timed);
    } else {
      call.add_operand(tensor, Mode, Rank, &dtype_of<T>, timed);
    }
  }
  static View<T, Rank, Mode> unpack(ArgumentCursor& cursor) {
    const Tensor& tensor = cursor.operand++->tensor;
    View<T, Rank, Mode> view{.data = static_cast<T*>(*cursor.memory++), .dtype = tensor.dtype()};
    for (int axis = 0; axis < Rank; ++axis) view.extents[axis] = tensor.shape()[axis];
    return view;
  }
};

template <class T, int Rank, Access Mode>
struct Parameter<Untimed<View<T, Rank, Mode>>> {
  using Timed = Parameter<View<T, Rank, Mode>>;
  using Argument = Tensor;

  static void pack(Call& call, const Tensor& tensor) { Timed::pack(call, tensor, false); }
  static Untimed<View<T, Rank, Mode>> unpack(ArgumentCursor& cursor) { return {Timed::unpack(cursor)}; }
};

template <Codelet K, class Signature = std::decay_t<decltype(K::cpu)>>
struct Binding;

template <Codelet K, class... P>
struct Binding<K, void (*)(CpuContext&, P...)> {
  template <class WorkerContext, void (*Body)(WorkerContext&, P...)>
  static void invoke(WorkerContext& context, const Call& call, void* const* memory) {
    [[maybe_unused]] ArgumentCursor cursor{call.operands.data(), memory, call.values.data()};
    // Braces, unlike a function call, evaluate from left to right.
    std::apply([&](const auto&... arguments) { Body(context, arguments...); },
               std::tuple<std::remove_cvref_t<P>...>{Parameter<std::remove_cvref_t<P>>::unpack(cursor)...});
  }

  static Call make(const typename Parameter<std::remove_cvref_t<P>>::Argument&... arguments) {
    static const Bodies bodies = [] {
      Bodies erased{K::name, invoke<CpuContext, K::cpu>, nullptr, build_id_at(reinterpret_cast<void*>(+K::cpu))};
      if constexpr (with_cuda && requires { K::cuda; }) erased.cuda = invoke<CudaContext, K::cuda>;
      return erased;
    }();
    Call call{.bodies = &bodies, .footprint = hash_of(bodies.name, bodies.version), .label = std::string(bodies.name)};
    (Parameter<std::remove_cvref_t<P>>::pack(call, arguments), ...);
    return call;
  }
};

/// Checks the arguments against the codelet's parameters and packs them.
template <Codelet K, class... Arguments>
Call make_call(const Arguments&... arguments) {
  return Binding<K>::make(arguments...);
}

}  // namespace detail
}  // namespace yoke
