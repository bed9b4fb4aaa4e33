#pragma once

#include "yoke/layers/activation.hpp"
#include "yoke/layers/conv.hpp"
#include "yoke/layers/dense.hpp"
#include "yoke/layers/dropout.hpp"
#include "yoke/layers/join.hpp"
#include "yoke/layers/norm.hpp"
#include "yoke/layers/pool.hpp"
#include "yoke/layers/recurrent.hpp"
#include "yoke/layers/reshape.hpp"
#include "yoke/layers/transformer.hpp"
