#pragma once

#include "yoke/layers/activation.hpp"
#include "yoke/layers/conv2d.hpp"
#include "yoke/layers/dense.hpp"
#include "yoke/layers/max_pool2d.hpp"
#include "yoke/layers/reshape.hpp"
