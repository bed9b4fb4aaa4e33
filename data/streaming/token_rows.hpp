#pragma once

#include <functional>
#include <vector>

#include "yoke/data/dataset.hpp"
#include "yoke/data/streaming/sample_stream.hpp"

namespace yoke::detail::io {

/// Samples that are stretches of one long list of tokens, which is read as they are needed.
///
/// They are an array's rows, or else the stretches of a corpus. A stretch has one token more than the model has steps:
/// all but its last are the features, and all but its first the targets.
class TokenRows final : public SampleStream {
 public:
  /// Gives `count` of the tokens, from `first` on. Any thread may call it.
  using Read = std::function<Array(Index first, Index count)>;

  TokenRows(Read read, Index rows, Index width) : read_(std::move(read)), size_(rows), width_(width), stride_(width) {}
  explicit TokenRows(const Array& rows);

  /// The corpus of these tokens, which are all below `vocabulary`. Rows of one token are joined into stretches, and any
  /// others must have `steps` + 1.
  TokenRows as_corpus(Index steps, Index vocabulary) const;
  bool is_corpus() const { return vocabulary_ > 0; }
  Index vocabulary() const { return vocabulary_; }

  Index width() const { return width_; }
  /// `count` samples, starting at `first`.
  TokenRows slice(Index first, Index count) const;
  /// Calls `visit` with consecutive parts of a few megabytes, and the number of each one's first sample.
  void for_each_block(const std::function<void(const Array&, Index)>& visit) const;

  Index size() const override { return size_; }
  Array sample(Index n) const override { return read_(place_of(n) * stride_, width_).reshaped({1, width_}); }
  Array all() const override;
  std::shared_ptr<const SampleStream> selected(std::span<const Index> positions) const override;

 private:
  Index place_of(Index n) const { return places_ ? (*places_)[first_ + n] : first_ + n; }

  Read read_;
  std::shared_ptr<const std::vector<Index>> places_;  // none while the samples are consecutive
  Index first_ = 0, size_, width_, stride_, vocabulary_ = 0;
};

/// The data set's stretches if it is a corpus, and otherwise null.
const TokenRows* corpus_of(const Dataset& data);

}  // namespace yoke::detail::io
