#include "yoke/codelets/attention/fused_attention.hpp"
#include "yoke/codelets/attention/head_tiles.cuh"
#include "yoke/codelets/support/pack.cuh"

// A block keeps one tile of steps in registers, and walks over the tiles that it meets. In the backward pass some
// blocks keep queries and the others keys, so that no two add to one gradient.
namespace yoke::detail {
namespace {

/// The backward pass has twice the numbers to keep, so it takes the tile that it meets in halves.
constexpr int half_tile = tile_steps / 2;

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

/// A tile of queries with a tile of keys. The rows of the scores are the queries, unless it `IsTransposed`, and their
/// columns are `Steps` of the other tile.
template <int Steps, bool IsTransposed>
struct Meeting {
  using Scores = WarpSums<Steps>;
  int first_query, first_key, first_column = 0;

  /// Calls `body(block, i, own, key)` for a thread's scores. `own` is the query's place in its tile.
  template <class Body>
  __device__ void for_each(const Body& body) const {
    Scores::for_each([&](int block, int i) {
      const int row = Scores::row(i), column = first_column + Scores::column(block, i);
      body(block, i, IsTransposed ? column : row, first_key + (IsTransposed ? row : column));
    });
  }
};

template <int Width>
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
    if (threadIdx.x >= tile_steps) return;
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

  /// Whether this warp has any of the `count` steps that are left.
  __device__ static bool has_rows(int count) { return static_cast<int>(threadIdx.x / Warp::count * 16) < count; }

  /// Turns products into scores.
  template <class Scores, class Tiles>
  __device__ void score(Scores& p, const Tiles& tiles) const {
    Scores::for_each([&](int block, int i) { p.at[block][i] *= scale; });
    if (in.mask) {
      const int last = in.mask.extent(4) - 1;
      tiles.for_each([&](int block, int i, int own, int key) { p.at[block][i] += notes.masks[own][min(key, last)]; });
    }
    const int ahead = form.is_causal ? tiles.first_query : keys, queries_left = queries - tiles.first_query;
    if (tiles.first_key + tile_steps <= min(keys, ahead + 1) && queries_left >= tile_steps) return;
    tiles.for_each([&](int block, int i, int own, int key) {
      if (key >= keys || own >= queries_left || key > ahead + own) p.at[block][i] = -INFINITY;
    });
  }

  /// Turns products and the gradients of their weights into those weights and the gradients of the products.
  template <class Scores, class Tiles>
  __device__ void differentiate(Scores& p, Scores& dp, const Tiles& tiles) const {
    score(p, tiles);
    const auto with_dropout = [&](const auto& kept) {
      tiles.for_each([&](int block, int i, int own, int key) {
        const float probability = __expf(p.at[block][i] - notes.log_sums[own] - notes.roundings[own]),
                    factor = kept(own, key);
        p.at[block][i] = probability * factor;
        dp.at[block][i] = probability * (dp.at[block][i] * factor - notes.mean_gradients[own]);
      });
    };
    if (in.step) return with_dropout([&](int own, int key) { return in.kept(notes.seeds[own], key); });
    with_dropout([](int, int) { return 1.0F; });
  }

