#pragma once

#include "yoke/layers/network.hpp"
#include "yoke/training/batch.hpp"
#include "yoke/training/train_options.hpp"

// The model's loss with the class weights and the label smoothing of a training.
namespace yoke::detail {

/// Throws InputError if the options do not suit the loss. Balanced weights must have been replaced by numbers.
Objective training_objective(const Network& network, const Architecture& architecture, const Value& targets,
                             const TrainOptions& options);

/// What that loss divides its sum by on a checked batch: the samples or, as in PyTorch, the weights of all the labels.
double loss_weight(const Architecture& architecture, const TrainOptions& options, const Shape& output,
                   const Batch& batch);

/// Replaces balanced class weights by scikit-learn's numbers for these targets, which `checked_targets` gave.
TrainOptions with_class_weights(TrainOptions options, const Architecture& architecture, const Array& targets,
                                const Array& lengths);

}  // namespace yoke::detail
