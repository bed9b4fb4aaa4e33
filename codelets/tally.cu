#include "yoke/codelets/launch.cuh"
#include "yoke/codelets/tally.hpp"

namespace yoke::detail {

void Tally::cuda(CudaContext& context, In<double> score, InOut<double> totals, InOut<Index> step, Out<double> rates,
                 Untimed<RateSchedule> schedule) {
  for_each(context, 1, [=] __device__(Index) { apply(score, totals, step, rates, schedule.value); });
}

}  // namespace yoke::detail
