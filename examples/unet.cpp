// A small U-Net that learns to remove noise from images. Its targets are images, and it has skip connections.

#include <cstdio>
#include <random>

#include <yoke/yoke.hpp>

using namespace yoke;

namespace {

/// A layer made of other layers needs no backward pass.
struct Block {
  int filters;

  static constexpr auto type = "block";
  Value operator()(Scope& scope, const Value& x) const {
    const Value convolved = scope("conv", Conv2d{.filters = filters, .kernel = 3, .padding = 1}, x);
    return ops::silu(scope("norm", GroupNorm{.groups = 4}, convolved));
  }
};

std::vector<Value> unet(Scope& scope, const std::vector<Value>& inputs) {
  const Value fine = scope("down1", Block{8}, inputs[0]);
  const Value coarse = scope("down2", Block{16}, ops::max_pool2d(fine, 2));
  Value x = scope("bottom", Block{16}, ops::max_pool2d(coarse, 2));
  x = scope("up2", Block{8}, ops::concat({scope("grow2", Upsample{}, x), coarse}));
  x = scope("grow1", ConvTranspose2d{.filters = 8, .kernel = 2, .stride = 2}, x);
  x = scope("up1", Block{8}, ops::concat({x, fine}));
  return {scope("out", Conv2d{.filters = 1, .kernel = 1}, x)};
}

Dataset with_noise(const Array& bytes) {
  const Dataset data{.features = bytes.converted(DType::f32), .targets = bytes.converted(DType::f32)};
  std::mt19937 random(1);
  std::normal_distribution<float> noise(0, 0.3F);
  for (float& value : data.targets.as<float>()) value /= 255;
  for (float& value : data.features.as<float>()) value = value / 255 + noise(random);
  return data;
}

}  // namespace

int main(int argc, char** argv) {
  return exit_status_of([&] {
    if (argc != 1 && argc != 3) throw InputError("usage: unet [IMAGES LABELS]");
    const auto [images, labels] = argc == 3 ? IdxPair{argv[1], argv[2]} : fashion_mnist();
    const Dataset data = with_noise(read_idx(images, labels, 1200).features);
    const Index held_out = data.size() / 6, kept = data.size() - held_out;

    const Model model(Runtime(), {.input = data.features.shape().sample(), .loss = Loss::mse, .forward = unet});
    Trainer(model, data.slice(0, kept), {.epochs = 3, .batch = 16, .lr = 0.01}).run([](const EpochResult& result) {
      std::printf("epoch %d: loss %f\n", result.epoch, result.loss);
    });
    std::printf("squared error on other images: 0.09 before, %f after\n",
                evaluate(model, data.slice(kept, held_out)).loss);
  });
}
