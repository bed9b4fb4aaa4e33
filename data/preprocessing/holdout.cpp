#include "yoke/data/preprocessing/holdout.hpp"

#include <cmath>
#include <map>

#include <fmt/core.h>

#include "yoke/data/preprocessing/corpus.hpp"
#include "yoke/data/split_mix.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke::detail::io {
namespace {

struct Stratum {
  std::vector<Index> rows;
  Index held = 0;
};

/// Samples by class. Those with one target of 0 or 1 are two classes; other targets make one stratum.
std::vector<Stratum> strata_of(const Samples& data) {
  const Array targets = data.targets.size() == data.size() ? data.targets.converted(DType::f64) : Array();
  const auto is_flag = [](double value) { return value == 0 || value == 1; };
  const bool by_class =
      targets && (data.targets.dtype() == DType::i32 || std::ranges::all_of(targets.as<double>(), is_flag));
  std::map<double, Stratum> by_target;
  for (Index n = 0; n < data.size(); ++n) by_target[by_class ? targets.as<double>()[n] : 0].rows.push_back(n);
  std::vector<Stratum> strata;
  strata.reserve(by_target.size());
  for (auto& [target, stratum] : by_target) strata.push_back(std::move(stratum));
  return strata;
}

/// Gives each stratum its share rounded down, then the rest by the largest remainders. None loses its last sample.
void apportion(std::vector<Stratum>& strata, double fraction, Index total) {
  for (Stratum& stratum : strata) total -= stratum.held = fraction * stratum.rows.size();
  std::ranges::sort(strata, {},
                    [&](const Stratum& s) { return std::pair(s.held - fraction * s.rows.size(), s.rows[0]); });
  for (Stratum& stratum : strata) {
    if (total > 0 && stratum.held + 1 < std::ssize(stratum.rows)) ++stratum.held, --total;
  }
}

}  // namespace

Samples hold_out(Samples& data, double fraction, std::uint64_t seed) {
  if (data.is_corpus()) return hold_out_end(data, fraction);
  std::vector<Stratum> strata = strata_of(data);
  apportion(strata, fraction, std::llround(fraction * data.size()));
  SplitMix random(seed);
  std::vector<Index> kept, held;
  for (auto& [rows, count] : strata) {
    for (Index i = 0; i < count; ++i) std::swap(rows[i], rows[i + random.below(rows.size() - i)]);
    held.insert(held.end(), rows.begin(), rows.begin() + count);
    kept.insert(kept.end(), rows.begin() + count, rows.end());
  }
  if (held.empty()) {
    throw InputError(fmt::format("--validation {} of {} samples holds out none of them", fraction, data.size()));
  }
  for (std::vector<Index>* rows : {&kept, &held}) std::ranges::sort(*rows);
  Samples validation = data.selected(held);
  data.keep(kept);
  return validation;
}

}  // namespace yoke::detail::io
