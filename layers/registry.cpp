#include "yoke/layers/registry.hpp"

#include <mutex>

#include <fmt/core.h>

#include "yoke/layers/all.hpp"
#include "yoke/layers/architecture.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/plugins.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {
namespace {

std::mutex mutex;

std::vector<Layer>& prototypes() {
  // clang-format off
  static std::vector<Layer> layers{
      AdaptiveAvgPool2d{},
      AdaptiveMaxPool2d{},
      Add{},
      Attention{},
      AvgPool2d{},
      BatchNorm{},
      BatchNorm1d{},
      Concat{},
      Conv1d{},
      Conv2d{},
      ConvTranspose2d{},
      Dense{},
      Dropout{},
      Embedding{},
      Flatten{},
      GatedScan{},
      Gelu{},
      GeluTanh{},
      GlobalAvgPool2d{},
      GroupNorm{},
      Gru{},
      LayerNorm{},
      LeakyRelu{},
      Lstm{},
      MaxPool2d{},
      Mul{},
      PositionEmbedding{},
      Relu{},
      Reshape{},
      Residual{},
      RmsNorm{},
      Sigmoid{},
      Silu{},
      Softmax{},
      SwapAxes{},
      Tanh{},
      Upsample{},
  };
  // clang-format on
  return layers;
}

}  // namespace

void register_layer(Layer prototype) {
  const std::scoped_lock lock(mutex);
  std::erase_if(prototypes(), [&](const Layer& layer) { return layer.type() == prototype.type(); });
  prototypes().push_back(std::move(prototype));
}

Layer default_layer(std::string_view type) {
  load_plugins();
  const std::scoped_lock lock(mutex);
  std::vector<std::string> types;
  for (const Layer& layer : prototypes()) {
    if (layer.type() == type) return layer;
    types.emplace_back(layer.type());
  }
  throw InputError(fmt::format("there is no layer type '{}'; {}", type, suggestion(type, types)));
}

}  // namespace yoke::detail
