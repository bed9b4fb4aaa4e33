#pragma once

#include <span>

#include "yoke/training/scores.hpp"

namespace yoke::detail {

/// Turns a classifier's outputs into the probabilities that its loss trains them to stand for.
void to_probabilities(Loss loss, std::span<double> outputs);

/// The figures of each class, as scikit-learn defines them, from one answer at a time.
class ClassMetrics {
 public:
  explicit ClassMetrics(Index classes) : classes_(classes) {}

  void count(Index truth, Index answer) {
    ++classes_[truth].samples, ++classes_[answer].answers, classes_[truth].hits += truth == answer;
  }
  /// For a label that is there or not, whatever the others are.
  void count_label(Index label, bool truth, bool answer);
  /// Notes a sample's probability of one class, for its AUC. There is none once too many have been noted.
  void rank(Index of_class, bool truth, double probability);
  bool can_rank() const { return ranked_ <= 1 << 23; }

  /// Fills in `by_class`, and the means over the classes.
  void add_to(Scores& scores, bool is_exclusive);

 private:
  struct Class {
    Index samples = 0, answers = 0, hits = 0;
    std::vector<double> positives, negatives;
  };

  std::vector<Class> classes_;
  Index ranked_ = 0;
};

}  // namespace yoke::detail
