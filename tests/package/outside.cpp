#include <yoke/yoke.hpp>

int main() {
  using namespace yoke;
  const Model model(Runtime(), {.input = {8}, .layers = {Dense{.units = 32}, Relu{}, Dense{.units = 3}}});
  const Dataset data = synthetic_dataset({.samples = 64, .shape = {8}, .outputs = 3});
  const auto epochs = Trainer(model, data, {.epochs = 50, .lr = 0.01}).run();
  return epochs.back().loss < epochs.front().loss / 2 ? 0 : 1;
}
