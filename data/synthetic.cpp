#include "yoke/data/synthetic.hpp"

#include <fmt/core.h>

#include "yoke/data/preprocessing/shapes.hpp"
#include "yoke/data/split_mix.hpp"
#include "yoke/data/streaming/stream.hpp"

namespace yoke {
namespace {

template <class T, class Draw>
Array drawn(const Shape& shape, Draw draw) {
  Array array(dtype_of<T>, shape);
  std::ranges::generate(array.as<T>(), draw);
  return array;
}

}  // namespace

Dataset synthetic_dataset(const SyntheticOptions& options) {
  const Index count = options.samples;
  const std::string name = fmt::format("synthetic:{}", count);
  if (count < 1 || options.outputs < 1) detail::io::refuse(name, "needs at least one sample and one output");
  Shape sample = options.shape;
  if (sample.rank() > 0 && sample[0] == any_steps) sample[0] = 16;
  Shape output = options.output;
  if (output[0] == any_steps) output[0] = sample[0];
  const Shape target = options.task == TargetKind::classify ? detail::io::positions_of(output)
                       : output.rank() > 0                  ? output
                                                            : Shape{options.outputs};
  detail::io::require_memory(name, count * ((options.bytes ? 1.0 : 4.0) * sample.size() + 4.0 * target.size()));

  Dataset data;
  detail::io::SplitMix random(options.seed);
  detail::io::SplitMix target_random(random.next());
  if (options.tokens > 0) {
    data.features = drawn<std::int32_t>(sample.batched(count), [&] { return random.below(options.tokens); });
  } else if (options.bytes) {
    data.features = drawn<std::uint8_t>(sample.batched(count), [&] { return random.below(256); });
    data.scaling = {{1.0 / 255}, {0}};
  } else {
    data.features = drawn<float>(sample.batched(count), [&] { return random.symmetric(); });
  }
  if (options.task == TargetKind::classify) {
    data.targets = drawn<std::int32_t>(target.batched(count), [&] { return target_random.below(options.outputs); });
  } else if (options.task == TargetKind::regress) {
    data.targets = drawn<float>(target.batched(count), [&] { return target_random.symmetric(); });
  } else {
    data.targets = drawn<float>(target.batched(count), [&] { return target_random.below(2); });
  }
  return data;
}

}  // namespace yoke