  __device__ void forward(const Place& at, BFloat16* y, float* log_sums) const {
    using Scores = WarpSums<tile_steps>;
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
      if (!has_rows(queries - at.first)) continue;
      const Meeting<tile_steps, false> tiles{at.first, first};
      Scores p = one.template products_with<tile_steps>(q);
      score(p, tiles);
      float largest[2] = {most[0], most[1]}, fade[2];
      Scores::for_each([&](int block, int i) { largest[i / 2] = fmaxf(largest[i / 2], p.at[block][i]); });
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        for (const int distance : {1, 2})
          largest[half] = fmaxf(largest[half], __shfl_xor_sync(~0U, largest[half], distance));
        fade[half] = __expf(most[half] - finite(largest[half]));
        most[half] = largest[half], sum[half] *= fade[half];
      }
      Scores::for_each(
          [&](int block, int i) { sum[i / 2] += p.at[block][i] = __expf(p.at[block][i] - finite(most[i / 2])); });
      if (in.step)
        tiles.for_each([&](int block, int i, int own, int key) { p.at[block][i] *= in.kept(notes.seeds[own], key); });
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
      if (!has_rows(queries - at.first)) continue;
#pragma unroll 1
      for (int part = 0; part < min(tile_steps, keys - first); part += half_tile) {
        auto p = one.template products_with<half_tile>(q, part), dp = other.template products_with<half_tile>(dy, part);
        differentiate(p, dp, Meeting<half_tile, false>{at.first, first, part});
        one.add_weighted(dp, dq, part);
      }
    }
    dq.for_each([&](int block, int i) { dq.at[block][i] *= scale; });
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
        if (!has_rows(keys - at.first)) continue;
#pragma unroll 1
        for (int part = 0; part < min(tile_steps, queries - first); part += half_tile) {
          auto p = one.template products_with<half_tile>(k, part),
               dp = other.template products_with<half_tile>(v, part);
          differentiate(p, dp, Meeting<half_tile, true>{first, at.first, part});
          other.add_weighted(p, dv, part);
          one.add_weighted(dp, dk, part);
        }
      }
    }
    dk.for_each([&](int block, int i) { dk.at[block][i] *= scale; });
    if (g.dk) dk.store(g.dk + form.k.at(at.stack, at.head, at.first), form.k.step, keys - at.first, features);
    if (g.dv) dv.store(g.dv + form.v.at(at.stack, at.head, at.first), form.v.step, keys - at.first, features);
  }
};

template <int Width>
__global__ void __launch_bounds__(tile_threads, Width <= 64 ? 4 : 2)
    flash_forward_kernel(const __grid_constant__ NarrowAttention in, BFloat16* y, float* log_sums) {
  __shared__ Tile<Width> one, other;
  __shared__ QueryNotes notes;
  await_earlier_kernels();
  Flash<Width>{in, one, other, notes}.forward({blockIdx.x, in.form.queries, in.form.heads}, y, log_sums);
}

template <int Width>
__global__ void __launch_bounds__(tile_threads, Width <= 32   ? 4
                                                : Width <= 64 ? 3
                                                              : 2)
    flash_backward_kernel(const __grid_constant__ NarrowAttention in, const BFloat16* y, const float* log_sums,
                          AttentionGradients<BFloat16> g, unsigned key_blocks) {
  __shared__ Tile<Width> one, other;
  __shared__ QueryNotes notes;
  await_earlier_kernels();
  const Flash<Width> flash{in, one, other, notes};
  if (blockIdx.x < key_blocks)
    return flash.key_gradients({blockIdx.x, in.form.keys, in.form.key_heads}, y, log_sums, g);
  flash.query_gradients({blockIdx.x - key_blocks, in.form.queries, in.form.heads}, y, log_sums, g);
}

constexpr Index widest = 128;

template <class Run>
void choose_kernel(const NarrowAttention& in, const Run& run) {
  if (in.form.features <= 32) return run.template operator()<32>();
  in.form.features <= 64 ? run.template operator()<64>() : run.template operator()<widest>();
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
  choose_kernel(in, [&]<int Width> { launch(context, flash_forward_kernel<Width>, shape, in, y, log_sums); });
}

void flash_attend_back(CudaContext& context, const NarrowAttention& in, const BFloat16* y, const float* log_sums,
                       const AttentionGradients<BFloat16>& g) {
  const unsigned key_blocks = g.dk || g.dv ? tiles_of(in.form, in.form.key_heads, in.form.keys) : 0;
  const LaunchShape shape{key_blocks + (g.dq ? tiles_of(in.form, in.form.heads, in.form.queries) : 0), tile_threads};
  choose_kernel(
      in, [&]<int Width> { launch(context, flash_backward_kernel<Width>, shape, in, y, log_sums, g, key_blocks); });
}

}  // namespace yoke::detail
