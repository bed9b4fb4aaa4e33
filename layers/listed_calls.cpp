#include "yoke/layers/listed_calls.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include <fmt/core.h>

#include "yoke/codelets/elementwise/formulas.hpp"
#include "yoke/graph/operations/attention.hpp"
#include "yoke/graph/operations/batch.hpp"
#include "yoke/graph/operations/batch_norm.hpp"
#include "yoke/graph/operations/dropout.hpp"
#include "yoke/graph/operations/elementwise.hpp"
#include "yoke/graph/operations/recurrent.hpp"
#include "yoke/graph/operations/take.hpp"
#include "yoke/graph/operations/views.hpp"
#include "yoke/layers/network.hpp"

namespace yoke::detail {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
constexpr bool is_optional = false;
template <class T>
constexpr bool is_optional<std::optional<T>> = true;

/// JSON has no numbers for these three.
double number_of(const Json& json) {
  if (json.is_number()) return json;
  return json == "inf" ? INFINITY : json == "-inf" ? -INFINITY : json == "nan" ? NAN : json.get<double>();
}

/// The JSON library would convert any number, whatever it loses.
template <class Integer>
Integer integer_of(const Json& json) {
  const bool fits = json.is_number_unsigned() ? std::in_range<Integer>(json.get<std::uint64_t>())
                                              : json.is_number_integer() && std::in_range<Integer>(json.get<Index>());
  if (!fits) throw InputError(fmt::format("{:.40} is not a whole number of {} bits", json.dump(), 8 * sizeof(Integer)));
  return json.get<Integer>();
}

template <class Integer>
std::vector<Integer> integers_of(const Json& json) {
  std::vector<Integer> integers;
  std::ranges::transform(json.get_ref<const Json::array_t&>(), std::back_inserter(integers), integer_of<Integer>);
  return integers;
}

/// A call's arguments, counted from 1. Those left out at the end are null.
struct Arguments {
  const Json& call;
  Scope& scope;
  const FindValue& find;

  Graph& graph() const { return scope.network().graph; }

  template <class T>
  T at(int position) const {
    static const Json left_out;
    const Json& json = position < std::ssize(call) ? call[position] : left_out;
    if constexpr (is_optional<T>) {
      return json.is_null() ? T() : at<typename T::value_type>(position);
    } else if constexpr (std::is_same_v<T, Value>) {
      return json.is_null() ? Value() : find(json);
    } else if constexpr (std::is_same_v<T, std::vector<Value>>) {
      T values;
      for (const std::string& name : json.get<std::vector<std::string>>()) values.push_back(find(name));
      return values;
    } else if constexpr (std::is_same_v<T, ValueOrNumber>) {
      return json.is_string() && json.get<std::string>().starts_with('%') ? T(find(json)) : T(number_of(json));
    } else if constexpr (std::is_same_v<T, double>) {
      return number_of(json);
    } else if constexpr (std::is_same_v<T, DType>) {
      return listed_dtype(json, graph().real());
    } else if constexpr (std::is_same_v<T, Shape>) {
      return listed_shape(json);
    } else if constexpr (std::is_same_v<T, int> || std::is_same_v<T, Index>) {
      return integer_of<T>(json);
    } else if constexpr (std::is_same_v<T, std::vector<int>> || std::is_same_v<T, std::vector<Index>>) {
      return integers_of<typename T::value_type>(json);
    } else if constexpr (std::is_same_v<T, Size2>) {
      return json.is_array() ? Size2(integer_of<int>(json.at(0)), integer_of<int>(json.at(1)))
                             : Size2(integer_of<int>(json));
    } else if constexpr (std::is_same_v<T, Upsampling>) {
      return json == "nearest" ? Upsampling::nearest : Upsampling::bilinear;
    } else if constexpr (std::is_same_v<T, ops::ConvOptions>) {
      return {at<Size2>(position), at<Size2>(position + 1), at<Size2>(position + 2), at<int>(position + 3)};
    } else if constexpr (std::is_same_v<T, ops::AttentionOptions>) {
      return {at<bool>(position), at<std::optional<double>>(position + 1), at<double>(position + 2), scope.next_seed()};
    } else if constexpr (std::is_same_v<T, ops::CrossEntropyOptions>) {
      return {at<int>(position), at<std::optional<Index>>(position + 1), at<Value>(position + 2),
              at<std::optional<double>>(position + 3).value_or(0)};
    } else {
      static_assert(std::is_same_v<T, bool>);
      return json.get<T>();
    }
  }

