#include "yoke/data/streaming/token_rows.hpp"

#include <algorithm>

#include "yoke/codelets/support/arithmetic.hpp"
#include "yoke/data/streaming/stream.hpp"

namespace yoke::detail::io {

TokenRows::TokenRows(const Array& rows)
    : TokenRows([tokens = rows.reshaped({rows.size()})](Index first, Index count) { return tokens.rows(first, count); },
                rows.shape()[0], rows.shape().sample().size()) {}

TokenRows TokenRows::as_corpus(Index steps, Index vocabulary) const {
  TokenRows corpus = *this;
  corpus.vocabulary_ = vocabulary;
  corpus.width_ = steps + 1;
  // One stretch's last target is the next one's first feature.
  if (width_ == 1) corpus.stride_ = steps, corpus.size_ = (size_ - 1) / steps;
  return corpus;
}

TokenRows TokenRows::slice(Index first, Index count) const {
  TokenRows some = *this;
  some.first_ += first;
  some.size_ = count;
  return some;
}

void TokenRows::for_each_block(const std::function<void(const Array&, Index)>& visit) const {
  const Index rows = divide_up(Index{1} << 20, width_);
  for (Index first = 0; first < size_; first += rows) visit(slice(first, std::min(rows, size_ - first)).all(), first);
}

Array TokenRows::all() const {
  const DType dtype = read_(0, 0).dtype();
  const auto each = static_cast<Index>(size_of(dtype));
  require_memory("the tokens", static_cast<double>(size_) * static_cast<double>(width_ * each));
  if (!places_ && stride_ == width_) return read_(first_ * width_, size_ * width_).reshaped({size_, width_});
  const Array together = places_ ? Array() : read_(first_ * stride_, (size_ - 1) * stride_ + width_);
  Array rows(dtype, {size_, width_});
  for (Index n = 0; n < size_; ++n) {
    const Array row = together ? together.rows(n * stride_, width_) : sample(n);
    std::ranges::copy(row.bytes(), &rows.bytes()[n * width_ * each]);
  }
  return rows;
}

std::shared_ptr<const SampleStream> TokenRows::selected(std::span<const Index> positions) const {
  const auto count = std::ssize(positions);
  if (std::ranges::adjacent_find(positions, [](Index a, Index b) { return b != a + 1; }) == positions.end())
    return std::make_shared<TokenRows>(slice(count > 0 ? positions[0] : 0, count));
  std::vector<Index> places(count);
  std::ranges::transform(positions, places.begin(), [&](Index n) { return place_of(n); });
  auto some = std::make_shared<TokenRows>(*this);
  some->places_ = std::make_shared<const std::vector<Index>>(std::move(places));
  some->first_ = 0;
  some->size_ = count;
  return some;
}

const TokenRows* corpus_of(const Dataset& data) {
  const auto* rows = dynamic_cast<const TokenRows*>(data.stream.get());
  return rows && rows->is_corpus() ? rows : nullptr;
}

}  // namespace yoke::detail::io
