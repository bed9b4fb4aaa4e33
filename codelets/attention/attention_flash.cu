#include "yoke/codelets/attention/fused_attention.hpp"
#include "yoke/codelets/attention/head_tiles.cuh"
#include "yoke/codelets/support/pack.cuh"

// A block keeps one tile of steps in registers, and walks over the tiles that it meets. In the backward pass some
// blocks keep queries and the others keys, so that no two add to one gradient.
namespace yoke::detail {
namespace {

using Scores = WarpSums<tile_steps>;

/// What the scores of a tile of queries need, in shared memory.
struct QueryNotes {
  const float* masks[tile_steps];
  std::uint32_t seeds[tile_steps];
  float log_sums[tile_steps], roundings[tile_steps], mean_gradients[tile_steps];
};

/// The tile that a block keeps.
struct Place {
  int first, head, stack;

  /// The last tiles come first, since causal queries there have the most work.
  __device__ Place(unsigned block, Index steps, Index heads) {
    const unsigned tiles = (steps + tile_steps - 1) / tile_steps, matrix = block / tiles;
    first = (tiles - 1 - block % tiles) * tile_steps;
    head = matrix % static_cast<unsigned>(heads), stack = matrix / static_cast<unsigned>(heads);
  }
};

/// `IsPlain` means that there is neither a mask nor dropout.
template <int Width, bool IsPlain>
struct Flash {
  const NarrowAttention& in;
  Tile<Width>&one, &other;
  QueryNotes& notes;
  const AttentionForm& form = in.form;
  int queries = form.queries, keys = form.keys, features = form.features;
  float scale = in.factors.scale;

  __device__ void load_keys(int stack, int key_head, int first) const {
    one.load(in.k + form.k.at(stack, key_head, first), form.k.step, keys - first, features);
    other.load(in.v + form.v.at(stack, key_head, first), form.v.step, keys - first, features);
  }

  __device__ void load_queries(int stack, int head, int first) const {
    one.load(in.q + form.q.at(stack, head, first), form.q.step, queries - first, features);
    if (IsPlain || threadIdx.x >= tile_steps) return;
    const int query = min(first + static_cast<int>(threadIdx.x), queries - 1);
    if (in.mask) notes.masks[threadIdx.x] = in.mask_of(stack, head, query);
    if (in.step) notes.seeds[threadIdx.x] = in.seed_of(stack, head, query);
  }

  /// The same with dy. A softmax's mean gradient is the product of y and dy, which two threads share.
  __device__ void load_queries(int stack, int head, int first, const BFloat16* y, const float* log_sums,
                               const BFloat16* dy) const {
    load_queries(stack, head, first);
    other.load(dy + form.y().at(stack, head, first), form.y().step, queries - first, features);
    const int own = threadIdx.x / 2, query = min(first + own, queries - 1);
    float sum = 0;
#pragma unroll
    for (int column = threadIdx.x % 2 * 8; column < Width; column += 16) {
      if (column >= features) break;
      const Index position = form.y().at(stack, head, query) + column;
      const Pack<BFloat16, 8> a = load_pack<8>(y + position), b = load_pack<8>(dy + position);
#pragma unroll
      for (int lane = 0; lane < 8; ++lane) sum += a.at[lane] * b.at[lane];
    }
    sum += __shfl_xor_sync(~0U, sum, 1);
    if (threadIdx.x % 2 == 0) return;
    const Index row = form.row(stack, head, query);
    notes.mean_gradients[own] = sum, notes.log_sums[own] = log_sums[row];
    notes.roundings[own] = in.mask ? log_sums[form.rows() + row] : 0;
  }

  __device__ int keys_seen_by(int first_query) const {
    return form.is_causal ? min(keys, first_query + tile_steps) : keys;
  }

  /// `own` is the query's place in its tile.
  __device__ float score(float product, int first_query, int own, int key) const {
    if (key >= keys || first_query + own >= queries || (form.is_causal && key > first_query + own)) return -INFINITY;
    return product * scale + (!IsPlain && in.mask ? notes.masks[own][in.mask.extent(4) > 1 ? key : 0] : 0);
  }
  __device__ float kept(int own, int key) const { return !IsPlain && in.step ? in.kept(notes.seeds[own], key) : 1; }