  /// The entry of the state dict that an argument is. Throws InputError if it was computed.
  const ModelParameter& parameter(int position) const {
    const Network& network = scope.network();
    const auto found = std::ranges::find_if(network.parameters, [&, value = at<Value>(position)](const auto& one) {
      return network.find(one.name).is(value);
    });
    if (found == network.parameters.end()) throw InputError(fmt::format("its argument {} must be a buffer", position));
    return *found;
  }
};

using Listed = std::function<Value(const Arguments&)>;

/// Calls a function with the arguments in order. A struct of options takes one for each member.
template <class... Parameters>
Listed calling(Value (*function)(Parameters...)) {
  return [function](const Arguments& arguments) {
    return [&]<int... Position>(std::integer_sequence<int, Position...>) {
      return function(arguments.at<std::remove_cvref_t<Parameters>>(Position + 1)...);
    }(std::make_integer_sequence<int, sizeof...(Parameters)>{});
  };
}

/// After the operands may come the result's type, in which a floating-point one stands for the usual.
Listed primitive(Primitive applied) {
  return [applied](const Arguments& a) {
    std::vector<ValueOrNumber> operands;
    for (int k = 1; k <= arity(applied); ++k) operands.push_back(a.at<ValueOrNumber>(k));
    const auto dtype = a.at<std::optional<DType>>(arity(applied) + 1);
    return apply(a.graph(), applied, operands, dtype && is_floating(*dtype) ? std::nullopt : dtype);
  };
}

/// shape, type, numbers
Value listed_constant(const Arguments& a) {
  std::vector<double> numbers;
  std::ranges::transform(a.call.at(3), std::back_inserter(numbers), number_of);
  const auto shape = a.at<Shape>(1);
  if (shape.size() != std::ssize(numbers))
    throw InputError(fmt::format("shape {} does not hold {} numbers", to_string(shape), numbers.size()));
  const auto dtype = a.at<DType>(2);
  visit_dtype(dtype, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      const double end = std::ldexp(1, std::numeric_limits<T>::digits);
      for (const double number : numbers) {
        if (number != std::floor(number) || number >= end || number < (std::is_signed_v<T> ? -end : 0))
          throw InputError(fmt::format("{} is no value of {}", number, to_string(dtype)));
      }
    }
  });
  return constant(a.graph(), Array(shape, numbers).converted(dtype));
}

/// x, weight, bias, running mean, running variance, whether it uses the batch, momentum, eps. The channels are axis 1.
Value listed_batch_norm(const Arguments& a) {
  const auto x = a.at<Value>(1);
  const int axis = checked_axis(x, 1);
  const Shape channels{x.shape()[axis]};
  std::vector<Value> state(5);
  for (int i = 0; i < 4; ++i) state[i] = convert_weight("weights and statistics", a.at<Value>(i + 2), channels);
  bool uses_batch = a.at<bool>(6);
  if (!state[0] || !state[1]) throw InputError("it needs a weight and a bias");
  if (state[2] || state[3] || !uses_batch) {
    const std::string& name = a.parameter(4).name;
    a.parameter(5);
    uses_batch &= !a.scope.is_frozen(name.substr(0, name.rfind('.') + 1) + "weight");
  }
  return normalise_batch({a.at<double>(8), a.at<double>(7), uses_batch}, x, axis, state);
}

/// x, and the list of the cell's four weights. It gives every step.
template <auto Layer, Index Gates>
Value listed_recurrence(const Value& x, const std::vector<Value>& weights) {
  if (x.rank() != 2 || weights.size() != 4) throw InputError("it takes [steps,features], and four weights");
  const Index units = weights[1].shape()[checked_axis(weights[1], 1)], width = Gates * units;
  return Layer(x,
               {convert_weight("weight", weights[0], {width, x.shape()[1]}),
                convert_weight("weight", weights[1], {width, units}), convert_weight("bias", weights[2], {width}),
                convert_weight("bias", weights[3], {width})},
               true);
}

/// buffer, value
Value listed_assignment(const Arguments& a) {
  const Value value = ops::mean_over_batch(a.at<Value>(2));
  if (const ModelParameter& buffer = a.parameter(1); buffer.is_trained || buffer.type.shape != value.shape())
    throw InputError(fmt::format("{} is no buffer of shape {}", buffer.name, to_string(value.shape())));
  assign(a.at<Value>(1), value);
  return value;
}

