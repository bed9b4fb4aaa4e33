#include "yoke/experiments/audit/agreement.hpp"

#include "yoke/runtime/execution.hpp"
#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/runtime/starpu/storage.hpp"

namespace yoke::detail {
namespace {

using Replacements = std::map<std::shared_ptr<Storage>, std::shared_ptr<Storage>>;

Call with_storages(Call call, const Replacements& replacements) {
  for (auto& [tensor, access] : call.operands) {
    const auto found = replacements.find(tensor.storage());
    if (found != replacements.end()) tensor = Tensor(found->second, tensor.dtype(), tensor.shape(), tensor.offset());
  }
  return call;
}

bool is_result(const Operand& operand) { return operand.tensor && operand.access != Access::read; }

Difference::Pass pass_of(Phase phase) {
  using enum Difference::Pass;
  return phase == Phase::backward ? gradient : phase == Phase::update ? update : output;
}

class Comparison {
 public:
  Comparison(const Workload& workload, Grain grain, int reference, int other)
      : runtime_(workload.runtime),
        execution_(runtime_.engine(), runtime_.devices(), "comparison"),
        grain_(grain),
        reference_(reference),
        other_(other) {}

  void add(const Call& recorded) {
    for (const auto& [tensor, access] : recorded.operands) {
      // A temporary may never get a handle that the host could read.
      if (tensor && tensor.storage()->role() == Storage::Role::temporary && !kept_.contains(tensor.storage()))
        kept_[tensor.storage()] = std::make_shared<Storage>(runtime_.engine(), tensor.storage()->bytes());
    }
    const Call call = with_storages(recorded, kept_);
    if (!has_body(call, runtime_.workers()[other_].device)) return run(call, reference_);

    Replacements copies;
    for (const Operand& operand : call.operands) {
      if (is_result(operand)) copies.emplace(operand.tensor.storage(), operand.tensor.storage()->copy());
    }
    const Call twin = with_storages(call, copies);
    run(call, reference_);
    run(twin, other_);

    differences_.push_back({call.label, std::string(call.bodies->name), pass_of(call.phase), 0});
    for (std::size_t i = 0; i < call.operands.size(); ++i) {
      if (is_result(call.operands[i])) compare(call.operands[i].tensor, twin.operands[i].tensor);
    }
  }

  std::vector<Difference> differences() && {
    for (const auto& [call, scale, distance] : gaps_) {
      if (distance > 0) differences_[call].value = std::max(differences_[call].value, distance / *scale);
    }
    return std::move(differences_);
  }

 private:
  struct Gap {
    std::size_t call;
    const double* scale;
    double distance;
  };

  void run(const Call& call, int worker) {
    execution_.submit(execution_.compile({{call.label, {call}, {worker}}}));
    execution_.wait();
  }

  void compare(const Tensor& expected, const Tensor& actual) {
    // A fused kernel picks its indices among values that it computed itself, where rounding may break a tie.
    if (grain_ == Grain::step && expected.dtype() != DType::f32 && expected.dtype() != DType::f64) return;
    // A layer's gradients share a handle, and so a scale: one that is truly zero holds nothing but rounding.
    double& scale = scales_[{expected.storage().get(), expected.dtype()}];
    double distance = 0;
    const std::vector<double> a = expected.values<double>(), b = actual.values<double>();
    for (std::size_t i = 0; i < a.size(); ++i) {
      if (std::isfinite(a[i])) scale = std::max(scale, std::abs(a[i]));
      if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
      distance = std::isfinite(a[i] - b[i]) ? std::max(distance, std::abs(a[i] - b[i])) : INFINITY;
    }
    gaps_.push_back({differences_.size() - 1, &scale, distance});
  }

  Runtime runtime_;
  Execution execution_;
  Grain grain_;
  int reference_, other_;
  Replacements kept_;
  std::map<std::pair<const Storage*, DType>, double> scales_;
  std::vector<Gap> gaps_;
  std::vector<Difference> differences_;
};

}  // namespace

std::vector<Difference> compare_workers(const Workload& workload, Index batch, Grain grain, int reference, int other) {
  const Cut step = workload.cut(grain, {{batch}});
  Comparison comparison(workload, grain, reference, other);
  for (const Run& run : step.runs) {
    for (const Call& call : run.calls) comparison.add(call);
  }
  return std::move(comparison).differences();
}

}  // namespace yoke::detail