  /// Turns a product and the gradient of its weight into that weight and the gradient of the product.
  __device__ void differentiate(float& product, float& gradient, int first_query, int own, int key) const {
    const float p =
        __expf(score(product, first_query, own, key) - notes.log_sums[own] - (IsPlain ? 0 : notes.roundings[own]));
    const float factor = kept(own, key);
    product = p * factor;
    gradient = p * (gradient * factor - notes.mean_gradients[own]) * scale;
  }

  __device__ void forward(const Place& at, BFloat16* y, float* log_sums) const {
    load_queries(at.stack, at.head, at.first);
    await_tiles();
    const WarpRows<Width> q = one.own_rows();
    WarpSums<Width> result;
    float most[2] = {-INFINITY, -INFINITY}, sum[2] = {};
    const auto finite = [](float largest) { return largest == -INFINITY ? 0 : largest; };
    for (int first = 0; first < keys_seen_by(at.first); first += tile_steps) {
      __syncthreads();
      load_keys(at.stack, at.head / static_cast<int>(form.group_size()), first);
      await_tiles();
      Scores p = one.products_with(q);
      float largest[2] = {most[0], most[1]}, fade[2];
      Scores::for_each([&](int block, int i) {
        p.at[block][i] = score(p.at[block][i], at.first, Scores::row(i), first + Scores::column(block, i));
        largest[i / 2] = fmaxf(largest[i / 2], p.at[block][i]);
      });
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        for (const int distance : {1, 2})
          largest[half] = fmaxf(largest[half], __shfl_xor_sync(~0U, largest[half], distance));
        fade[half] = __expf(most[half] - finite(largest[half]));
        most[half] = largest[half], sum[half] *= fade[half];
      }
      Scores::for_each([&](int block, int i) {
        const float weight = __expf(p.at[block][i] - finite(most[i / 2]));
        sum[i / 2] += weight;
        p.at[block][i] = weight * kept(Scores::row(i), first + Scores::column(block, i));
      });
      result.for_each([&](int block, int i) { result.at[block][i] *= fade[i / 2]; });
      other.add_weighted(p, result);
    }
    float share[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      for (const int distance : {1, 2}) sum[half] += __shfl_xor_sync(~0U, sum[half], distance);
      share[half] = sum[half] == 0 ? 0 : 1 / sum[half];
      if (const int query = at.first + Scores::row(2 * half); query < queries && Warp::lane() % 4 == 0)
        store_log_sum(log_sums, form, form.row(at.stack, at.head, query), finite(most[half]), sum[half]);
    }
    result.for_each([&](int block, int i) { result.at[block][i] *= share[i / 2]; });
    result.store(y + form.y().at(at.stack, at.head, at.first), form.y().step, queries - at.first, features);
  }

  __device__ void query_gradients(const Place& at, const BFloat16* y, const float* log_sums,
                                  const AttentionGradients<BFloat16>& g) const {
    load_queries(at.stack, at.head, at.first, y, log_sums, g.dy);
    await_tiles();
    const WarpRows<Width> q = one.own_rows(), dy = other.own_rows();
    WarpSums<Width> dq;
    for (int first = 0; first < keys_seen_by(at.first); first += tile_steps) {
      __syncthreads();
      load_keys(at.stack, at.head / static_cast<int>(form.group_size()), first);
      await_tiles();
      Scores p = one.products_with(q), dp = other.products_with(dy);
      Scores::for_each([&](int block, int i) {
        differentiate(p.at[block][i], dp.at[block][i], at.first, Scores::row(i), first + Scores::column(block, i));
      });
      one.add_weighted(dp, dq);
    }
    dq.store(g.dq + form.q.at(at.stack, at.head, at.first), form.q.step, queries - at.first, features);
  }

