#include "yoke/codelets/conv/conv2d_depthwise.hpp"
#include "yoke/codelets/support/pack.cuh"

// A thread has four neighbouring channels of a strip of pixels along a row, so each pixel that it loads serves several
// taps. Neighbouring threads have neighbouring channels.
namespace yoke::detail {
namespace {

constexpr int lanes = 4, strip = 4;
using Floats = Pack<float, lanes>;

__device__ void multiply_add(Floats& sums, const Floats& a, const Floats& b) {
#pragma unroll
  for (int l = 0; l < lanes; ++l) sums.at[l] += a.at[l] * b.at[l];
}

/// One row of an image, at a thread's channels. It is zero outside the image.
template <class S>
struct Line {
  S* first;
  unsigned columns, channels;

  __device__ Line(S* images, int sample, int row, int rows, int width, int depth, int channel)
      : first(images + (Index{sample} * rows + row) * width * depth + channel),
        columns(row >= 0 && row < rows ? width : 0),
        channels(depth) {}

  __device__ Floats operator[](unsigned column) const {
    Pack<std::remove_const_t<S>, lanes> stored{};
    if (column < columns) stored = load_pack<lanes>(first + column * channels);
    return {{stored.at[0], stored.at[1], stored.at[2], stored.at[3]}};
  }

  __device__ void store_strip(int start, const Floats (&values)[strip]) const {
#pragma unroll
    for (int j = 0; j < strip; ++j) {
      Pack<S, lanes> stored;
#pragma unroll
      for (int l = 0; l < lanes; ++l) store(stored.at[l], values[j].at[l]);
      if (const unsigned column = start + j; column < columns) store_pack(first + column * channels, stored);
    }
  }
};

/// Where a strip starts, in images of `rows` rows of `strips` strips.
struct Strip {
  int sample, row, column;

  __device__ Strip(unsigned number, unsigned rows, unsigned strips)
      : sample(number / strips / rows), row(number / strips % rows), column(number % strips * strip) {}
};

template <class S, int Size, int Stride>
struct Depthwise {
  static constexpr int reach = (strip - 1) * Stride + Size;
  /// The rows of the kernel whose gradients fit a thread's registers.
  static constexpr int rows_at_once = Size == 3 ? 3 : 1;

  Convolution conv;

  template <class E>
  __device__ Line<E> input(E* x, int sample, int row, int channel) const {
    return {x, sample, row, conv.rows, conv.columns, conv.channels, channel};
  }
  template <class E>
  __device__ Line<E> output(E* y, int sample, int row, int channel) const {
    return {y, sample, row, conv.out_rows, conv.out_columns, conv.channels, channel};
  }
  __device__ Floats weight(const float* taps, int r, int s, int channel) const {
    return load_pack<lanes>(taps + (r * Size + s) * conv.channels + channel);
  }

  __host__ __device__ int output_strips() const { return (conv.out_columns + strip - 1) / strip; }
  /// The input's strips start this far before its first column, so that the taps which meet a pixel are known.
  __host__ __device__ int lead() const { return conv.window.x.padding % Stride; }
  __host__ __device__ int input_strips() const { return (lead() + conv.columns + strip - 1) / strip; }

  /// Calls `visit(j, s, pixel)` for the input under tap `s` of the kernel's row `r`, for each output j of a strip.
  template <class Visit>
  __device__ void under(const S* x, const Strip& at, int r, int channel, const Visit& visit) const {
    const Line line = input(x, at.sample, at.row * Stride - conv.window.y.padding + r, channel);
    Floats pixels[reach];
#pragma unroll
    for (int i = 0; i < reach; ++i) pixels[i] = line[at.column * Stride - conv.window.x.padding + i];
#pragma unroll
    for (int tap = 0; tap < Size * strip; ++tap)
      visit(tap % strip, tap / strip, pixels[tap % strip * Stride + tap / strip]);
  }
};

template <class S, int Size, int Stride>
struct Convolve : Depthwise<S, Size, Stride> {
  const S* x;
  const float *taps, *b;
  S* y;

