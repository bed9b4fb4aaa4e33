#pragma once

#include <string>
#include <vector>

#include "yoke/graph/ops.hpp"

namespace yoke {

class Layer;
namespace detail {
struct Network;
}

/// A first value: `centre` plus a number drawn uniformly from [-spread, spread).
struct Init {
  double centre = 0, spread = 0;

  /// PyTorch's default for a layer whose outputs each sum `inputs` terms.
  static Init for_fan_in(Index inputs);
};

/// Where a layer, or a model's `forward`, keeps its parameters and its inner layers. Their names in a state dict start
/// with the scope's own. Using a name again gives the same weights again, which ties them.
class Scope {
 public:
  Scope(detail::Network& network, std::string path) : network_(network), path_(std::move(path)) {}

  /// Applies a layer. An InputError reaches the user with the layer's name in front.
  Value operator()(const std::string& name, const Layer& layer, const Value& x) const;
  Value operator()(const std::string& name, const Layer& layer, const std::vector<Value>& inputs) const;
  /// Applies a list of layers, each to the one before or to those that it names, and returns the last one's output.
  Value sequence(const std::string& name, const std::vector<Layer>& layers, const Value& x) const;

  /// Trained values.
  Value parameter(const std::string& name, const Shape& shape, Init init) const;
  /// The same for [filters, channels, ...], stored as convolutions read them.
  Value filter_parameter(const std::string& name, const Shape& shape, Init init) const;
  /// State that is saved but not trained. It has the model's type unless it `counts`, and is then i64.
  Value buffer(const std::string& name, const Shape& shape, double value, bool counts = false) const;
  /// A parameter or buffer that has been declared, such as "encoder.weight".
  Value parameter(const std::string& name) const;
  /// Values that are neither trained nor saved.
  Value constant(const Array& values) const;

  bool training() const;
  /// Whether this training leaves a parameter as it is.
  bool is_frozen(const std::string& name) const;
  /// i32: the valid steps of the sample's sequence; none when all are whole.
  Value lengths() const;
  /// A seed that belongs to this layer, and differs at each request.
  std::uint64_t next_seed() const;

  const std::string& path() const { return path_; }
  detail::Network& network() const { return network_; }

 private:
  std::string path_of(const std::string& name) const { return path_.empty() ? name : path_ + "." + name; }
  /// A parameter of the model itself stands for a layer of its own.
  std::string owner_of(const std::string& parameter) const { return path_.empty() ? parameter : path_; }

  detail::Network& network_;
  std::string path_;
};

}  // namespace yoke
