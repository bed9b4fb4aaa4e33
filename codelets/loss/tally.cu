#include "yoke/codelets/loss/tally.hpp"
#include "yoke/codelets/support/launch.cuh"

namespace yoke::detail {

void Tally::cuda(CudaContext& context, In<double> score, InOut<double> totals, InOut<Index> step, Out<double> rates,
                 Untimed<RateSchedule> schedule) {
  for_each(context, 1, [=] __device__(Index) { apply(score, totals, step, rates, schedule.value); });
}

}  // namespace yoke::detail
