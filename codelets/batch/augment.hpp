#pragma once

#include <cmath>

#include "yoke/codelets/batch/gather.hpp"

namespace yoke::detail {

/// How images are moved at random: by up to `reach` pixels along each axis, and mirrored half the time if `flip`. If it
/// `zooms`, a part of each is first stretched to the whole size.
struct Jitter {
  int reach, flip, zooms;
};

/// Along one axis, the pixels that are stretched to the whole image.
struct Span {
  int first, count;

  /// In 256ths, so that every device gets the same result.
  struct Blend {
    int near, far, share;
  };
  YOKE_HOST_DEVICE Blend at(int pixel, int pixels) const {
    const Index centre = (Index{2} * pixel + 1) * count * 128 / pixels - 128;
    const auto place = static_cast<int>(centre < 0 ? 0 : centre), near = place / 256;
    return {first + near, first + (near + 1 < count ? near + 1 : near), place % 256};
  }
};

/// One image's move. It depends only on the seed, the step and the image's place in the whole batch.
struct ImageMove {
  int down, right;
  bool mirrored;
  int height, width;
  Span rows, columns;

  YOKE_HOST_DEVICE static ImageMove draw(Jitter jitter, const BatchOrder& order, Index step, Index in_shard, int height,
                                         int width) {
    const Random random = Random(order.seed).at(for_augmentation).at(step).at(order.shard_offset + in_shard);
    const std::uint64_t places = 2 * jitter.reach + 1;
    ImageMove move{static_cast<int>(random.at(0).bits() % places) - jitter.reach,
                   static_cast<int>(random.at(1).bits() % places) - jitter.reach,
                   jitter.flip != 0 && random.at(2).bits() % 2 == 1,
                   height,
                   width,
                   {0, height},
                   {0, width}};
    for (int attempt = 0; jitter.zooms && attempt < 10 && !move.try_zoom(random.at(3 + attempt));) ++attempt;
    return move;
  }

  /// Takes 8% to 100% of the area, with sides in a ratio from 3:4 to 4:3, if that fits.
  YOKE_HOST_DEVICE bool try_zoom(const Random& random) {
    const double area = (0.08 + 0.92 * random.at(0).uniform()) * height * width,
                 ratio = std::pow(4.0 / 3, 2 * random.at(1).uniform() - 1);
    const auto tall = static_cast<int>(std::round(std::sqrt(area / ratio))),
               wide = static_cast<int>(std::round(std::sqrt(area * ratio)));
    if (tall < 1 || tall > height || wide < 1 || wide > width) return false;
    rows = {static_cast<int>(random.at(2).bits() % (height - tall + 1)), tall};
    columns = {static_cast<int>(random.at(3).bits() % (width - wide + 1)), wide};
    return true;
  }

  YOKE_HOST_DEVICE bool zooms() const { return rows.count < height || columns.count < width; }

  /// One channel of one pixel of the moved image, in the type that it is stored in.
  template <class Stored>
  YOKE_HOST_DEVICE Stored value(const Stored* plane, int row, int column) const {
    row += down, column = (mirrored ? width - 1 - column : column) + right;
    if (row < 0 || row >= height || column < 0 || column >= width) return Stored{};
    if (!zooms()) return plane[row * width + column];
    const Span::Blend y = rows.at(row, height), x = columns.at(column, width);
    using Sum = std::conditional_t<std::is_integral_v<Stored>, Index, double>;
    const auto line = [&](int at) {
      return Sum(plane[at * width + x.near]) * (256 - x.share) + Sum(plane[at * width + x.far]) * x.share;
    };
    const Sum sum = line(y.near) * (256 - y.share) + line(y.far) * y.share;
    if constexpr (std::is_integral_v<Stored>) {
      return static_cast<Stored>((sum + 32768) >> 16);
    } else {
      return static_cast<Stored>(sum / 65536);
    }
  }

  /// Writes one pixel of the moved `image` [channels, height, width] to x[n], which is channels-last.
  template <class Stored, class T>
  YOKE_HOST_DEVICE void copy_pixel(const Stored* image, In<T> scale, In<T> shift, Out<T, 4> x, Index n, int row,
                                   int column) const {
    const Index channels = x.extent(3);
    for (Index c = 0; c < channels; ++c) {
      const Index entry = scale.size() == 1 ? 0 : (row * width + column) * channels + c;
      x(n, row, column, c) =
          static_cast<T>(value(image + c * height * width, row, column)) * scale[entry] + shift[entry];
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
