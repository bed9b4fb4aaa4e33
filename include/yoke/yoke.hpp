#pragma once

// Everything that a program built on Yoke needs.

#include "yoke/data/formats/idx.hpp"
#include "yoke/data/load.hpp"
#include "yoke/data/synthetic.hpp"
#include "yoke/experiments/audit.hpp"
#include "yoke/layers/all.hpp"
#include "yoke/layers/model.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/launcher.hpp"
#include "yoke/runtime/runtime.hpp"
#include "yoke/schedulers/policy.hpp"
#include "yoke/training/calibration_job.hpp"
#include "yoke/training/checkpoint.hpp"
#include "yoke/training/evaluator.hpp"
#include "yoke/training/inference_job.hpp"
#include "yoke/training/neuron_derivatives.hpp"
#include "yoke/training/predictor.hpp"
#include "yoke/training/scores.hpp"
#include "yoke/training/search_job.hpp"
#include "yoke/training/trainer.hpp"
#include "yoke/training/training_job.hpp"
