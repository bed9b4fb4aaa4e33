#pragma once

#include <cstdint>

#include <cuda_pipeline.h>

#include "yoke/codelets/elementwise/activation.hpp"
#include "yoke/codelets/loss/fused_loss.cuh"
#include "yoke/codelets/support/cluster.cuh"
#include "yoke/codelets/support/pack.cuh"
#include "yoke/codelets/update/update.hpp"

// Many training steps of a small dense network in one kernel, whose cluster keeps the weights and the optimiser's
// state in shared memory. The blocks share out the first layer's units. Each holds all of the later layers and repeats
// the others' work on them, to the same bits, so a step needs a single exchange: the first layer's outputs.
namespace yoke::detail {

/// Members that end in `_at` are positions in shared memory, counted in T.
template <class T>
struct DenseNetwork {
  static constexpr int most_layers = dense_network_layers, warps = 16, most_samples = warps, most_steps = 256;

  /// A unit's row holds its weights, its bias and then zeros; an input row ends in a one, if there is a bias.
  struct Layer {
    T* parameters;  ///< the weights, then the biases
    InOut<T, 2> state;
    int inputs, units;
    bool has_bias;
    FusedActivation activation;
    int pitch, rows_at, dz_at;
    int x_in_frame;
  };

  Layer layers[most_layers + 1];  ///< after the last, one whose inputs are the network's outputs
  int depth, samples, blocks;
  FusedLoss<T> loss;
  RateSchedule schedule;
  UpdateSettings settings;
  double* totals;
  Index* step;

  // The batches of all steps, one after another, with either labels or targets.
  const T *x, *targets;
  const std::int32_t* labels;

  /// All layers' rows come first, then their state. Two frames, which hold a step's values, take turns.
  int row_values, frames_at, frame_values, targets_in_frame, shared_values;

  void lay_out() {
    const auto take = [](int& used, Index count) {
      const int start = used;
      used += round_up(count, pack_lanes<T>);
      return start;
    };
    layers[depth].inputs = layers[depth - 1].units;
    row_values = frame_values = 0;
    for (int l = 0; l <= depth; ++l) {
      Layer& layer = layers[l];
      layer.pitch = round_up(layer.inputs + layer.has_bias, pack_lanes<T>);
      layer.rows_at = take(row_values, divide_up(layer.units, l == 0 ? blocks : 1) * layer.pitch);
      layer.x_in_frame = take(frame_values, samples * layer.pitch);
    }
    targets_in_frame = take(frame_values, samples * layers[depth].inputs);
    shared_values = row_values * (1 + state_rows());
    frames_at = take(shared_values, 2 * frame_values);
    for (int l = 0; l < depth; ++l) layers[l].dz_at = take(shared_values, samples * layers[l].units);
  }

  YOKE_HOST_DEVICE int state_rows() const { return layers[0].state ? layers[0].state.extent(0) : 0; }
};

/// One block's part in training a DenseNetwork. Every thread calls every method.
template <class T, class Rule>
class DenseNetworkBlock {
  using Network = DenseNetwork<T>;
  using Layer = Network::Layer;
  using Values = Pack<T, pack_lanes<T>>;

 public:
  struct Shared {
    ClusterExchange exchange;
    double rates[Network::most_steps][rate_count];
    Score scores[Network::most_samples];
  };

  __device__ DenseNetworkBlock(const Network& network, Shared& shared, T* values)
      : net_(network),
        shared_(shared),
        values_(values),
        first_unit_(network.layers[0].units * blockIdx.x / network.blocks),
        own_units_(network.layers[0].units * (blockIdx.x + 1) / network.blocks - first_unit_) {}

  __device__ void train(int steps) {
    clear();
    shared_.exchange.open(net_.blocks);
    await_earlier_kernels();
    for_each_parameter(net_.depth,
                       [](T& held, const T& stored) { __pipeline_memcpy_async(&held, &stored, sizeof(T)); });
    fetch_batch(0);
    const Index first_step = *net_.step;
    if (threadIdx.x < steps) net_.schedule.write_rates(first_step + threadIdx.x, shared_.rates[threadIdx.x]);

    Score score{};
    for (int step = 0; step < steps; ++step) {
      __pipeline_wait_prior(0);
      __syncthreads();
      if (step + 1 < steps) fetch_batch(step + 1);
      forward(step);
      if (warp_ < net_.samples) score += score_sample(frame_of(step), warp_);
      __syncthreads();
      backward(frame_of(step));
      update(frame_of(step), {net_.settings, {shared_.rates[step]}, {}});
    }
    if (Warp::lane() == 0) shared_.scores[warp_] = score;
    __syncthreads();

    for_each_parameter(blockIdx.x == 0 ? net_.depth : 1, [](const T& held, T& stored) { stored = held; });
    if (blockIdx.x == 0 && threadIdx.x == 0) {
      for (int n = 1; n < net_.samples; ++n) score += shared_.scores[n];
      net_.totals[0] += score.loss, net_.totals[1] += score.correct;
      *net_.step = first_step + steps;
    }
    shared_.exchange.close(net_.blocks);
  }

