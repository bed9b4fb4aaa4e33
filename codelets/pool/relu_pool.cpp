#include "yoke/codelets/pool/relu_pool.hpp"

#include <algorithm>

#include "yoke/codelets/support/vectorized.hpp"

// Pools are worked out a row at a time, channels-last and with 32-bit choices, which is how vectors take them. A second
// loop copies between that row and the tensors.
namespace yoke::detail {
namespace {

template <class T>
struct Row {
  Index sample;
  int number;
  T* values;
  int* choices;

  /// Calls `copy(position in this row, position in y)` for each value.
  template <class Copy>
  void for_each_value(const NarrowConvolution& shape, const Copy& copy) const {
    const int columns = shape.columns(), filters = shape.conv.filters, pixels = shape.pixels();
    const Index first = shape.position(sample, number * columns, 0);
    if (!shape.planar) return across(Index{columns} * filters, [=](Index i) { copy(i, first + i); });
    for (int f = 0; f < filters; ++f) {
      for (int j = 0; j < columns; ++j) copy(j * filters + f, first + f * pixels + j);
    }
  }
};

/// Calls `body(row)` for the first `rows` rows of pools in each sample.
template <class T, class Body>
void for_each_row_of_pools(CpuContext& context, const NarrowConvolution& shape, int rows, const Body& body) {
  const Index length = round_up(Index{shape.columns()} * shape.conv.filters, 16);
  T* values = context.workspace<T>(length * context.threads());
  int* choices = context.workspace<int>(length * context.threads());
  context.parallel_for(Index{shape.conv.samples} * rows, team_grain / (4 * length) + 1,
                       [&](Index first, Index last, int thread) {
                         vectorized([=] {
                           for (Index line = first; line < last; ++line) {
                             body(Row<T>{line / rows, static_cast<int>(line % rows), values + thread * length,
                                         choices + thread * length});
                           }
                         });
                       });
}

}  // namespace

template <class T>
void relu_pool_forward(CpuContext& context, const NarrowConvolution& shape, const T* full, const T* b, T* y,
                       std::uint8_t* choice) {
  const Index filters = shape.conv.filters, pitch = shape.conv.out_columns * filters;
  if (!b) {
    T* zeros = context.workspace<T>(filters);
    std::fill_n(zeros, filters, T{});
    b = zeros;
  }
  for_each_row_of_pools<T>(context, shape, shape.rows(), [=](const Row<T> row) {
    for (Index j = 0; j < shape.columns(); ++j) {
      const T* top = full + (row.sample * shape.conv.out_rows + 2 * row.number) * pitch + 2 * j * filters;
      across(filters, [=](Index f) {
        const auto [value, chosen] =
            relu_pool(top[f] + b[f], top[filters + f] + b[f], top[pitch + f] + b[f], top[pitch + filters + f] + b[f]);
        row.values[j * filters + f] = value, row.choices[j * filters + f] = chosen;
      });
    }
    row.for_each_value(shape, [=](Index from, Index to) { y[to] = row.values[from], choice[to] = row.choices[from]; });
  });
}

template <class T>
void relu_pool_backward(CpuContext& context, const NarrowConvolution& shape, const T* dy, const std::uint8_t* choice,
                        T* full) {
  const Index filters = shape.conv.filters, pitch = shape.conv.out_columns * filters,
              pooled = 2 * shape.columns() * filters;
  for_each_row_of_pools<T>(context, shape, (shape.conv.out_rows + 1) / 2, [=](const Row<T> row) {
    T* top = full + (row.sample * shape.conv.out_rows + 2 * row.number) * pitch;
    // An odd last row or column is in no pool.
    if (row.number == shape.rows()) return void(std::fill_n(top, pitch, T{}));
    for (T* line : {top, top + pitch}) std::fill(line + pooled, line + pitch, T{});

    row.for_each_value(shape, [=](Index to, Index from) { row.values[to] = dy[from], row.choices[to] = choice[from]; });
    for (Index j = 0; j < shape.columns(); ++j, top += 2 * filters) {
      across(filters, [=](Index f) {
        const T value = row.values[j * filters + f];
        const int chosen = row.choices[j * filters + f];
        top[f] = chosen == 0 ? value : 0, top[filters + f] = chosen == 1 ? value : 0;
        top[pitch + f] = chosen == 2 ? value : 0, top[pitch + filters + f] = chosen == 3 ? value : 0;
      });
    }
  });
}

YOKE_INSTANTIATE_RELU_POOL(CpuContext, float);
YOKE_INSTANTIATE_RELU_POOL(CpuContext, double);

}  // namespace yoke::detail
