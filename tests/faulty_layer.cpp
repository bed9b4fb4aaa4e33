// A plugin whose layer doubles its input, and forgets that in its backward pass.

#include <yoke/yoke.hpp>

namespace {

using namespace yoke;

template <class T>
struct Double {
  static constexpr auto name = "double";
  static void cpu(CpuContext&, In<T> x, Out<T> y) {
    for (Index i = 0; i < x.size(); ++i) y[i] = 2 * x[i];
  }
};

struct Faulty {
  static constexpr auto type = "faulty";
  static Shape set_up(Setup& setup) { return setup.input(); }
  static Recorded record(Pass& pass, const Tensor& x) {
    const Tensor y = pass.output();
    pass.call<Double>(x, y);
    return {y, [](Pass&, const Tensor& dy) { return dy; }};
  }
};

[[maybe_unused]] const bool is_registered = (register_layer<Faulty>(), true);

}  // namespace
