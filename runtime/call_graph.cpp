#include "yoke/runtime/call_graph.hpp"

#include <numeric>

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/starpu/storage.hpp"

namespace yoke::detail {

CallGraph::CallGraph(Runtime runtime, std::vector<Index> shard_sizes, bool fused, bool overflows)
    : runtime_(std::move(runtime)),
      shard_sizes_(std::move(shard_sizes)),
      fused_(fused),
      overflows_(overflows),
      next_sum_(shards()) {}

Samples CallGraph::samples(int shard) const {
  const auto before = [&](int end) { return std::reduce(shard_sizes_.begin(), shard_sizes_.begin() + end); };
  const Index batch = before(shards());
  return shard == whole_batch ? Samples{0, batch, batch} : Samples{before(shard), shard_sizes_.at(shard), batch};
}

void CallGraph::label(std::string label, Phase phase, double flops) {
  label_ = std::move(label);
  phase_ = phase;
  flops_ = flops;
}

Tensor CallGraph::temporary(DType dtype, const Shape& shape) const {
  return {std::make_shared<Storage>(runtime_.engine(), shape.size() * size_of(dtype), Storage::Role::temporary), dtype,
          shape};
}

Tensor CallGraph::sum_over_batch(const Tensor& partial) {
  if (partial.dtype() != DType::f32 && partial.dtype() != DType::f64) {
    throw InputError(fmt::format("{}: only f32 and f64 tensors can be summed over the batch", label_));
  }
  if (shards() == 1 || shard_ == whole_batch) return partial;
  const std::size_t position = next_sum_[shard_]++;
  if (position == sums_.size()) sums_.push_back({{}, temporary(partial.dtype(), partial.shape()), label_});
  Sum& sum = sums_[position];
  if (sum.total.shape() != partial.shape()) {
    throw InputError(fmt::format("{}: one shard sums {} over the batch where another sums {}", label_,
                                 to_string(partial.shape()), to_string(sum.total.shape())));
  }
  sum.parts.push_back(partial);
  return sum.total;
}

void CallGraph::fuse_from(std::size_t first, const FusedKernel& kernel) {
  auto& fusions = nodes_.at(first).call.fusions;
  fusions.emplace(fusions.begin(), &kernel, static_cast<int>(nodes_.size() - first));
}

void CallGraph::add(Call call) {
  call.position = std::ssize(nodes_);
  if (!label_.empty()) call.label = label_;
  call.phase = phase_;
  call.flops = flops_;
  nodes_.push_back({std::move(call), shard_});
}

}  // namespace yoke::detail
