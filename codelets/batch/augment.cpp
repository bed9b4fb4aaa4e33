#include "yoke/codelets/batch/augment.hpp"

#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail {

template <class T>
void GatherAugmented<T>::cpu(CpuContext& context, Untimed<In<void>> features, In<T> scale, In<T> shift, In<Index> step,
                             Out<T, 4> x, Jitter jitter, Untimed<BatchOrder> order) {
  const Index values = x.size() / x.extent(0);
  visit_dtype(features.value.dtype, [&]<class Stored>(Stored) {
    context.parallel_for(x.extent(0), team_grain / values + 1, [&](Index first, Index last, int) {
      for (Index n = first; n < last; ++n) {
        const Stored* image = static_cast<const Stored*>(features.value.data) + order.value.sample(step[0], n) * values;
        const ImageMove move = ImageMove::draw(jitter, order.value, step[0], n, x.extent(1), x.extent(2));
        for (int row = 0; row < x.extent(1); ++row) {
          for (int column = 0; column < x.extent(2); ++column) move.copy_pixel(image, scale, shift, x, n, row, column);
        }
      }
    });
  });
}

YOKE_INSTANTIATE(GatherAugmented);

}  // namespace yoke::detail