  __device__ void key_gradients(const Place& at, const BFloat16* y, const float* log_sums,
                                const AttentionGradients<BFloat16>& g) const {
    load_keys(at.stack, at.head, at.first);
    await_tiles();
    const WarpRows<Width> k = one.own_rows(), v = other.own_rows();
    WarpSums<Width> dk, dv;
    const int group = form.group_size();
    for (int head = at.head * group; head < (at.head + 1) * group; ++head) {
      for (int first = form.is_causal ? at.first : 0; first < queries; first += tile_steps) {
        __syncthreads();
        load_queries(at.stack, head, first, y, log_sums, g.dy);
        await_tiles();
        Scores p = one.products_with(k), dp = other.products_with(v);
        Scores::for_each([&](int block, int i) {
          differentiate(p.at[block][i], dp.at[block][i], first, Scores::column(block, i), at.first + Scores::row(i));
        });
        other.add_weighted(p, dv);
        one.add_weighted(dp, dk);
      }
    }
    if (g.dk) dk.store(g.dk + form.k.at(at.stack, at.head, at.first), form.k.step, keys - at.first, features);
    if (g.dv) dv.store(g.dv + form.v.at(at.stack, at.head, at.first), form.v.step, keys - at.first, features);
  }
};

template <int Width, bool IsPlain>
__global__ void __launch_bounds__(tile_threads, Width <= 64 ? 4 : 2)
    flash_forward_kernel(const __grid_constant__ NarrowAttention in, BFloat16* y, float* log_sums) {
  __shared__ Tile<Width> one, other;
  __shared__ QueryNotes notes;
  await_earlier_kernels();
  Flash<Width, IsPlain>{in, one, other, notes}.forward({blockIdx.x, in.form.queries, in.form.heads}, y, log_sums);
}

template <int Width, bool IsPlain>
__global__ void __launch_bounds__(tile_threads, Width <= 32   ? 4
                                                : Width <= 64 ? 3
                                                              : 2)
    flash_backward_kernel(const __grid_constant__ NarrowAttention in, const BFloat16* y, const float* log_sums,
                          AttentionGradients<BFloat16> g, unsigned key_blocks) {
  __shared__ Tile<Width> one, other;
  __shared__ QueryNotes notes;
  await_earlier_kernels();
  const Flash<Width, IsPlain> flash{in, one, other, notes};
  if (blockIdx.x < key_blocks)
    return flash.key_gradients({blockIdx.x, in.form.keys, in.form.key_heads}, y, log_sums, g);
  flash.query_gradients({blockIdx.x - key_blocks, in.form.queries, in.form.heads}, y, log_sums, g);
}

constexpr Index widest = 128;

template <class Run>
void choose_kernel(const NarrowAttention& in, const Run& run) {
  const auto with_width = [&]<int Width> {
    in.mask || in.step ? run.template operator()<Width, false>() : run.template operator()<Width, true>();
  };
  if (in.form.features <= 32) return with_width.template operator()<32>();
  in.form.features <= 64 ? with_width.template operator()<64>() : with_width.template operator()<widest>();
}

unsigned tiles_of(const AttentionForm& form, Index heads, Index steps) {
  return form.stacks * heads * divide_up(steps, tile_steps);
}

}  // namespace

bool suits_tensor_cores(CudaContext& context, const NarrowAttention& in, std::initializer_list<const void*> others) {
  const AttentionForm& form = in.form;
  Index elements = form.features;
  for (const auto& [offset, stack, head, step] : {form.q, form.k, form.v}) elements |= offset | stack | head | step;
  const auto is_aligned = [](const void* address) { return reinterpret_cast<std::uintptr_t>(address) % 16 == 0; };
  return form.features == form.value_features && form.features <= widest && fits_packs<8>(elements, in.q, in.k, in.v) &&
         std::ranges::all_of(others, is_aligned) && has_bf16_cores(context);
}

void flash_attend(CudaContext& context, const NarrowAttention& in, BFloat16* y, float* log_sums) {
  const LaunchShape shape{tiles_of(in.form, in.form.heads, in.form.queries), tile_threads};
  choose_kernel(in, [&]<int Width, bool IsPlain> {
    launch(context, flash_forward_kernel<Width, IsPlain>, shape, in, y, log_sums);
  });
}

void flash_attend_back(CudaContext& context, const NarrowAttention& in, const BFloat16* y, const float* log_sums,
                       const AttentionGradients<BFloat16>& g) {
  const unsigned key_blocks = g.dk || g.dv ? tiles_of(in.form, in.form.key_heads, in.form.keys) : 0;
  const LaunchShape shape{key_blocks + (g.dq ? tiles_of(in.form, in.form.heads, in.form.queries) : 0), tile_threads};
  choose_kernel(in, [&]<int Width, bool IsPlain> {
    launch(context, flash_backward_kernel<Width, IsPlain>, shape, in, y, log_sums, g, key_blocks);
  });
}

}  // namespace yoke::detail
