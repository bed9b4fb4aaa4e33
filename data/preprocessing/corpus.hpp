#pragma once

#include "yoke/data/preprocessing/samples.hpp"

// Tokens without labels, from which a model learns to give each one's successor.
namespace yoke::detail::io {

/// Whether the model takes a fixed number of tokens, and scores every token that it knows after each.
bool predicts_tokens(const ModelSpec& model);

/// Whether the samples are one list of tokens, such as a text.
bool is_token_list(const Samples& samples);

/// Makes samples without labels a corpus, if they are a list of tokens or rows of one more than the model's steps.
/// Refuses a token that the model does not know.
void cut_corpus(const Request& request, Samples& samples);

/// Takes `fraction` of a corpus from its end. Stretches from within would be flattered by their trained neighbours.
Samples hold_out_end(Samples& corpus, double fraction);

/// The end of a list of tokens, as much as the model takes at once.
std::vector<std::int32_t> last_tokens(const Samples& list, const ModelSpec& model);

}  // namespace yoke::detail::io
