#include "support/gradient_check.hpp"

#include "yoke/training/backpropagation.hpp"
#include "yoke/training/gradient_check.hpp"

namespace yoke::test {

testing::AssertionResult gradients_match(const Runtime& runtime, const GradientCase& test) {
  const Architecture architecture{test.input, test.layers, Loss::mse};
  const auto random = [&](const Shape& sample, std::uint64_t seed) {
    return Array(sample.batched(test.samples), random_values(test.samples * sample.size(), seed));
  };
  const Batch batch{{random(test.input, 0)}, {}, test.lengths.empty() ? Array() : Array({test.samples}, test.lengths)};
  for (const WrongGradient& wrong : check_gradients(runtime, architecture, {batch}))
    return testing::AssertionFailure() << to_string(wrong);

  const Model exact(runtime, architecture, {Precision::f64});
  Model single(runtime, architecture);
  single.load_state_dict(exact.state_dict());
  for (const Grain grain : {Grain::layer, Grain::step}) {
    detail::Backpropagation wide(exact, batch, {random(exact.output(), 7)}, grain);
    detail::Backpropagation narrow(single, batch, {random(exact.output(), 7)}, grain);
    if (auto same = near(narrow.gradients(batch), wide.gradients(batch), 1e-3); !same)
      return same << " in f32 at " << to_string(grain) << " grain";
    if (auto same = near(values_of(narrow.outputs()[0]), values_of(wide.outputs()[0]), 1e-4); !same)
      return same << " in the f32 output";
  }
  return testing::AssertionSuccess();
}

}  // namespace yoke::test