  __device__ void operator()(unsigned position) const {
    const unsigned packs = this->conv.channels / lanes, channel = position % packs * lanes;
    const Strip at(position / packs, this->conv.out_rows, this->output_strips());
    const Floats bias = b ? Floats{{b[channel], b[channel + 1], b[channel + 2], b[channel + 3]}} : Floats{};
    Floats sums[strip] = {bias, bias, bias, bias};
#pragma unroll(Size == 3 ? 3 : 1)
    for (int r = 0; r < Size; ++r)
      this->under(x, at, r, channel, [&](int j, int s, const Floats& pixel) {
        multiply_add(sums[j], pixel, this->weight(taps, r, s, channel));
      });
    this->output(y, at.sample, at.row, channel).store_strip(at.column, sums);
  }
};

template <class S, int Size, int Stride>
struct ConvolveBack : Depthwise<S, Size, Stride> {
  const S* dy;
  const float* taps;
  S* dx;

  __device__ void operator()(unsigned position) const {
    constexpr int before = (Size - 1) / Stride, outputs = before + (strip - 1) / Stride + 1;
    const Convolution& conv = this->conv;
    const unsigned packs = conv.channels / lanes, channel = position % packs * lanes;
    const Strip at(position / packs, conv.rows, this->input_strips());
    const int padded_row = at.row + conv.window.y.padding, start = at.column - this->lead();
    Floats sums[strip] = {};
#pragma unroll
    for (int step = 0; step <= before; ++step) {
      const int r = padded_row % Stride + step * Stride;
      if (r >= Size) break;
      const Line line = this->output(dy, at.sample, padded_row / Stride - step, channel);
      Floats pixels[outputs];
#pragma unroll
      for (int i = 0; i < outputs; ++i) pixels[i] = line[(start + conv.window.x.padding) / Stride - before + i];
#pragma unroll
      for (int tap = 0; tap < Size * strip; ++tap) {
        const int j = tap % strip, s = tap / strip;
        if ((j - s) % Stride == 0)
          multiply_add(sums[j], pixels[before + (j - s) / Stride], this->weight(taps, r, s, channel));
      }
    }
    this->input(dx, at.sample, at.row, channel).store_strip(start, sums);
  }
};

/// x picks the channels, y the strips and z the rows of the kernel. `partial` is [blocks along y, taps, channels].
template <class S, int Size, int Stride>
__global__ void __launch_bounds__(block_threads, 2)
    filter_gradients_kernel(Depthwise<S, Size, Stride> p, const S* x, const S* dy, float* partial) {
  constexpr int rows = Depthwise<S, Size, Stride>::rows_at_once;
  __shared__ Floats of_threads[Size][block_threads];
  const int channel = (blockIdx.x * blockDim.x + threadIdx.x) * lanes, first_row = blockIdx.z * rows;
  const unsigned strips = channel < p.conv.channels ? p.conv.samples * p.conv.out_rows * p.output_strips() : 0;
  await_earlier_kernels();
  Floats sums[rows][Size] = {};
  for (unsigned number = blockIdx.y * blockDim.y + threadIdx.y; number < strips; number += gridDim.y * blockDim.y) {
    const Strip at(number, p.conv.out_rows, p.output_strips());
    const Line line = p.output(dy, at.sample, at.row, channel);
    const Floats gradients[strip] = {line[at.column], line[at.column + 1], line[at.column + 2], line[at.column + 3]};
#pragma unroll
    for (int r = 0; r < rows; ++r)
      p.under(x, at, first_row + r, channel,
              [&](int j, int s, const Floats& pixel) { multiply_add(sums[r][s], pixel, gradients[j]); });
  }
#pragma unroll
  for (int r = 0; r < rows; ++r) {
    __syncthreads();
#pragma unroll
    for (int s = 0; s < Size; ++s) of_threads[s][threadIdx.y * blockDim.x + threadIdx.x] = sums[r][s];
    __syncthreads();
    if (threadIdx.y >= Size || strips == 0) continue;
    Floats total{};
    for (int y = 0; y < blockDim.y; ++y)
      multiply_add(total, of_threads[threadIdx.y][y * blockDim.x + threadIdx.x], {{1, 1, 1, 1}});
    store_pack(partial + ((blockIdx.y * Size + first_row + r) * Size + threadIdx.y) * p.conv.channels + channel, total);
  }
}

/// The filters as [taps, channels].
const float* by_tap(CudaContext& context, const Convolution& conv, const float* w) {
  float* const taps = context.workspace<float>(conv.w_size());
  const unsigned channels = conv.channels, count = conv.patch();
  for_each(context, conv.w_size(), [=] __device__(unsigned i) { taps[i] = w[i % channels * count + i / channels]; });
  return taps;
}

void add_up(CudaContext& context, const Convolution& conv, const float* partial, Index parts, float* dw) {
  const unsigned channels = conv.channels, count = conv.patch();
  sum_rows<float>(context, parts, conv.w_size(), LoadMatrix<float>{partial, conv.w_size()},
                  [=] __device__(unsigned i, float sum) { dw[i % channels * count + i / channels] = sum; });
}

/// Calls `run` with the version that suits the convolution, if there is one.
template <class S, class Run>
bool with_kernel(const Convolution& conv, bool is_aligned, const Run& run) {
  const auto& [y, x] = conv.window;
  if (conv.groups != conv.channels || conv.filters != conv.channels || y.size != x.size || y.stride != x.stride ||
      y.dilation * x.dilation != 1 || !is_aligned || std::max(conv.x_size(), conv.y_size()) >= Index{1} << 31) {
    return false;
  }
  const auto with_size = [&]<int Size> {
    if (conv.window.x.size != Size || conv.window.x.stride > 2) return false;
    conv.window.x.stride == 1 ? run(Depthwise<S, Size, 1>{conv}) : run(Depthwise<S, Size, 2>{conv});
    return true;
  };
  return with_size.template operator()<3>() || with_size.template operator()<5>() || with_size.template operator()<7>();
}

}  // namespace

template <class S>
bool depthwise_forward(CudaContext& context, const Convolution& conv, const S* x, const float* w, const float* b,
                       S* y) {
  return with_kernel<S>(
      conv, fits_packs<lanes>(conv.channels, x, y), [&]<int Size, int Stride>(const Depthwise<S, Size, Stride>& p) {
        for_each_position(context, Index{conv.samples} * conv.out_rows * p.output_strips() * (conv.channels / lanes),
                          Convolve<S, Size, Stride>{p, x, by_tap(context, conv, w), b, y});
      });
}

template <class S>
bool depthwise_backward(CudaContext& context, const Convolution& conv, const ConvolutionGradients<float, S>& g) {
  const int packs = conv.channels / lanes;
  return with_kernel<S>(conv, fits_packs<lanes>(conv.channels, g.x, g.dy, g.dx),
                        [&]<int Size, int Stride>(const Depthwise<S, Size, Stride>& p) {
                          if (g.dw) {
                            const Index tiles = divide_up(packs, Warp::count), across = divide_up(packs, tiles),
                                        down = block_threads / across, layers = Size / p.rows_at_once;
                            const Index parts = std::clamp<Index>(
                                2 * context.multiprocessors() / (tiles * layers), 1,
                                divide_up(Index{conv.samples} * conv.out_rows * p.output_strips(), down));
                            float* const partial = context.workspace<float>(parts * conv.w_size());
                            launch(context, filter_gradients_kernel<S, Size, Stride>,
                                   {dim3(tiles, parts, layers), dim3(across, down)}, p, g.x, g.dy, partial);
                            add_up(context, conv, partial, parts, g.dw);
                          }
                          if (!g.dx) return;
                          for_each_position(context, Index{conv.samples} * conv.rows * p.input_strips() * packs,
                                            ConvolveBack<S, Size, Stride>{p, g.dy, by_tap(context, conv, g.w), g.dx});
                        });
}

template bool depthwise_forward(CudaContext&, const Convolution&, const float*, const float*, const float*, float*);
template bool depthwise_forward(CudaContext&, const Convolution&, const BFloat16*, const float*, const float*,
                                BFloat16*);
template bool depthwise_backward(CudaContext&, const Convolution&, const ConvolutionGradients<float>&);
template bool depthwise_backward(CudaContext&, const Convolution&, const ConvolutionGradients<float, BFloat16>&);

}  // namespace yoke::detail