 private:
  __device__ int first_unit(int l) const { return l == 0 ? first_unit_ : 0; }
  __device__ int held_units(int l) const { return l == 0 ? own_units_ : net_.layers[l].units; }
  __device__ T* frame_of(int step) const { return values_ + net_.frames_at + (step & 1) * net_.frame_values; }
  __device__ static Values& pack_at(T* place) { return *reinterpret_cast<Values*>(place); }

  __device__ void clear() const {
    for (int i = threadIdx.x; i < net_.shared_values; i += blockDim.x) values_[i] = 0;
    __syncthreads();
    for (int l = 0; l < net_.depth && threadIdx.x < 2 * net_.samples; ++l) {
      const Layer& layer = net_.layers[l];
      if (layer.has_bias) frame_of(threadIdx.x)[layer.x_in_frame + threadIdx.x / 2 * layer.pitch + layer.inputs] = 1;
    }
  }

  /// Calls `visit(in shared memory, in global memory)` for the parameters of the first layers, and for their state.
  template <class Visit>
  __device__ void for_each_parameter(int layers, const Visit& visit) const {
    for (int l = 0; l < layers; ++l) {
      const Layer& layer = net_.layers[l];
      for (int row = warp_; row < held_units(l); row += Network::warps) {
        for (int i = Warp::lane(); i < layer.inputs + layer.has_bias; i += Warp::count) {
          const int unit = first_unit(l) + row, held = layer.rows_at + row * layer.pitch + i;
          const int stored = i < layer.inputs ? unit * layer.inputs + i : layer.units * layer.inputs + unit;
          visit(values_[held], layer.parameters[stored]);
          for (int k = 0; k < net_.state_rows(); ++k)
            visit(values_[(1 + k) * net_.row_values + held], layer.state(k, stored));
        }
      }
    }
  }

  /// Starts the copy of a step's batch into its frame.
  __device__ void fetch_batch(int step) const {
    const Layer& layer = net_.layers[0];
    T* frame = frame_of(step);
    const auto fetch = [step]<class Value>(Value* to, const Value* all_steps, int count, int first, int per_step) {
#pragma unroll 1
      for (int i = threadIdx.x; i < count; i += blockDim.x)
        __pipeline_memcpy_async(to + i, all_steps + (step * per_step + first + i), sizeof(Value));
    };
#pragma unroll 1
    for (int n = 0; n < net_.samples; ++n)
      fetch(frame + n * layer.pitch, net_.x, layer.inputs, n * layer.inputs, net_.samples * layer.inputs);
    const int targets = net_.samples * net_.layers[net_.depth].inputs;
    if (net_.labels) {
      fetch(reinterpret_cast<std::int32_t*>(frame + net_.targets_in_frame), net_.labels, net_.samples, 0, net_.samples);
    } else {
      fetch(frame + net_.targets_in_frame, net_.targets, targets, 0, targets);
    }
    __pipeline_commit();
  }

  /// Calls `store(place in the frame, output)` on a whole warp for each sample and held unit.
  template <class Store>
  __device__ void apply_layer(int l, T* frame, const Store& store) const {
    const Layer &layer = net_.layers[l], &next = net_.layers[l + 1];
    const int pitch = layer.pitch;
#pragma unroll 1
    for (int row = warp_; row < held_units(l); row += Network::warps) {
#pragma unroll 1
      for (int n = 0; n < net_.samples; ++n) {
        T *w = values_ + layer.rows_at + row * pitch, *x = frame + layer.x_in_frame + n * pitch;
        Values sums{};
#pragma unroll 2
        for (int i = Warp::lane() * pack_lanes<T>; i < pitch; i += Warp::count * pack_lanes<T>) {
          const Values weights = pack_at(w + i), inputs = pack_at(x + i);
          for (int k = 0; k < pack_lanes<T>; ++k) sums.at[k] += weights.at[k] * inputs.at[k];
        }
        for (int k = 1; k < pack_lanes<T>; ++k) sums.at[0] += sums.at[k];
        store(frame + next.x_in_frame + n * next.pitch + first_unit(l) + row,
              value_of(layer.activation, Warp::sum(sums.at[0])));
      }
    }
  }

