#include "yoke/codelets/conv/conv2d_unrolled.hpp"

#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail {

template <class T>
void unroll(CpuContext& context, const Convolution& conv, int group, const T* x, T* patches) {
  const int depth = conv.channels / conv.groups;
  for_each_row(context, Index{conv.samples} * conv.out_rows, Index{conv.out_columns} * conv.patch(), [=](Index line) {
    const T* image = x + line / conv.out_rows * conv.in_image() + group * depth;
    T* to = patches + line * conv.out_columns * conv.patch();
    for (int j = 0; j < conv.out_columns; ++j) {
      for (int r = 0; r < conv.window.y.size; ++r) {
        for (int s = 0; s < conv.window.x.size; ++s, to += depth) {
          const int row = conv.window.y.input(line % conv.out_rows, r), column = conv.window.x.input(j, s);
          if (is_within(row, conv.rows) && is_within(column, conv.columns)) {
            std::copy_n(image + (Index{row} * conv.columns + column) * conv.channels, depth, to);
          } else {
            std::fill_n(to, depth, T{});
          }
        }
      }
    }
  });
}

template <class T>
void fold(CpuContext& context, const Convolution& conv, int group, const T* patches, T* dx) {
  const int depth = conv.channels / conv.groups;
  for_each_row(context, Index{conv.samples} * conv.rows, Index{conv.columns} * conv.patch(), [=](Index line) {
    const T* of_sample = patches + line / conv.rows * conv.out_pixels() * conv.patch();
    T* sums = dx + line * conv.columns * conv.channels + group * depth;
    for (Index column = 0; column < conv.columns; ++column) std::fill_n(sums + column * conv.channels, depth, T{});
    for (int r = 0; r < conv.window.y.size; ++r) {
      const int i = conv.window.y.output(line % conv.rows, r, conv.out_rows);
      for (int j = 0; i >= 0 && j < conv.out_columns; ++j) {
        const T* from = of_sample + (Index{i} * conv.out_columns + j) * conv.patch() + r * conv.window.x.size * depth;
        for (int s = 0; s < conv.window.x.size; ++s, from += depth) {
          const int column = conv.window.x.input(j, s);
          if (!is_within(column, conv.columns)) continue;
          for (int c = 0; c < depth; ++c) sums[Index{column} * conv.channels + c] += from[c];
        }
      }
    }
  });
}

YOKE_INSTANTIATE_UNROLL(CpuContext, float);
YOKE_INSTANTIATE_UNROLL(CpuContext, double);

}  // namespace yoke::detail
