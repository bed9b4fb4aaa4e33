// Recognises a task that is a whole training step of a small dense network, and runs it with dense_network.cuh.

#include <algorithm>
#include <bit>
#include <tuple>
#include <utility>

#include "yoke/codelets/batch/gather.hpp"
#include "yoke/codelets/matmul/dense.hpp"
#include "yoke/codelets/matmul/dense_network.cuh"
#include "yoke/runtime/call_fusion.hpp"

namespace yoke::detail {
namespace {

/// Beyond this many multiplications per pass in one block, kernels that use the whole GPU are faster.
constexpr Index most_block_work = 100'000;

template <class K>
using CallOf = decltype(std::declval<PendingCalls>().take<K>());

/// Reads the calls of a step in order. Each method says whether they were the expected ones, on the expected values.
template <class T>
class DenseStep {
  using Network = DenseNetwork<T>;

 public:
  DenseStep(const PendingCalls& calls, int repeats) : calls_(calls), repeats_(repeats) {}

  bool run(CudaContext& context) {
    return take_batch() && take_forward() && take_loss() && take_backward() && take_tally() &&
           (finish<SgdRule>(context) || finish<MomentumRule>(context) || finish<AdagradRule>(context) ||
            finish<AdamRule>(context));
  }

 private:
  /// Whether `read` is all of `written`, which nothing outside the task needs.
  template <class Written, class Read>
  bool flows(const Written& written, const Read& read) const {
    return written.data == read.data && written.size() == read.size() && (!written || calls_.is_local(written.data));
  }

  bool take_batch() {
    features_ = calls_.take<GatherFeatures<T>>();
    if (!features_) return false;
    labels_ = calls_.take<GatherRows<std::int32_t>>();
    if (!labels_) targets_ = calls_.take<GatherRows<T>>();
    outputs_[0] = std::get<Out<T, 2>>(*features_);
    const Index samples = outputs_[0].extent(0);
    net_.samples = samples;
    // Only whole batches follow each other without a gap.
    return samples <= Network::most_samples &&
           (repeats_ == 1 || samples == std::get<Untimed<BatchOrder>>(*features_).value.batch);
  }

  bool take_forward() {
    for (int& l = net_.depth; l < Network::most_layers; ++l) {
      const auto call = calls_.take<DenseForward<T>>();
      if (!call) break;
      const auto& [x, w, b, y, activation, precision] = *call;
      if (!flows(outputs_[l], x) || x.extent(0) != net_.samples || (b && b.data != w.data + w.size()) ||
          w.size() > most_block_work * most_cluster_blocks) {
        return false;
      }
      auto& layer = net_.layers[l];
      layer.inputs = static_cast<int>(w.extent(1)), layer.units = static_cast<int>(w.extent(0));
      layer.has_bias = static_cast<bool>(b), layer.activation = activation;
      weights_[l] = w;
      outputs_[l + 1] = y;
    }
    return net_.depth > 0;
  }

  bool take_loss() {
    const auto call = net_.loss.take(calls_);
    if (!call) return false;
    const auto& [y, labels, targets, score, dy, batch] = *call;
    score_ = score;
    gradient_ = dy;
    return flows(outputs_[net_.depth], y) &&
           (labels_ ? flows(std::get<2>(*labels_), labels) : targets_ && flows(std::get<2>(*targets_), targets));
  }

  bool take_backward() {
    for (int l = net_.depth - 1; l >= 0; --l) {
      const auto call = calls_.take<DenseBackward<T>>();
      if (!call) return false;
      const auto& [x, w, y, dy, dx, dw, db, activation, precision] = *call;
      if (w.data != weights_[l].data || !flows(gradient_, dy) || !calls_.is_local(dw.data)) return false;
      gradient_ = dx;
      weight_gradients_[l] = dw.data;
    }
    return !gradient_;
  }

  bool take_tally() {
    const auto call = calls_.take<Tally>();
    if (!call) return false;
    const auto& [score, totals, step, rates, schedule] = *call;
    net_.totals = totals.data, net_.step = step.data, net_.schedule = schedule.value;
    rates_ = rates;
    return score && flows(score_, score) && step.data == std::get<In<Index>>(*features_).data;
  }

  template <class Rule>
  bool take_updates() {
    for (int l = 0; l < net_.depth; ++l) {
      const auto call = calls_.take<Update<T, Rule>>();
      if (!call) return false;
      const auto& [w, dw, state, rates, squared_norm, settings] = *call;
      if (l == 0) net_.settings = settings.value;
      if (w.data != weights_[l].data || dw.data != weight_gradients_[l] || !flows(rates_, rates) || squared_norm ||
          settings.value != net_.settings) {
        return false;
      }
      net_.layers[l].parameters = w.data, net_.layers[l].state = state;
    }
    return calls_.empty();
  }

  template <class Rule>
  bool finish(CudaContext& context) {
    const PendingCalls updates = calls_;
    if (!take_updates<Rule>()) return calls_ = updates, false;
    const auto kernel = train_dense_network_kernel<T, Rule>;
    const ClusterLimits& limits = cluster_limits(context, kernel, Network::warps * Warp::count);
    net_.blocks = std::bit_floor<unsigned>(std::min(limits.blocks, net_.layers[0].units));
    if (net_.blocks == 0) return false;
    net_.lay_out();
    const LaunchShape shape{dim3(net_.blocks), Network::warps * Warp::count, net_.shared_values * sizeof(T),
                            static_cast<unsigned>(net_.blocks)};
    if (shape.shared_bytes > limits.shared_bytes || Index{net_.row_values} * net_.samples > most_block_work)
      return false;

    for (int done = 0; done < repeats_; done += Network::most_steps) {
      const Context::Scope scope(context);
      const int steps = std::min(repeats_ - done, +Network::most_steps);
      net_.x = gather<GatherFeatures<T>, T>(context, features_, steps);
      net_.labels = gather<GatherRows<std::int32_t>, std::int32_t>(context, labels_, steps);
      net_.targets = gather<GatherRows<T>, T>(context, targets_, steps);
      launch(context, kernel, shape, net_, steps);
    }
    return true;
  }

  /// Runs a gathering call, if there is one, for several steps at once.
  template <class K, class Element>
  static const Element* gather(CudaContext& context, CallOf<K> call, int steps) {
    if (!call) return nullptr;
    auto& gathered = std::get<Out<Element, 2>>(*call);
    gathered.data = context.workspace<Element>(gathered.size() * Network::most_steps);
    gathered.extents[0] *= steps;
    std::apply([&](const auto&... arguments) { K::cuda(context, arguments...); }, *call);
    return gathered.data;
  }

  PendingCalls calls_;
  int repeats_;
  Network net_{};
  CallOf<GatherFeatures<T>> features_;
  CallOf<GatherRows<std::int32_t>> labels_;
  CallOf<GatherRows<T>> targets_;
  Out<T, 2> outputs_[Network::most_layers + 1], gradient_;
  In<T, 2> weights_[Network::most_layers];
  const T* weight_gradients_[Network::most_layers] = {};
  Out<double> score_, rates_;
};

bool train_dense_network(CudaContext& context, PendingCalls calls, int repeats) {
  return DenseStep<float>(calls, repeats).run(context) || DenseStep<double>(calls, repeats).run(context);
}

const CudaFusion fusion(train_dense_network);

}  // namespace
}  // namespace yoke::detail
