// Layers that bring codelets of their own, and the check that finds their faults.

#include "support/errors.hpp"
#include "support/runtimes.hpp"
#include "support/values.hpp"
#include "yoke/yoke.hpp"

namespace yoke::test {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::IsEmpty;

/// y = factor * w * x, and dw = the sum of x * other.
template <class T>
struct Scale {
  static constexpr auto name = "scale";
  static void cpu(CpuContext&, In<T> x, In<T> w, Out<T> y, In<T> other, Out<T> dw, T factor) {
    if (dw) dw[0] = 0;
    for (Index i = 0; i < x.size(); ++i) {
      if (y) y[i] = factor * w[0] * x[i];
      if (dw) dw[0] += x[i] * other[i];
    }
  }
};

/// w * layers(x), whose input's gradient is off by a factor.
template <bool OnlyFloat = false>
struct Gain {
  std::vector<Layer> layers;
  double fault = 1;

  static constexpr auto type = "gain";
  Shape set_up(Setup& setup) const {
    const Shape output = setup.sequence("layers", layers);
    setup.parameter("weight", {1}, {.centre = 1});
    return output;
  }

  static void scale(const Pass& pass, const auto&... arguments) {
    OnlyFloat ? pass.call<Scale<float>>(arguments...) : pass.call<Scale>(arguments...);
  }

  Recorded record(Pass& pass, const Tensor& x) const {
    const Recorded inner = pass.sequence("layers", x);
    const Tensor w = pass.parameter("weight"), y = pass.output();
    scale(pass, inner.y, w, y, Tensor(), Tensor(), 1);
    return {y, [=, this](Pass& back, const Tensor& dy) {
              const Tensor through = back.like(dy);
              scale(back, dy, w, through, inner.y, back.gradient("weight"), fault);
              return inner.backward(back, through);
            }};
  }
};

Architecture around(const Layer& layer) { return {{2, 4, 4}, {Conv2d{3, 1}, layer, Flatten{}, Dense{3}}}; }

const std::vector<Layer> block{Conv2d{2, 3}, BatchNorm{}, Gelu{}, Residual{{Dense{2}}}};

TEST(CodeletLayer, HoldsOtherLayersAndMayBeTied) {
  EXPECT_THAT(check_gradients(runtime(), around(Gain<>{block})), IsEmpty());
  const Architecture tied{.input = {3}, .forward = [](Scope& scope, const std::vector<Value>& x) {
                            const Gain<> gain{{Dense{3}, Tanh{}}};
                            return std::vector{scope("gain", gain, x[0] + scope("gain", gain, x[0]))};
                          }};
  EXPECT_THAT(check_gradients(runtime(), tied), IsEmpty());
}

TEST(CodeletLayer, TrainsAlikeUnderEveryPlanAndWhenFrozen) {
  const auto trained = [](const PlanOptions& plan) {
    const Model model(runtime(), around(Gain<>{block}), {Precision::f64});
    Trainer(model, synthetic_dataset({.samples = 8, .shape = {2, 4, 4}, .outputs = 3}),
            {.epochs = 2,
             .batch = 4,
             .optimizer = Optimizer::sgd,
             .lr = 0.1,
             .plan = plan,
             .groups = {{.parameters = "1.weight", .frozen = true}}})
        .run();
    return model.state_dict();
  };
  const StateDict expected = trained({Grain::layer, "1"});
  EXPECT_EQ(values_of(expected.at("1.weight")), Values{1});
  EXPECT_TRUE(near(trained({Grain::step, "3"}), expected, 1e-12));
}

TEST(GradientCheck, NamesWhatLiesBehindAWrongBackwardPass) {
  const auto named = [](const char* name) { return Field(&WrongGradient::name, name); };
  for (const double fault : {-3.0, 0.0, 1.001}) {
    EXPECT_THAT(check_gradients(runtime(), around(Gain<>{{}, fault})),
                ElementsAre(named("0.bias"), named("0.weight"), named("input")))
        << fault;
  }
}

/// Its CUDA body forgets to double.
template <class T>
struct DoubleOnCpu {
  static constexpr auto name = "double_on_cpu";
  static void cpu(CpuContext&, InOut<T> x) {
    for (Index i = 0; i < x.size(); ++i) x[i] *= 2;
  }
  static void cuda(CudaContext&, InOut<T>) {}
};

/// Makes up for a Gain around it that halves its gradient.
struct Amends {
  static constexpr auto type = "amends";
  Shape set_up(Setup& setup) const { return setup.input(); }
  Recorded record(Pass&, const Tensor& x) const {
    return {x, [](Pass& back, const Tensor& dy) { return back.call<DoubleOnCpu>(dy), dy; }};
  }
};

const Gain<> wrong_on_gpu{{Amends{}}, 0.5};

TEST(GradientCheck, TriesEachDeviceThatTheRuntimeAllows) {
  EXPECT_THAT(check_gradients(runtime(Devices::cpu), around(wrong_on_gpu)), IsEmpty());
  YOKE_SKIP_WITHOUT_GPU();
  const std::vector<WrongGradient> found = check_gradients(runtime(), around(wrong_on_gpu));
  ASSERT_EQ(found.size(), 3);
  EXPECT_THAT(to_string(found[0]), testing::StartsWith("0.bias on cuda: "));
}

TEST(Audit, BlamesAWrongCudaBodyAndNoLayerBeforeIt) {
  YOKE_SKIP_WITHOUT_GPU();
  EXPECT_THAT(audit(runtime(), around(wrong_on_gpu), {.train = {.batch = 4}}).disagreements(),
              ElementsAre(Field(&Difference::codelet, "double_on_cpu"), Field(&Difference::codelet, "double_on_cpu")));
}

TEST(Audit, FindsAGradientThatIsWrongOnEveryDevice) {
  const auto faults = [](const Layer& layer) {
    return audit(runtime(), around(layer), {.train = {.batch = 4}}).disagreements();
  };
  const auto in_first_layer = testing::Contains(Field(&Difference::label, "0.weight"));
  EXPECT_THAT(faults(Gain<>{}), IsEmpty());
  EXPECT_THAT(faults(Gain<true>{}), IsEmpty());
  EXPECT_THAT(faults(Gain<>{{}, -3}), in_first_layer);
  EXPECT_THAT(faults(Gain<true>{{}, -3}), in_first_layer);
}

struct Forgetful {
  static constexpr auto type = "forgetful";
  Shape set_up(Setup& setup) const { return setup.parameter("weight", {1}, {}), setup.input(); }
  Recorded record(Pass&, const Tensor& x) const {
    return {x, [](Pass&, const Tensor& dy) { return dy; }};
  }
};

TEST(CodeletLayer, MustWriteEveryGradient) {
  EXPECT_THAT([] { check_gradients(runtime(), around(Forgetful{})); }, throws("layer 1 (forgetful)", "'weight'"));
}

}  // namespace
}  // namespace yoke::test
