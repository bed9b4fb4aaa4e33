// A small GPT that learns the bytes of a text file, and then goes on with the text.

#include <cmath>
#include <cstdio>
#include <fstream>
#include <random>
#include <sstream>

#include <yoke/yoke.hpp>

using namespace yoke;

namespace {

constexpr int context = 64, width = 96, heads = 4, blocks = 3, bytes = 256;

/// From [context] bytes to the logits of each one's successor.
std::vector<Value> gpt(Scope& scope, const std::vector<Value>& inputs) {
  const Value table = scope.parameter("bytes", {bytes, width}, {.spread = 0.05});
  Value x = ops::embedding(table, inputs[0]);
  for (int i = 0; i < blocks; ++i) {
    const auto block = [&](const char* name, const Layer& layer, const Value& y) {
      return scope("block" + std::to_string(i) + "." + name, layer, y);
    };
    x = x +
        block("attention", Attention{.heads = heads, .causal = true, .rotary = 10'000}, block("norm1", LayerNorm{}, x));
    x = x + block("narrow", Dense{width}, ops::gelu(block("widen", Dense{4 * width}, block("norm2", LayerNorm{}, x))));
  }
  return {ops::linear(scope("norm", LayerNorm{}, x), table)};  // the same table reads the bytes and scores them
}

/// Random stretches of the text, each with the bytes that follow its own.
Batch draw_batch(const std::string& text, std::mt19937& random) {
  constexpr Index samples = 16;
  const Array inputs(DType::u8, {samples, context}), successors(DType::u8, {samples, context});
  for (Index n = 0; n < samples; ++n) {
    const auto first = text.begin() + std::uniform_int_distribution<Index>(0, std::ssize(text) - context - 1)(random);
    std::copy_n(first, context, inputs.rows(n, 1).as<std::uint8_t>().begin());
    std::copy_n(first + 1, context, successors.rows(n, 1).as<std::uint8_t>().begin());
  }
  return {.inputs = {inputs}, .targets = successors};
}

/// Adds one byte at a time, drawn by the model's probabilities.
std::string go_on(Stepper& step, std::string text, int count, std::mt19937& random) {
  constexpr double temperature = 0.6;
  const Array window(DType::u8, {1, context});
  for (int i = 0; i < count; ++i) {
    std::copy(text.end() - context, text.end(), window.as<std::uint8_t>().begin());
    const Array outputs = step.outputs({.inputs = {window}})[0];
    std::vector<double> weights;
    for (const float logit : outputs.as<float>().last(bytes)) weights.push_back(std::exp(logit / temperature));
    text += static_cast<char>(std::discrete_distribution<int>(weights.begin(), weights.end())(random));
  }
  return text;
}

std::string read_text(const std::string& file) {
  std::ostringstream text;
  text << std::ifstream(file, std::ios::binary).rdbuf();
  if (text.view().size() > context) return text.str();
  throw InputError(file + " must be a file of more than " + std::to_string(context) + " bytes");
}

}  // namespace

int main(int argc, char** argv) {
  return exit_status_of([&] {
    const long steps = argc == 3 ? std::strtol(argv[2], nullptr, 10) : 1000;
    if (argc < 2 || argc > 3 || steps < 1) throw InputError("usage: gpt TEXT_FILE [STEPS]");
    const std::string text = read_text(argv[1]);

    const Model model(Runtime(), {.input = {context}, .forward = gpt});
    Stepper step(model, {.optimizer = Optimizer::adamw, .lr = 3e-3, .clip_norm = 1});
    std::mt19937 random(1);
    for (int done = 1; done <= steps; ++done) {
      step.set_lr_factor(std::min(done / 20.0, 1 - (done - 1.0) / steps));  // a warm-up, and then down to zero
      const StepResult result = step(draw_batch(text, random));
      if (done == 1 || done % 100 == 0 || done == steps) std::printf("step %d: loss %f\n", done, result.loss());
    }
    std::printf("\n%s\n", go_on(step, text.substr(0, context), 300, random).c_str());
  });
}
