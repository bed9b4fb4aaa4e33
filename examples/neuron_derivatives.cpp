// Asks for every neuron's output and derivative, one image at a time, with the images staying on the device.

#include <chrono>
#include <cstdio>

#include <yoke/yoke.hpp>

int main(int argc, char** argv) {
  using namespace yoke;
  return exit_status_of([&] {
    if (argc != 1 && argc != 3) throw InputError("usage: neuron_derivatives [IMAGES LABELS]");
    const auto [images, labels] = argc == 3 ? IdxPair{argv[1], argv[2]} : fashion_mnist();
    const Dataset data = read_idx(images, labels, 2000);
    const Shape image = data.features.shape().sample();

    const Runtime runtime;
    const Model model(
        runtime, {.input = image, .layers = {Flatten{}, Dense{.units = 64}, Tanh{}, Dense{.units = 10}, Sigmoid{}}});
    const Array pixels = data.features.converted(DType::f32);
    if (!data.scaling.scale.empty()) {
      for (float& pixel : pixels.as<float>()) pixel *= static_cast<float>(data.scaling.scale[0]);
    }
    const Tensor resident(runtime, pixels);
    const auto sample = [&](Index n) { return resident.part(n * image.size(), image.batched(1)); };

    NeuronDerivatives derivatives(model);
    const NeuronDerivatives::Result& result = derivatives(sample(0));
    const Counters before = runtime.counters();
    const auto start = std::chrono::steady_clock::now();
    for (Index n = 0; n < data.size(); ++n) derivatives(sample(n));
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    const Counters after = runtime.counters();
    std::printf("%ld calls on the %s: %.1f us each, %ld allocations, %ld transfers\n", data.size(),
                runtime.has(Device::cuda) ? "GPU" : "CPU", time.count() / static_cast<double>(data.size()),
                after.allocations - before.allocations, after.transfers - before.transfers);

    const auto show = [](const std::string& name, const Tensor& tensor) {
      const std::vector<double> values = tensor.values<double>();
      std::printf("%-20s %-12s ends with %9.6f\n", name.c_str(), to_string(tensor.shape()).c_str(), values.back());
    };
    for (std::size_t i = 0; i < result.outputs.size(); ++i) {
      const std::string type(model.architecture().layers[i].type());
      show(type + " output", result.outputs[i]);
      if (result.derivatives[i]) show(type + " derivative", result.derivatives[i]);
    }
    show("input gradient", result.input_gradient);
  });
}
