#include "experiments/staged_layer.hpp"

#include <thread>

#include <starpu.h>

namespace yoke::test {

void StagedCopy::cpu(CpuContext& context, In<float, 2> x, Out<float, 2> y, In<float>, Out<float> to_hand,
                     Staging staging, int pass) {
  context.cached(0, [&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(staging.first_call_ms));
    return true;
  });
  std::this_thread::sleep_for(std::chrono::microseconds(staging.call_us));

  const bool is_wrong = starpu_worker_get_id() == staging.wrong_worker && pass == staging.wrong_pass;
  for (Index i = 0; i < x.size(); ++i) y[i] = x[i] * (is_wrong ? 1.01F : 1);
  if (to_hand.data) to_hand[0] = 0;
}

}  // namespace yoke::test
