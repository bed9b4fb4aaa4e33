// Runs whole training steps of a small dense network with dense_network.cuh.

#include <algorithm>
#include <bit>
#include <tuple>
#include <utility>

#include "yoke/codelets/batch/gather.hpp"
#include "yoke/codelets/fused_kernels.hpp"
#include "yoke/codelets/matmul/dense.hpp"
#include "yoke/codelets/matmul/dense_network.cuh"

namespace yoke::detail {
namespace {

/// Beyond this many multiplications per pass in one block, kernels that use the whole GPU are faster.
constexpr Index most_block_work = 100'000;

template <class K>
using CallOf = decltype(std::declval<Parts>().take<K>());

/// Reads the calls of a step in order. Each method says whether they suit the kernel.
template <class T>
class DenseStep {
  using Network = DenseNetwork<T>;

 public:
  DenseStep(const Parts& calls, int repeats) : calls_(calls), repeats_(repeats) {}

  bool run(CudaContext& context) {
    return take_batch() && take_forward() && net_.loss.take(calls_) && take_backward() &&
           (finish<SgdRule>(context) || finish<MomentumRule>(context) || finish<AdagradRule>(context) ||
            finish<AdamRule>(context));
  }

 private:
  bool take_batch() {
    features_ = calls_.take<GatherFeatures<T>>();
    if (!features_) return false;
    labels_ = calls_.take<GatherRows<std::int32_t>>();
    if (!labels_) targets_ = calls_.take<GatherRows<T>>();
    const Index samples = std::get<Out<T, 2>>(*features_).extent(0);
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
      if (w.size() > most_block_work * most_cluster_blocks) return false;
      auto& layer = net_.layers[l];
      layer.inputs = static_cast<int>(w.extent(1)), layer.units = static_cast<int>(w.extent(0));
      layer.has_bias = static_cast<bool>(b), layer.activation = activation;
    }
    return net_.depth > 0;
  }

  bool take_backward() {
    for (int l = 0; l < net_.depth; ++l) calls_.take<DenseBackward<T>>();
    const auto call = calls_.take<Tally>();
    if (!call) return false;
    const auto& [score, totals, step, rates, schedule] = *call;
    net_.totals = totals.data, net_.step = step.data, net_.schedule = schedule.value;
    return true;
  }

  template <class Rule>
  bool take_updates() {
    for (int l = 0; l < net_.depth; ++l) {
      const auto call = calls_.take<Update<T, Rule>>();
      if (!call) return false;
      const auto& [w, dw, state, rates, squared_norm, settings] = *call;
      net_.settings = settings.value;
      net_.layers[l].parameters = w.data, net_.layers[l].state = state;
    }
    return true;
  }

  template <class Rule>
  bool finish(CudaContext& context) {
    if (!take_updates<Rule>()) return false;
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

  Parts calls_;
  int repeats_;
  Network net_{};
  CallOf<GatherFeatures<T>> features_;
  CallOf<GatherRows<std::int32_t>> labels_;
  CallOf<GatherRows<T>> targets_;
};

}  // namespace

bool run_dense_network(CudaContext& context, Parts parts, int repeats) {
  return DenseStep<float>(parts, repeats).run(context) || DenseStep<double>(parts, repeats).run(context);
}

}  // namespace yoke::detail
