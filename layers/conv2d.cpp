#include "yoke/layers/conv2d.hpp"

#include <fmt/core.h>

#include "yoke/codelets/conv/conv2d.hpp"
#include "yoke/layers/compact.hpp"
#include "yoke/layers/fused_records.hpp"
#include "yoke/layers/windows.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {

std::vector<Key> Conv2d::keys() {
  return {{"filters", &filters, Key::required},
          {"kernel", &kernel, Key::required},
          {"stride", &stride},
          {"padding", &padding},
          {"dilation", &dilation},
          {"groups", &groups},
          {"bias", &bias}};
}

Shape Conv2d::set_up(Setup& setup) const {
  Setup::require_at_least("filters", filters, 1);
  Setup::require_at_least("groups", groups, 1);
  const Shape output = detail::slide_over(setup, detail::window_of(*this), filters);
  const Index channels = setup.input()[0];
  if (channels % groups != 0 || filters % groups != 0) {
    throw InputError(
        fmt::format("{} groups must divide both the {} filters and the channels of input {}; change 'groups'", groups,
                    filters, to_string(setup.input())));
  }
  const Init init = Init::for_fan_in(channels / groups * kernel.height * kernel.width);
  setup.filter_parameter("weight", {filters, channels / groups, kernel.height, kernel.width}, init);
  if (bias) setup.parameter("bias", {filters}, init);
  return output;
}

Recorded Conv2d::record(Pass& pass, const Tensor& x) const { return detail::record_conv2d(pass, x, *this, false); }

Recorded detail::record_conv2d(Pass& pass, const Tensor& x, const Conv2d& conv, bool compacts) {
  const Conv2dSettings settings{window_of(conv), conv.groups, pass.precision()};
  const auto record = [&]<class X, class Y>() -> Recorded {
    const Tensor w = pass.parameter("weight"), y = pass.temporary(pass.output().shape(), dtype_of<Y>);
    pass.call<Conv2dForward<X, Y>>(x, w, pass.parameter("bias"), y, settings);
    return {y, [=](Pass& back, const Tensor& dy) {
              Tensor dx = back.input_gradient(x);
              back.call<Conv2dBackward<X, Y>>(x, w, dy, dx, back.gradient("weight"), back.gradient("bias"), settings);
              return dx;
            }};
  };
  if (is_compact(x)) return record.operator()<BFloat16, BFloat16>();
  if (compacts) return record.operator()<float, BFloat16>();
  return pass.dtype() == DType::f64 ? record.operator()<double, double>() : record.operator()<float, float>();
}

}  // namespace yoke
