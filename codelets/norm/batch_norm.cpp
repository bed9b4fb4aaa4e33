#include <algorithm>

#include "yoke/codelets/norm/batch_norm_passes.hpp"
#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail::batch_norm {
namespace {

/// Every channel's constants, an array for each, as vector loads need them.
template <class T>
class Channels {
 public:
  template <class Formula>
  Channels(CpuContext& context, const Formula& formula, Index count)
      : table_(context.workspace<T>(5 * count)), count_(count) {
    for (Index c = 0; c < count; ++c) {
      const Channel<T> channel = formula.channel(c);
      Index row = 0;
      for (const T constant : {channel.centre, channel.scale, channel.shift, channel.slope, channel.offset}) {
        table_[row++ * count + c] = constant;
      }
    }
  }

  Channel<T> operator[](Index c) const {
    return {table_[c], table_[count_ + c], table_[2 * count_ + c], table_[3 * count_ + c], table_[4 * count_ + c]};
  }

 private:
  T* table_;
  Index count_;
};

template <class Formula, class S>
Computed<S> dy_at(const Arrays<S>& arrays, Index position) {
  if constexpr (Formula::reads_dy) return arrays.dy[position];
  return 0;
}

template <class T, class S>
auto choice_in(const Cell& cell, const Channel<T>& channel, In<S, 2> x, Index c) {
  return channel.choose(x(cell.row(0), c), x(cell.row(1), c), x(cell.row(2), c), x(cell.row(3), c));
}

}  // namespace

template <class S, class Formula>
void map_channels(CpuContext& context, const Formula& formula, const Arrays<S>& arrays) {
  using T = Computed<S>;
  const In<S, 2> x = arrays.x;
  const Index width = x.extent(1), cells = arrays.pools.cells(x.extent(0));
  const Channels<T> channels(context, formula, width);
  if constexpr (Formula::meets_pools) {
    if (arrays.pools) {
      return for_each_row(context, cells, Pools::taps * width, [=](Index number) {
        const Cell cell = arrays.pools.cell(number);
        const T skipped = cell.has(3) ? 0 : Pools::taps;
        across(width, [=](Index c) {
          const Channel<T> channel = channels[c];
          const T chosen = choice_in(cell, channel, x, c).tap + skipped, dy = arrays.dy[cell.output * width + c];
          const auto map = [&](int tap) {
            const Index position = cell.row(tap) * width + c;
            store(arrays.out[position], formula.value(channel, x[position], chosen == T(tap) ? dy : 0));
          };
          map(0), map(1), map(2), map(3);
        });
      });
    }
  }
  for_each_row(context, cells, width, [=](Index row) {
    across(width, [=](Index c) {
      const Index position = row * width + c;
      store(arrays.out[position], formula.value(channels[c], x[position], dy_at<Formula>(arrays, position)));
    });
  });
}

template <class S, class Formula>
void sum_channels(CpuContext& context, const Formula& formula, const Arrays<S>& arrays) {
  using T = Computed<S>;
  const In<S, 2> x = arrays.x;
  const Index width = x.extent(1), per_thread = round_up(2 * width, 16);  // threads share no cache line
  const Channels<T> channels(context, formula, width);
  auto* partial = context.workspace<double>(context.threads() * per_thread);
  std::fill_n(partial, context.threads() * per_thread, 0);

  const Index cells = arrays.pools.cells(x.extent(0));
  context.parallel_for(cells, team_grain / width + 1, [&](Index first, Index last, int thread) {
    double* sums = partial + thread * per_thread;
    // A few rows are added in T, and their sum in f64.
    const auto add_rows = [=](auto... rows) {
      across(width, [=](Index c) {
        Pair<T> sum{};
        ((sum += formula.terms(channels[c], x(rows, c), dy_at<Formula>(arrays, rows * width + c))), ...);
        sums[c] += sum.first;
        sums[width + c] += sum.second;
      });
    };
    const auto add_pool = [=](const Cell& cell) {
      if (cell.has(3)) {
        add_rows(cell.row(0), cell.row(1), cell.row(2), cell.row(3));
        S* chosen = arrays.out + cell.output * width;
        return across(width, [=](Index c) { store(chosen[c], choice_in(cell, channels[c], x, c).x); });
      }
      for (int tap = 0; tap < Pools::taps; ++tap) {
        if (cell.has(tap)) add_rows(cell.row(tap));
      }
    };
    vectorized([=] {
      Index i = first;
      if constexpr (Formula::meets_pools) {
        for (; arrays.pools && i < last; ++i) add_pool(arrays.pools.cell(i));
      }
      for (; i + 4 <= last; i += 4) add_rows(i, i + 1, i + 2, i + 3);
      for (; i < last; ++i) add_rows(i);
    });
  });

  for (Index c = 0; c < width; ++c) {
    Pair<double> total{};
    for (int thread = 0; thread < context.threads(); ++thread) {
      total += Pair<double>{partial[thread * per_thread + c], partial[thread * per_thread + width + c]};
    }
    formula.finish(c, total);
  }
}

template <class Formula>
void for_each_channel(CpuContext& context, Index channels, const Formula& formula) {
  for_each(context, channels, formula);
}

YOKE_INSTANTIATE_BATCH_NORM(CpuContext);

}  // namespace yoke::detail::batch_norm
