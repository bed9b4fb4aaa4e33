#pragma once

#include <map>

#include <nlohmann/json.hpp>

#include "yoke/layers/architecture.hpp"
#include "yoke/layers/parameter.hpp"

namespace yoke::detail {

/// A network as plain data: its tensors, and the operations of its forward pass in training and in evaluation. The
/// Python package makes one of a PyTorch module. docs/reference/checkpoints.md has the format.
class Listing {
 public:
  /// Throws InputError if it is malformed. Its calls are checked when they are applied.
  explicit Listing(nlohmann::ordered_json json);
  Listing(const Listing&) = delete;
  Listing& operator=(const Listing&) = delete;

  /// The entries of the state dict, for a model that computes in `real`.
  std::vector<ModelParameter> parameters(DType real) const;
  /// Adds the forward pass, as `Architecture::forward` does.
  std::vector<Value> apply(Scope& scope, const std::vector<Value>& inputs) const;

  /// The same network with another number of units in its head.
  std::shared_ptr<const Listing> with_head(Index units) const;

  const nlohmann::ordered_json& json() const { return json_; }
  const std::optional<Architecture::Head>& head() const { return head_; }
  /// Further names of tensors, each with the name under which it is stored.
  const std::map<std::string, std::string>& tied() const { return tied_; }

 private:
  nlohmann::ordered_json json_;
  std::optional<Architecture::Head> head_;
  Index head_inputs_ = 0;
  std::map<std::string, std::string> tied_;
};

}  // namespace yoke::detail
