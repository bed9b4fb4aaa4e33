#include "yoke/data/preprocessing/samples.hpp"

#include <cstring>
#include <numeric>
#include <utility>

#include <fmt/core.h>

#include "yoke/data/streaming/token_rows.hpp"

namespace yoke::detail::io {
namespace {

template <class T>
std::vector<T> gather(const std::vector<T>& all, std::span<const Index> rows) {
  std::vector<T> some(all.empty() ? 0 : rows.size());
  for (std::size_t i = 0; i < some.size(); ++i) some[i] = all[rows[i]];
  return some;
}

std::shared_ptr<const TokenRows> gather(const std::shared_ptr<const TokenRows>& all, std::span<const Index> rows) {
  return all ? std::static_pointer_cast<const TokenRows>(all->selected(rows)) : nullptr;
}

}  // namespace

std::string Labels::place(Index n) const {
  return lines.empty() ? fmt::format("{}, sample {}", source, n) : fmt::format("{}, line {}", source, lines[n]);
}

Labels Labels::selected(std::span<const Index> rows) const {
  return {source, gather_rows(numbers, rows), gather(words, rows), names, columns, gather(lines, rows), are_folders};
}

bool Samples::is_corpus() const { return tokens && tokens->is_corpus(); }

Index Samples::size() const {
  if (tokens) return tokens->size();
  return table ? table->rows() : features ? features.shape()[0] : inputs.empty() ? images.size() : inputs[0].size();
}

void Samples::take_splits(const Selection& selection) {
  if (!selection.split) return;
  split = selection.split;
  other_splits = selection.other_splits;
}

Samples Samples::selected(std::span<const Index> rows) const {
  Samples some{.name = name,
               .format = format,
               .features = tokens ? features : gather_rows(features, rows),
               .tokens = gather(tokens, rows),
               .images = images.empty() ? images : images.selected(rows),
               .full_scale = full_scale,
               .lengths = gather_rows(lengths, rows),
               .targets = gather_rows(targets, rows)};
  for (const Samples& input : inputs) some.inputs.push_back(input.selected(rows));
  return some;
}

void Samples::keep(std::span<const Index> rows) {
  if (std::ssize(rows) == size()) return;
  for (Array* array : {&features, &lengths, &targets}) {
    if (!*array || array->shape()[0] == 0) continue;
    const std::span<std::byte> bytes = array->bytes();
    const std::size_t each = bytes.size() / array->shape()[0];
    for (std::size_t i = 0; i < rows.size(); ++i) std::memmove(&bytes[i * each], &bytes[rows[i] * each], each);
    *array = array->rows(0, std::ssize(rows));
  }
  tokens = gather(tokens, rows);
  if (!images.empty()) images = images.selected(rows);
  if (labels) labels = labels.selected(rows);
  for (Samples& input : inputs) input.keep(rows);
}

Array gather_rows(const Array& array, std::span<const Index> rows) {
  if (!array) return {};
  Array result(array.dtype(), array.shape().sample().batched(std::ssize(rows)));
  std::byte* out = result.bytes().data();
  for (const Index row : rows) out = std::ranges::copy(array.rows(row, 1).bytes(), out).out;
  return result;
}

std::vector<Index> indices(Index count) {
  std::vector<Index> all(count);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

}  // namespace yoke::detail::io
