#pragma once

#include "yoke/codelets/batch/gather.hpp"

namespace yoke::detail {

/// How images are moved at random: by up to `reach` pixels along each axis, and mirrored half the time if `flip`.
struct Jitter {
  int reach, flip;
};

/// One image's move. It depends only on the seed, the step and the image's place in the whole batch.
struct ImageMove {
  int down, right;
  bool mirrored;

  YOKE_HOST_DEVICE static ImageMove draw(Jitter jitter, const BatchOrder& order, Index step, Index in_shard) {
    const Random random = Random(order.seed).at(for_augmentation).at(step).at(order.shard_offset + in_shard);
    const std::uint64_t places = 2 * jitter.reach + 1;
    return {static_cast<int>(random.at(0).bits() % places) - jitter.reach,
            static_cast<int>(random.at(1).bits() % places) - jitter.reach,
            jitter.flip != 0 && random.at(2).bits() % 2 == 1};
  }

  /// Writes one pixel of the moved `image` [channels, height, width] to x[n], which is channels-last.
  template <class Stored, class T>
  YOKE_HOST_DEVICE void copy_pixel(const Stored* image, In<T> scale, In<T> shift, Out<T, 4> x, Index n, int row,
                                   int column) const {
    const Index height = x.extent(1), width = x.extent(2), channels = x.extent(3);
    const Index from_row = row + down, from_column = (mirrored ? width - 1 - column : column) + right;
    const bool is_inside = from_row >= 0 && from_row < height && from_column >= 0 && from_column < width;
    for (Index c = 0; c < channels; ++c) {
      const Index entry = scale.size() == 1 ? 0 : (row * width + column) * channels + c;
      const T raw = is_inside ? static_cast<T>(image[(c * height + from_row) * width + from_column]) : T{0};
      x(n, row, column, c) = raw * scale[entry] + shift[entry];
    }
  }
};

/// `GatherFeatures` for images that are cropped and flipped at random before they are scaled, so that what a crop
/// brings in from beyond the edge is a stored zero.
template <class T>
struct GatherAugmented {
  static constexpr auto name = "gather_augmented";
  static void cpu(CpuContext&, Untimed<In<void>> features, In<T> scale, In<T> shift, In<Index> step, Out<T, 4> x,
                  Jitter jitter, Untimed<BatchOrder> order);
  static void cuda(CudaContext&, Untimed<In<void>> features, In<T> scale, In<T> shift, In<Index> step, Out<T, 4> x,
                   Jitter jitter, Untimed<BatchOrder> order);
};

}  // namespace yoke::detail
