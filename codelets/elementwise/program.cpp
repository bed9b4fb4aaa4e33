#include "yoke/codelets/elementwise/program.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <numeric>

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"

namespace yoke::detail {
namespace {

const Bodies& bodies_named(std::string_view name) {
  static std::mutex mutex;
  static auto& all = *new std::map<std::string, Bodies>;  // calls may outlive the statics
  const std::lock_guard lock(mutex);
  const auto [entry, is_new] = all.try_emplace(std::string(name));
  Bodies& bodies = entry->second;
  if (is_new) {
    static const std::uint64_t version = build_id_at(reinterpret_cast<void*>(&bodies_named));
    bodies = {entry->first, run_elementwise, nullptr, version};
    if constexpr (with_cuda) bodies.cuda = run_elementwise;
  }
  return bodies;
}

Loops merged_loops(const Shape& shape, std::span<const Strided> inputs) {
  Loops loops;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    bool merges = loops.rank > 0;
    for (int k = 0; merges && k < std::ssize(inputs); ++k)
      merges = loops.stride_along_row(k) == inputs[k].strides[axis] * shape[axis];
    if (!merges) loops.extents[loops.rank++] = 1;
    loops.extents[loops.rank - 1] *= shape[axis];
    for (int k = 0; k < std::ssize(inputs); ++k) loops.strides[k][loops.rank - 1] = inputs[k].strides[axis];
  }
  if (loops.rank == 0) loops.extents[loops.rank++] = 1;
  return loops;
}

std::span<const int> operands_of(const Instruction& instruction) {
  return std::span(instruction.operands).first(arity(instruction.primitive));
}

bool is_well_formed(const Expression& expression, int inputs) {
  for (int i = 0; i < std::ssize(expression); ++i) {
    const Instruction& instruction = expression[i];
    if (instruction.primitive == Primitive::input && (instruction.operands[0] < 0 || instruction.operands[0] >= inputs))
      return false;
    if (std::ranges::any_of(operands_of(instruction), [&](int from) { return from < 0 || from >= i; })) return false;
  }
  return !expression.empty() && inputs <= most_elementwise_inputs;
}

/// `pow` is by far the slowest primitive, and PyTorch too avoids it for these exponents.
Expression with_cheap_powers(Expression expression) {
  for (Instruction& instruction : expression) {
    if (instruction.primitive != Primitive::pow) continue;
    const int base = instruction.operands[0];
    const Instruction& exponent = expression[instruction.operands[1]];
    if (exponent.primitive != Primitive::constant) continue;
    if (exponent.constant == 2) instruction = {Primitive::multiply, {base, base}};
    if (exponent.constant == 0.5) instruction = {Primitive::sqrt, {base}};
    if (exponent.constant == -0.5) instruction = {Primitive::rsqrt, {base}};
  }
  return expression;
}

/// The instructions that the result needs, as steps.
struct Lowered {
  explicit Lowered(const Expression& expression) {
    constexpr int never = -1;
    const int count = static_cast<int>(expression.size());
    std::vector<int> last_use(count, never), register_of(count), spare;
    last_use.back() = count;
    for (int i = count - 1; i >= 0; --i) {
      if (last_use[i] == never) continue;
      for (const int from : operands_of(expression[i])) last_use[from] = std::max(last_use[from], i);
    }

    for (int i = 0; i < count; ++i) {
      if (last_use[i] == never) continue;
      const Instruction& instruction = expression[i];
      ElementwiseStep& step = steps.emplace_back(ElementwiseStep{.primitive = instruction.primitive});
      if (step.primitive == Primitive::input) step.operands[0] = instruction.operands[0];
      if (step.primitive == Primitive::constant) {
        step.operands[0] = static_cast<int>(constants.size());
        constants.push_back(instruction.constant);
        step.result = register_of[i] = registers++;
        last_use[i] = count;
        continue;
      }
      for (int k = 0; const int from : operands_of(instruction)) {
        step.operands[k++] = register_of[from];
        if (last_use[from] != i) continue;
        spare.push_back(register_of[from]);
        last_use[from] = never;
      }
      if (const int used = arity(step.primitive); used > 0)
        std::fill(step.operands.begin() + used, step.operands.end(), step.operands[0]);
      if (spare.empty()) spare.push_back(registers++);
      step.result = register_of[i] = spare.back();
      spare.pop_back();
    }
  }

  std::vector<ElementwiseStep> steps;
  std::vector<double> constants;
  int registers = 0;
};

}  // namespace

Index Loops::size() const { return std::accumulate(extents, extents + rank, Index{1}, std::multiplies()); }

std::pair<Index, Index> Loops::reach(int input) const {
  Index least = 0, greatest = 0;
  for (int axis = 0; axis < rank; ++axis) {
    const Index span = (extents[axis] - 1) * strides[input][axis];
    (span < 0 ? least : greatest) += span;
  }
  return {least, greatest};
}

ElementwiseProgram::ElementwiseProgram(const Call& call)
    : header(*reinterpret_cast<const Header*>(call.values.data())),
      constants(reinterpret_cast<const double*>(&header + 1), header.constants),
      steps(reinterpret_cast<const ElementwiseStep*>(constants.data() + constants.size()), header.steps),
      operands(call.operands) {}

Call elementwise_call(std::string_view name, const Expression& expression, std::span<const Strided> inputs,
                      const Tensor& y) {
  if (!is_well_formed(expression, static_cast<int>(inputs.size())))
    throw Error(fmt::format("{}: the expression is not a function of its {} inputs", name, inputs.size()));
  const Lowered lowered(with_cheap_powers(expression));
  ElementwiseProgram::Header header{};
  header.loops = merged_loops(y.shape(), inputs);
  header.steps = static_cast<int>(lowered.steps.size());
  header.constants = static_cast<int>(lowered.constants.size());
  header.registers = lowered.registers;

  Call call{.bodies = &bodies_named(name), .label = std::string(name)};
  for (int k = 0; k < std::ssize(inputs); ++k) {
    const auto [least, greatest] = header.loops.reach(k);
    const Index offset = header.offsets[k] = inputs[k].offset;
    if (y.size() > 0 && (offset + least < 0 || offset + greatest >= inputs[k].tensor.size()))
      throw Error(fmt::format("{}: input {} would be read outside its tensor", name, k + 1));
    call.add_operand(inputs[k].tensor, Access::read, 1, nullptr, false);
  }
  call.add_operand(y, Access::write, 1, nullptr, false);

  Hash identity;
  for (const ElementwiseStep& step : lowered.steps) identity.add(step);
  for (const Operand& operand : call.operands) {
    const DType dtype = operand.tensor.dtype();
    identity.add(dtype);
    header.is_double |= dtype == DType::f64 || dtype == DType::i32 || dtype == DType::i64;
  }
  header.identity = identity.value();
  call.footprint = hash_of(name, call.bodies->version, header.identity, header.loops);
  call.add_value(&header, sizeof header, false);
  call.add_value(lowered.constants.data(), std::span(lowered.constants).size_bytes(), false);
  call.add_value(lowered.steps.data(), std::span(lowered.steps).size_bytes(), false);
  return call;
}

}  // namespace yoke::detail
