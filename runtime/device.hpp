#pragma once

#include <string_view>

namespace yoke {

/// A kind of processor.
enum class Device { cpu, cuda };

/// Which workers a piece of work may use.
enum class Devices { all, cpu, cuda };

constexpr std::string_view to_string(Device device) { return device == Device::cpu ? "cpu" : "cuda"; }

}  // namespace yoke
