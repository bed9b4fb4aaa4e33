#pragma once

#include "yoke/layers/all.hpp"
#include "yoke/layers/architecture.hpp"

namespace yoke::test {

/// What a Staged layer does besides copying its input.
struct Staging {
  int first_call_ms = 0;
  int call_us = 0;
  int wrong_worker = -1;
  int wrong_pass = 0;  ///< 0 for forward, 1 for backward
};

struct StagedCopy {
  static constexpr auto name = "staged_copy";
  static void cpu(CpuContext& context, In<float, 2> x, Out<float, 2> y, In<float> handed, Out<float> to_hand,
                  Staging staging, int pass);
};

/// y = x, with a fault or a cost that is known. Its forward pass hands `luggage` values to its backward pass.
struct Staged {
  Staging staging;
  Index luggage = 1;

  static constexpr auto type = "<b>staged</b>";
  Shape set_up(Setup& setup) const { return setup.input(); }
  Recorded record(Pass& pass, const Tensor& x) const {
    const Tensor y = pass.like(x), handed = pass.temporary({luggage});
    pass.call<StagedCopy>(x, y, Tensor(), handed, staging, 0);
    return {y, [handed, chosen = staging](Pass& back, const Tensor& dy) {
              Tensor dx = back.like(dy);
              back.call<StagedCopy>(dy, dx, handed, Tensor(), chosen, 1);
              return dx;
            }};
  }
};

/// A small network whose layer 1 is `layer`.
inline Architecture around(const Staged& layer) { return {{4}, {Dense{.units = 4}, layer, Dense{.units = 3}}}; }

}  // namespace yoke::test
