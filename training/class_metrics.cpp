#include "yoke/training/class_metrics.hpp"

#include <algorithm>
#include <numeric>

namespace yoke::detail {
namespace {

double share(Index part, Index whole) { return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0; }

/// The share of pairs in which the positive ranks higher, where a tie counts half. NaN if there is no pair.
double area_under_curve(std::vector<double>& positives, const std::vector<double>& negatives) {
  const auto is_nan = [](double value) { return std::isnan(value); };
  if (positives.empty() || negatives.empty() || std::ranges::any_of(positives, is_nan) ||
      std::ranges::any_of(negatives, is_nan))
    return NAN;
  std::ranges::sort(positives);
  Index halves = 0;
  for (const double negative : negatives) {
    const auto ties = std::ranges::equal_range(positives, negative);
    halves += 2 * (positives.end() - ties.end()) + std::ssize(ties);
  }
  return share(halves, 2 * std::ssize(positives) * std::ssize(negatives));
}

struct Mean {
  double sum = 0, count = 0;

  void add(double value) { sum += value, ++count; }
  double value() const { return count > 0 ? sum / count : NAN; }
};

}  // namespace

void to_probabilities(Loss loss, std::span<double> outputs) {
  if (loss == Loss::bce) {
    for (double& value : outputs) value = 1 / (1 + std::exp(-value));
  } else if (loss == Loss::mse) {
    for (double& value : outputs) value = std::clamp(value, 0.0, 1.0);
  } else {
    const double most = std::ranges::max(outputs);
    for (double& value : outputs) value = std::exp(value - most);
    const double sum = std::reduce(outputs.begin(), outputs.end());
    for (double& value : outputs) value /= sum;
  }
}

void ClassMetrics::count_label(Index label, bool truth, bool answer) {
  Class& own = classes_[label];
  own.samples += truth, own.answers += answer, own.hits += truth && answer;
}

void ClassMetrics::rank(Index of_class, bool truth, double probability) {
  ++ranked_;
  (truth ? classes_[of_class].positives : classes_[of_class].negatives).push_back(probability);
}

void ClassMetrics::add_to(Scores& scores, bool is_exclusive) {
  Mean recall, f1, auc;
  for (auto& [samples, answers, hits, positives, negatives] : classes_) {
    const ClassScores& own = scores.by_class.emplace_back(
        ClassScores{samples, share(hits, answers), share(hits, samples), share(2 * hits, samples + answers),
                    can_rank() ? area_under_curve(positives, negatives) : NAN});
    if (samples > 0 && is_exclusive) recall.add(own.recall);
    if (samples + answers > 0 || !is_exclusive) f1.add(own.f1);
    if (!std::isnan(own.auc)) auc.add(own.auc);
  }
  scores.balanced_accuracy = recall.value(), scores.f1 = f1.value(), scores.auc = auc.value();
  // Of two classes each has the same AUC, but for the ties that rounding makes.
  if (is_exclusive && classes_.size() == 2) scores.auc = scores.by_class[0].auc = scores.by_class[1].auc;
}

}  // namespace yoke::detail
