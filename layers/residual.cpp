#include "yoke/layers/residual.hpp"

#include <fmt/core.h>

#include "yoke/codelets/elementwise/sum.hpp"
#include "yoke/layers/compact.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {

Shape Residual::set_up(Setup& setup) const {
  if (layers.empty()) throw InputError("'layers' is empty; give it the layers whose output is added to the shortcut's");
  const Shape main = setup.sequence("layers", layers), bypass = setup.sequence("shortcut", shortcut);
  if (main == bypass) return main;
  throw InputError(shortcut.empty() ? fmt::format("its layers give {0}, which cannot be added to its input {1}; make "
                                                  "them keep the shape, or add a 'shortcut' that gives {0}",
                                                  to_string(main), to_string(bypass))
                                    : fmt::format("its layers give {} but its shortcut gives {}; make them agree",
                                                  to_string(main), to_string(bypass)));
}

Recorded Residual::record(Pass& pass, const Tensor& x) const {
  const Recorded main = pass.sequence("layers", x), bypass = pass.sequence("shortcut", x);
  const Tensor y = pass.like(main.y);
  detail::call_on<detail::Sum>(pass, main.y, bypass.y, Tensor(), Tensor(), y);
  return {y, [=](Pass& back, const Tensor& dy) {
            const Tensor through_main = main.backward(back, dy), through_bypass = bypass.backward(back, dy);
            Tensor dx = back.input_gradient(x);
            if (dx) detail::call_on<detail::Sum>(back, through_main, through_bypass, Tensor(), Tensor(), dx);
            return dx;
          }};
}

}  // namespace yoke
