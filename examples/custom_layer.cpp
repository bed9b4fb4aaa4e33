// A layer from outside the library: a ReLU that learns a negative slope for each feature. Its CUDA bodies are in
// custom_layer.cu.

#include "custom_layer.hpp"

#include <cstdio>

using namespace yoke;

template <class T>
void PreluForward<T>::cpu(CpuContext&, In<T, 2> x, In<T> a, Out<T, 2> y) {
  for (Index n = 0; n < x.extent(0); ++n) {
    for (Index i = 0; i < a.size(); ++i) y(n, i) = x(n, i) > 0 ? x(n, i) : a[i] * x(n, i);
  }
}

template <class T>
void PreluBackward<T>::cpu(CpuContext&, In<T, 2> x, In<T> a, In<T, 2> dy, Out<T, 2> dx, Out<T> da) {
  std::fill_n(da.data, da.size(), 0);
  for (Index n = 0; n < x.extent(0); ++n) {
    for (Index i = 0; i < a.size(); ++i) {
      if (dx) dx(n, i) = x(n, i) > 0 ? dy(n, i) : a[i] * dy(n, i);
      da[i] += x(n, i) > 0 ? 0 : x(n, i) * dy(n, i);
    }
  }
}

struct Prelu {
  double slope = 0.25;  ///< at the start of training

  static constexpr auto type = "prelu";
  static constexpr bool on_last_axis = true;
  std::vector<Key> keys() { return {{"slope", &slope}}; }

  Shape set_up(Setup& setup) const {
    setup.parameter("weight", {setup.features()}, {.centre = slope});
    return setup.input();
  }

  Recorded record(Pass& pass, const Tensor& x) const {
    const Tensor a = pass.parameter("weight"), y = pass.output();
    pass.call<PreluForward>(x, a, y);
    return {y, [=](Pass& back, const Tensor& dy) {
              Tensor dx = back.input_gradient(x);
              back.call<PreluBackward>(x, a, dy, dx, back.gradient("weight"));
              return dx;
            }};
  }
};

int main(int argc, char** argv) {
  return exit_status_of([&] {
    if (argc != 1 && argc != 3) throw InputError("usage: custom_layer [IMAGES LABELS]");
    const auto [images, labels] = argc == 3 ? IdxPair{argv[1], argv[2]} : fashion_mnist();
    const Dataset data = read_idx(images, labels, 6000);

    register_layer<Prelu>();  // only model files need this; C++ can say Prelu{.slope = 0.1}
    const Model model(Runtime(), parse_model(R"({
      "input": [784],
      "layers": [{"type": "dense", "units": 64}, {"type": "prelu", "slope": 0.1}, {"type": "dense", "units": 10}]
    })"));
    Trainer(model, data, {.epochs = 5}).run([](const EpochResult& result) {
      std::printf("epoch %d: loss %f, accuracy %f, %.3f s\n", result.epoch, result.loss, result.accuracy,
                  result.seconds);
    });

    const Array slopes = model.state_dict().at("1.weight");
    const auto [least, most] = std::ranges::minmax(slopes.as<float>());
    std::printf("the slopes began at 0.1 and now run from %f to %f\n", least, most);
  });
}
