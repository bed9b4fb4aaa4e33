#include "yoke/data/preprocessing/corpus.hpp"

#include <cmath>

#include <fmt/core.h>

#include "yoke/data/formats/text.hpp"
#include "yoke/data/streaming/token_rows.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke::detail::io {
namespace {

TokenRows rows_of(const Samples& samples) { return samples.tokens ? *samples.tokens : TokenRows(samples.features); }

void require_known(const Samples& samples, Index vocabulary) {
  const TokenRows rows = rows_of(samples);
  rows.for_each_block([&](const Array& block, Index first) {
    visit_dtype(block.dtype(), [&]<class T>(T) {
      const std::span<T> tokens = block.as<T>();
      const auto wrong = std::ranges::find_if_not(tokens, [&](T token) {
        if constexpr (std::is_integral_v<T>) return Index{token} >= 0 && Index{token} < vocabulary;
        const auto value = static_cast<double>(token);
        return value >= 0 && value < static_cast<double>(vocabulary) && value == std::floor(value);
      });
      if (wrong == tokens.end()) return;
      const auto [row, step] = std::div(first * rows.width() + (wrong - tokens.begin()), rows.width());
      const std::string place = rows.width() > 1
                                    ? fmt::format("sample {}, step {}", row, step)
                                    : fmt::format("{} {}", samples.format == "text" ? "byte" : "place", row);
      refuse(fmt::format("{}, {}", samples.name, place),
             fmt::format("the token {} is not one of the model's, which are the whole numbers from 0 to {}",
                         static_cast<double>(*wrong), vocabulary - 1));
    });
  });
}

/// A model with far more tokens than there are bytes was made for a tokenizer's, and bytes would mean nothing to it.
void refuse_bytes(const Samples& samples, const ModelSpec& model) {
  if (samples.format != "text" || model.tokens <= 512) return;
  refuse(samples.name,
         fmt::format("text is read as 256 kinds of byte, but the model has {} tokens; save its tokenizer's "
                     "output as npy, or give a new model's embedding 256 tokens",
                     model.tokens));
}

}  // namespace

bool predicts_tokens(const ModelSpec& model) {
  return model.tokens > 0 && model.inputs.empty() && model.task == TargetKind::classify && model.input.rank() > 0 &&
         model.output.rank() == 2 && model.input[0] > 0 && model.input.size() == model.input[0] &&
         model.output[0] == model.input[0] && (model.outputs == 0 || model.outputs >= model.tokens);
}

bool is_token_list(const Samples& samples) { return samples.features.shape().rank() == 1; }

void cut_corpus(const Request& request, Samples& samples) {
  const ModelSpec& model = request.model;
  const Index steps = model.input[0];
  if (!is_token_list(samples) && (samples.features.shape().sample() != Shape{steps + 1} || samples.lengths)) {
    samples.labels.why_none = fmt::format("it is neither one list of tokens nor whole rows of {}", steps + 1);
    return;
  }
  if (is_token_list(samples) && samples.size() <= steps) {
    refuse(samples.name, fmt::format("holds {}, but one sample takes {}: the model's {} steps and the token after them",
                                     count_of(samples.size(), "token"), steps + 1, steps));
  }
  if (request.source.stream == Streaming::no) samples.tokens = std::make_shared<TokenRows>(rows_of(samples).all());
  require_known(samples, model.tokens);
  refuse_bytes(samples, model);
  samples.tokens = std::make_shared<TokenRows>(rows_of(samples).as_corpus(steps, model.tokens));
  samples.features = Array(samples.features.dtype(), {0, steps});
}

Samples hold_out_end(Samples& corpus, double fraction) {
  const Index all = corpus.size(), count = std::min<Index>(std::llround(fraction * static_cast<double>(all)), all - 1);
  if (count == 0) throw InputError(fmt::format("--validation {} of {} samples holds out none of them", fraction, all));
  Samples held = corpus;
  held.tokens = std::make_shared<TokenRows>(corpus.tokens->slice(all - count, count));
  corpus.tokens = std::make_shared<TokenRows>(corpus.tokens->slice(0, all - count));
  return held;
}

std::vector<std::int32_t> last_tokens(const Samples& list, const ModelSpec& model) {
  require_known(list, model.tokens);
  refuse_bytes(list, model);
  const Index count = std::min(list.size(), model.input[0]);
  const Array last = rows_of(list).slice(list.size() - count, count).all().converted(DType::i32);
  return {last.as<std::int32_t>().begin(), last.as<std::int32_t>().end()};
}

}  // namespace yoke::detail::io
