#include "yoke/data/formats/table.hpp"

#include <cmath>
#include <memory>

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include "yoke/data/formats/cells.hpp"
#include "yoke/data/formats/text.hpp"

namespace yoke::detail::io {

void Column::widen() {
  numbers_.reserve(bytes_.capacity());
  numbers_.assign(bytes_.begin(), bytes_.end());
  bytes_ = std::vector<std::uint8_t>();
}

void Column::add(std::string_view cell) {
  if (form_ == skipped) return;
  std::optional<double> value = form_ == numbers ? read_plain_number(cell) : std::nullopt;
  std::string utf8;
  if (!value) {
    // Decoding comes before trimming, because each encoding has its own no-break space.
    cell = trimmed(utf8 = as_utf8(cell));
    if (form_ == text) return ends_.push_back(characters_.append(cell).size());
    value = io::is_gap(cell) ? std::optional<double>(NAN) : read_plain_number(cell);
  }
  if (!value || std::isinf(*value)) {
    *this = Column(name, skipped);
  } else if (cell.find('.') != std::string_view::npos) {
    add_fraction(*value, cell.size() <= 8 && read_amount(cell, Decimal::comma));
  } else {
    marks.has_whole_numbers |= !std::isnan(*value);
    add_number(*value);
  }
}

std::string_view Column::cell(Index row) const {
  const std::size_t start = row == 0 ? 0 : ends_[row - 1];
  return std::string_view(characters_).substr(start, ends_[row] - start);
}

bool Column::is_gap(Index row) const { return form_ == text ? io::is_gap(cell(row)) : std::isnan(number(row)); }

void Column::release(Index rows) {
  static const std::size_t page = sysconf(_SC_PAGESIZE);
  void* start = holds_bytes() ? static_cast<void*>(bytes_.data()) : numbers_.data();
  std::size_t bytes = rows * (holds_bytes() ? 1 : sizeof(double));
  if (std::align(page, page, start, bytes)) madvise(start, bytes / page * page, MADV_DONTNEED);
}

std::string Table::title(Index column) const {
  const std::string& heading = columns[column].name;
  return heading.empty() ? fmt::format("column {}", column) : fmt::format("column {} ({})", column, in_quotes(heading));
}

std::string Table::titles(std::span<const Index> some) const {
  constexpr std::size_t most = 10;
  std::string list;
  for (const Index column : some.first(std::min(some.size(), most))) list += (list.empty() ? "" : ", ") + title(column);
  return some.size() > most ? fmt::format("{} and {} more", list, some.size() - most) : list;
}

std::string Table::place(Index row, Index column) const {
  if (lines.empty()) return fmt::format("{}, {}", name, title(column));
  return fmt::format("{}, line {}, {}", name, lines[row], title(column));
}

}  // namespace yoke::detail::io
