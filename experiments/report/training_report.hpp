#pragma once

#include "yoke/experiments/report/markup.hpp"
#include "yoke/training/training_job.hpp"

namespace yoke::detail {

/// Percentages with two decimals; empty for NaN.
std::string format_percent(double share);
/// A row for each class, with its precision, recall, F1 and AUC.
TextTable class_table(const Scores& scores, const std::vector<std::string>& classes);
/// For example "epoch 4 had the best validation loss, 0.1612; the weights are that epoch's".
std::string describe(const TrainingReport::Choice& choice);

/// A page with a training's curves, its scores and what ran where.
std::string to_html(const TrainingReport& report, std::string_view model_name);

}  // namespace yoke::detail