  __device__ void forward(int step) const {
    apply_layer(0, frame_of(step), [&](T* place, T y) {
      if (Warp::lane() < net_.blocks) shared_.exchange.send(net_.blocks, step, Warp::lane(), place, y);
    });
    shared_.exchange.receive(net_.blocks, step, net_.samples * net_.layers[0].units * sizeof(T));
#pragma unroll 1
    for (int l = 1; l < net_.depth; ++l) {
      apply_layer(l, frame_of(step), [](T* place, T y) {
        if (Warp::lane() == 0) *place = y;
      });
      __syncthreads();
    }
  }

  /// On one warp. Also gives the last layer's dz.
  __device__ Score score_sample(T* frame, int n) const {
    const Layer &last = net_.layers[net_.depth - 1], &outputs = net_.layers[net_.depth];
    const T *y = frame + outputs.x_in_frame + n * outputs.pitch, *targets = frame + net_.targets_in_frame;
    T* dz = values_ + last.dz_at + n * last.units;
    const LossRow<T> row{y, last.units, net_.labels ? reinterpret_cast<const std::int32_t*>(targets)[n] : 0,
                         net_.labels ? nullptr : targets + n * last.units, dz};
    return net_.loss.score(row, last.activation);
  }

  /// Gives the other layers' dz, for the held units.
  __device__ void backward(const T* frame) const {
#pragma unroll 1
    for (int l = net_.depth - 1; l > 0; --l) {
      const Layer &layer = net_.layers[l], &before = net_.layers[l - 1];
#pragma unroll 1
      for (int row = warp_; row < held_units(l - 1); row += Network::warps) {
        const int i = first_unit(l - 1) + row;
#pragma unroll 1
        for (int n = 0; n < net_.samples; ++n) {
          T sum = 0;
#pragma unroll 1
          for (int o = Warp::lane(); o < layer.units; o += Warp::count)
            sum += values_[layer.dz_at + n * layer.units + o] * values_[layer.rows_at + o * layer.pitch + i];
          sum = gradient_of(before.activation, frame[layer.x_in_frame + n * layer.pitch + i], Warp::sum(sum));
          if (Warp::lane() == 0) values_[before.dz_at + n * before.units + i] = sum;
        }
      }
      __syncthreads();
    }
  }

  /// The gradients are never stored.
  __device__ void update(T* frame, const UpdateFactors<T>& factors) const {
    const InOut<T, 2> state{values_ + net_.row_values, {net_.state_rows(), net_.row_values}};
#pragma unroll 1
    for (int l = 0; l < net_.depth; ++l) {
      const Layer& layer = net_.layers[l];
      const int pitch = layer.pitch, units = layer.units;
#pragma unroll 1
      for (int row = warp_; row < held_units(l); row += Network::warps) {
        const T* dz = values_ + layer.dz_at + first_unit(l) + row;
        T* x = frame + layer.x_in_frame;
        const T first_dz = dz[0];
#pragma unroll 1
        for (int i = Warp::lane() * pack_lanes<T>; i < pitch; i += Warp::count * pack_lanes<T>) {
          const int at = layer.rows_at + row * pitch + i;
          Values w = pack_at(values_ + at), dw = pack_at(x + i);
          for (int k = 0; k < pack_lanes<T>; ++k) dw.at[k] *= first_dz;
#pragma unroll 1
          for (int n = 1; n < net_.samples; ++n) {
            const Values inputs = pack_at(x + n * pitch + i);
            for (int k = 0; k < pack_lanes<T>; ++k) dw.at[k] += dz[n * units] * inputs.at[k];
          }
          for (int k = 0; k < pack_lanes<T>; ++k)
            w.at[k] = factors.template updated<Rule>(w.at[k], dw.at[k], state, at + k);
          pack_at(values_ + at) = w;
        }
      }
    }
  }

  const Network& net_;
  Shared& shared_;
  T* values_;
  int first_unit_, own_units_;  // of the first layer
  int warp_ = threadIdx.x / Warp::count;
};

template <class T, class Rule>
__global__ void __launch_bounds__(DenseNetwork<T>::warps* Warp::count, 1)
    train_dense_network_kernel(const __grid_constant__ DenseNetwork<T> network, int steps) {
#if __CUDA_ARCH__ >= 900
  extern __shared__ __align__(16) unsigned char values[];
  __shared__ typename DenseNetworkBlock<T, Rule>::Shared shared;
  DenseNetworkBlock<T, Rule>(network, shared, reinterpret_cast<T*>(values)).train(steps);
#endif
}

}  // namespace yoke::detail
