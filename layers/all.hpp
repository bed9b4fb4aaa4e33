#pragma once

#include "yoke/layers/activation.hpp"
#include "yoke/layers/avg_pool2d.hpp"
#include "yoke/layers/batch_norm.hpp"
#include "yoke/layers/conv2d.hpp"
#include "yoke/layers/dense.hpp"
#include "yoke/layers/dropout.hpp"
#include "yoke/layers/layer_norm.hpp"
#include "yoke/layers/max_pool2d.hpp"
#include "yoke/layers/recurrent.hpp"
#include "yoke/layers/reshape.hpp"
#include "yoke/layers/residual.hpp"
#include "yoke/layers/softmax.hpp"
