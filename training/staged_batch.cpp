#include "yoke/training/staged_batch.hpp"

#include <algorithm>
#include <cstddef>

#include <fmt/core.h>

#include "yoke/graph/operations/batch.hpp"
#include "yoke/graph/operations/views.hpp"
#include "yoke/runtime/arena.hpp"
#include "yoke/runtime/starpu/storage.hpp"
#include "yoke/training/targets.hpp"

namespace yoke::detail {
namespace {

std::vector<Array> arrays_of(const Batch& batch, const std::vector<Array>& shared) {
  std::vector<Array> arrays = batch.inputs;
  arrays.insert(arrays.end(), {batch.targets, batch.lengths});
  arrays.insert(arrays.end(), shared.begin(), shared.end());
  return arrays;
}

}  // namespace

std::vector<Shape> sample_shapes(const Model& model, const Batch& batch) {
  const std::vector<NamedInput> wanted = model.architecture().named_inputs();
  if (batch.inputs.size() != wanted.size())
    throw InputError(
        fmt::format("the model takes {} inputs, but the batch has {}", wanted.size(), batch.inputs.size()));
  const Shape& first = batch.inputs[0].shape();
  if (batch.inputs[0].size() == 0 || first.rank() == 0) throw InputError("the batch has no samples");
  std::vector<Shape> samples;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const Shape& given = batch.inputs[i].shape();
    Shape expected = wanted[i].shape.batched(first[0]);
    if (expected[1] == any_steps && given.rank() == 3 && given[1] > 0) expected[1] = given[1];
    samples.push_back(expected.sample());
    if (given == expected) continue;
    throw InputError(fmt::format("the batch's '{}' must have shape {}, with the samples first, not {}", wanted[i].name,
                                 to_string(expected), to_string(given)));
  }
  return samples;
}

Batch checked_batch(const Model& model, const Shape& output, const Batch& batch) {
  const Shape& first = batch.inputs[0].shape();
  const Array lengths = checked_lengths(batch.lengths, first);
  return {batch.inputs, checked_targets(model, output, batch.targets, first[0], lengths), lengths};
}

StagedBatch::StagedBatch(const Runtime& runtime, const Batch& example, const std::vector<Array>& shared)
    : inputs_(example.inputs.size()) {
  const std::vector<Array> arrays = arrays_of(example, shared);
  std::size_t bytes = aligned(sizeof(Header));
  for (const Array& array : arrays) bytes += aligned(array.bytes().size());
  const auto storage = std::make_shared<Storage>(runtime.engine(), bytes);
  bytes = aligned(sizeof(Header));
  for (const Array& array : arrays) {
    arrays_.push_back(array ? Tensor(storage, array.dtype(), array.shape(), bytes) : Tensor());
    bytes += aligned(array.bytes().size());
  }
  write(example, {}, shared);
}

void StagedBatch::write(const Batch& batch, const Header& header, const std::vector<Array>& shared) const {
  storage()->write(0, std::as_bytes(std::span(&header, 1)));
  const std::vector<Array> arrays = arrays_of(batch, shared);
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    if (arrays[i]) storage()->write(arrays_[i].offset(), arrays[i].bytes());
  }
}

BatchValues StagedBatch::add_to(Graph& graph) const {
  graph.origin = {"batch"};
  set_step(graph, {storage(), DType::i64, {1}, offsetof(Header, step)});
  std::vector<Value> values;
  values.reserve(arrays_.size());
  for (const Tensor& tensor : std::span(arrays_).first(inputs_ + 2))
    values.push_back(tensor ? graph.leaf({tensor.shape().sample(), tensor.dtype()}, tensor) : Value());
  graph.lengths = values.back();
  return {{values.begin(), values.end() - 2}, values[values.size() - 2]};
}

Value StagedBatch::rates(Graph& graph) const {
  return graph.leaf({{rate_count}, DType::f64, Batching::shared},
                    {storage(), DType::f64, {rate_count}, offsetof(Header, rates)});
}

Value StagedBatch::earlier_share(Graph& graph) const {
  return graph.leaf({{}, DType::f64, Batching::shared}, {storage(), DType::f64, {1}, offsetof(Header, earlier_share)});
}

std::vector<Value> for_model(const std::vector<Value>& inputs) {
  std::vector<Value> converted;
  converted.reserve(inputs.size());
  for (const Value& input : inputs) converted.push_back(convert(input, MemoryLayout::usual(input.rank())));
  if (const Value lengths = inputs[0].graph().lengths) converted[0] = set_lengths(converted[0], lengths);
  return converted;
}

}  // namespace yoke::detail
