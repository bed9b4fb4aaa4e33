#include "yoke/layers/transformer.hpp"

#include <algorithm>
#include <numbers>

#include <fmt/core.h>

#include "yoke/graph/operations/batch.hpp"
#include "yoke/graph/operations/dropout.hpp"
#include "yoke/graph/operations/recurrent.hpp"
#include "yoke/graph/operations/windows.hpp"
#include "yoke/layers/dense.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {
namespace {

using namespace detail;

constexpr Init unit_deviation{.spread = std::numbers::sqrt3};

void require_sequence(const Value& x) {
  if (x.rank() == 2) return;
  throw InputError(fmt::format("it takes sequences, [steps,features], but its input is {}; put an embedding before it",
                               to_string(x.shape())));
}

}  // namespace

Value Embedding::operator()(Scope& scope, const Value& x) const {
  require_at_least("tokens", tokens, 1);
  require_at_least("features", features, 1);
  // A model's input can leave its steps open only as [steps, 1].
  const Value listed = x.rank() == 2 && x.shape()[1] == 1 ? ops::reshape(x, {-1}) : x;
  return ops::embedding(scope.parameter("weight", {tokens, features}, unit_deviation), listed);
}

Value PositionEmbedding::operator()(Scope& scope, const Value& x) const {
  require_sequence(x);
  require_at_least("steps", steps, static_cast<double>(x.shape()[0]));
  return x + ops::slice(scope.parameter("weight", {steps, x.shape()[1]}, unit_deviation), 0, 0, x.shape()[0]);
}

Value Attention::operator()(Scope& scope, const std::vector<Value>& inputs) const {
  if (inputs.empty() || inputs.size() > 2)
    throw InputError(fmt::format("it takes one input, or two for cross-attention, but was given {}", inputs.size()));
  std::ranges::for_each(inputs, require_sequence);
  const Value &x = inputs.front(), &memory = inputs.back();
  const int features = static_cast<int>(x.shape()[1]), shared_heads = key_heads == 0 ? heads : key_heads;
  require_at_least("heads", heads, 1);
  require_at_least("key_heads", shared_heads, 1);
  require_chance("dropout", dropout);
  if (features % heads != 0 || heads % shared_heads != 0) {
    throw InputError(fmt::format("its {} 'heads' must divide the features of input {}, and 'key_heads' the heads",
                                 heads, to_string(x.shape())));
  }

  const int size = features / heads;
  const auto in_heads = [&](const std::string& name, const Value& from, int count) {
    return ops::transpose(ops::reshape(scope(name, Dense{count * size, bias}, from), {-1, count, size}), 0, 1);
  };
  Value q = in_heads("query", x, heads), k = in_heads("key", memory, shared_heads);
  const Value v = in_heads("value", memory, shared_heads), lengths = lengths_of(memory);
  if (rotary != 0) q = ops::rotary(q, rotary), k = ops::rotary(k, rotary);
  const Value y = ops::attention(q, k, v, lengths ? valid_steps(lengths) : Value(),
                                 {causal, {}, scope.training() ? dropout : 0, scope.next_seed()});
  return scope("output", Dense{features, bias}, ops::reshape(ops::transpose(y, 0, 1), {-1, features}));
}

}  // namespace yoke