const std::map<std::string, Listed>& operations() {
#define YOKE_PRIMITIVE(name, formula) {#name, primitive(Primitive::name)},
#define YOKE_OP(name) {#name, calling(ops::name)}
  // clang-format off
  static const std::map<std::string, Listed> table{
      YOKE_FOR_EACH_FORMULA(YOKE_PRIMITIVE)
      YOKE_OP(square), YOKE_OP(clamp), YOKE_OP(leaky_relu), YOKE_OP(silu), YOKE_OP(softplus), YOKE_OP(gelu),
      YOKE_OP(gelu_tanh), YOKE_OP(softmax), YOKE_OP(log_softmax),
      YOKE_OP(sum), YOKE_OP(mean), YOKE_OP(amax), YOKE_OP(amin), YOKE_OP(mean_over_batch),
      YOKE_OP(matmul), YOKE_OP(linear),
      YOKE_OP(reshape), YOKE_OP(permute), YOKE_OP(transpose), YOKE_OP(broadcast_to), YOKE_OP(detach),
      YOKE_OP(slice), YOKE_OP(concat), YOKE_OP(pad), YOKE_OP(take), YOKE_OP(gather), YOKE_OP(scatter_add),
      YOKE_OP(conv1d), YOKE_OP(conv2d), YOKE_OP(max_pool2d), YOKE_OP(avg_pool2d), YOKE_OP(adaptive_avg_pool2d),
      YOKE_OP(adaptive_max_pool2d), YOKE_OP(interpolate),
      YOKE_OP(layer_norm), YOKE_OP(rms_norm), YOKE_OP(group_norm),
      YOKE_OP(embedding), YOKE_OP(attention), YOKE_OP(rotary),
      YOKE_OP(cross_entropy), YOKE_OP(cross_entropies), YOKE_OP(mse_loss), YOKE_OP(l1_loss), YOKE_OP(bce_with_logits),
      {"rotate", calling(rotate)},
      {"lstm", calling(listed_recurrence<lstm, 4>)},
      {"gru", calling(listed_recurrence<gru, 3>)},
      {"constant", listed_constant},
      {"batch_norm", listed_batch_norm},
      {"assign", listed_assignment},
      {"batch_size", [](const Arguments& a) { return batch_size(a.graph()); }},
      {"cast", [](const Arguments& a) { return convert(a.at<Value>(1), a.at<Value>(1).type().layout, a.at<DType>(2)); }},
      {"dropout", [](const Arguments& a) { return dropout(a.at<Value>(1), a.at<double>(2), a.scope.next_seed()); }},
      {"uniform", [](const Arguments& a) {
         return uniform(a.graph(), a.at<Shape>(1), a.at<bool>(2) ? Batching::per_sample : Batching::shared,
                        a.scope.next_seed());
       }},
      {"in_range", [](const Arguments& a) {
         require_in_range({a.at<Value>(1), a.at<Index>(2), a.at<Index>(3), a.call.at(4).get_ref<const std::string&>(),
                           a.at<std::optional<Index>>(5)});
         return a.at<Value>(1);
       }},
      {"conv_transpose2d", [](const Arguments& a) {
         return ops::conv_transpose2d(a.at<Value>(1), a.at<Value>(2), a.at<Value>(3), a.at<ops::ConvOptions>(4),
                                      a.at<Size2>(8));
       }}};
  // clang-format on
#undef YOKE_OP
#undef YOKE_PRIMITIVE
  return table;
}

}  // namespace

Value apply_listed_call(const Json& call, Scope& scope, const FindValue& find) try {
  const auto operation = operations().find(call.at(0));
  if (operation == operations().end()) throw InputError(fmt::format("there is no operation {}", call[0].dump()));
  return operation->second({call, scope, find});
} catch (const Json::exception& error) {
  throw InputError(fmt::format("the call {:.80} is malformed: {}", call.dump(), error.what()));
}

Shape listed_shape(const Json& extents) { return Shape(integers_of<Index>(extents)); }

DType listed_dtype(const std::string& name, DType real) {
  for (int i = 0; i <= static_cast<int>(DType::boolean); ++i) {
    if (const auto dtype = static_cast<DType>(i); to_string(dtype) == name) return is_floating(dtype) ? real : dtype;
  }
  throw InputError(fmt::format("there is no type '{}'", name));
}

}  // namespace yoke::detail
