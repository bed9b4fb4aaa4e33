#include <cstdio>

#include <yoke/yoke.hpp>

int main(int argc, char** argv) {
  using namespace yoke;
  return exit_status_of([&] {
    if (argc != 1 && argc != 3) throw InputError("usage: basic_cnn [IMAGES LABELS]");
    const auto [images, labels] = argc == 3 ? IdxPair{argv[1], argv[2]} : fashion_mnist();
    const Dataset data = read_idx(images, labels, 6000);

    const Runtime runtime;  // every core and GPU, under dmda
    Model model(runtime, {.input = {1, 28, 28},
                          .layers = {Conv2d{.filters = 4, .kernel = 3}, Relu{}, MaxPool2d{.kernel = 2}, Flatten{},
                                     Dense{.units = 10}}});
    model.initialize_uniform(0.1);

    Trainer trainer(model, data,
                    {.epochs = 20, .batch = 10, .optimizer = Optimizer::sgd, .lr = 0.001, .shuffle = false});
    trainer.run([](const EpochResult& result) {
      std::printf("Epoch: %d, Loss: %f, Accuracy: %f\n", result.epoch, result.loss, result.accuracy);
    });
  });
}
