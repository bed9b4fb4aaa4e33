#include "yoke/codelets/elementwise/kernel_source.hpp"

#include <algorithm>
#include <limits>

#include <fmt/core.h>

#include "yoke/codelets/elementwise/formulas.hpp"

namespace yoke::detail {
namespace {

#define YOKE_TEXT(formula) #formula

std::string_view formula_of(Primitive primitive) {
  switch (primitive) {
#define YOKE_CASE(name, formula) \
  case Primitive::name:          \
    return #formula;
    YOKE_FOR_EACH_FORMULA(YOKE_CASE)
#undef YOKE_CASE
    default:
      return {};
  }
}

/// The type that a kernel stores elements in.
std::string_view stored_name(DType dtype) {
  constexpr std::string_view names[] = {"unsigned char", "unsigned short", "int", "long long", "float",
                                        "double",        "unsigned short", "bool"};
  return names[static_cast<int>(dtype)];
}

/// Statements that return the result `a` as an `S`.
std::string conversion_to(DType dtype) {
  return visit_dtype(dtype, []<class S>(S) -> std::string {
    if constexpr (std::is_same_v<S, bool>) {
      return "return a != 0;";
    } else if constexpr (std::is_integral_v<S>) {
      return fmt::format("const S most = {}, least = {}; return {};", +std::numeric_limits<S>::max(),
                         std::is_signed_v<S> ? "-most - 1" : "0", YOKE_INTEGER_FORMULA(YOKE_TEXT));
    } else if constexpr (std::is_same_v<S, BFloat16>) {
      return "\n#if __CUDA_ARCH__ >= 800\n  S s; asm(\"cvt.rn.bf16.f32 %0, %1;\" : \"=h\"(s) : \"f\"(float(a))); "
             "return s;\n#endif\n"
             "const unsigned u = __float_as_uint(a); return (a == a ? u + 0x7fff + (u >> 16 & 1) : 0x7fc00000) >> 16;";
    } else {
      return "return a;";
    }
  });
}

/// Statements that leave input k's values for the thread's outputs in `xk`.
std::string load_of(const ElementwiseProgram& program, const KernelLayout& layout, int k) {
  std::string position = "0";
  for (int axis = 0; axis < layout.rank; ++axis)
    position += fmt::format(" + Offset(at{1}) * Offset(p.strides[{0}][{1}])", k, axis);
  constexpr std::string_view loads[] = {
      "for (int l = 0; l < lanes; ++l) x{0}.at[l] = from{0}[l * Offset(p.strides[{0}][{3}])];",
      "for (int l = 0; l < lanes; ++l) x{0}.at[l] = *from{0};", "x{0} = *(const Pack<{1}>*)from{0};"};
  const std::string pattern = "    const {1}* from{0} = (const {1}*)p.inputs[{0}] + ({2});\n    Pack<{1}> x{0};\n    " +
                              std::string(loads[layout.loads[k]]) + "\n";
  return fmt::format(fmt::runtime(pattern), k, stored_name(program.input_type(k)), position, layout.rank - 1);
}

bool approximates(const ElementwiseProgram& program) {
  return program.output_type() == DType::bf16 && !program.header.is_double;
}

std::string statement_of(const ElementwiseProgram& program, const ElementwiseStep& step) {
  const int first = step.operands[0];
  if (step.primitive == Primitive::constant) return fmt::format("r[{}] = k{};", step.result, first);
  if (step.primitive == Primitive::input) {
    return program.input_type(first) == DType::bf16
               ? fmt::format("r[{}] = __uint_as_float(unsigned(x{}.at[l]) << 16);", step.result, first)
               : fmt::format("r[{}] = x{}.at[l];", step.result, first);
  }
  std::string operands;
  for (int k = 0; k < arity(step.primitive); ++k)
    operands += fmt::format("const T {} = r[{}]; ", "abc"[k], step.operands[k]);
  const bool is_quick = step.primitive == Primitive::sigmoid && approximates(program);
  return fmt::format("{{ {}r[{}] = {}; }}", operands, step.result,
                     is_quick ? "sigmoid(a)" : formula_of(step.primitive));
}

/// A result of eight bits needs no more than the GPU's approximate functions give, and the exact ones would make a
/// kernel such as GELU's slower than its memory. The error function is Abramowitz and Stegun's 7.1.26.
constexpr std::string_view approximations = R"(#define exp __expf
#define tanh(a) quick_tanh(a)
#define erf(a) quick_erf(a)
#define sigmoid(a) __fdividef(1, 1 + __expf(-(a)))
__device__ inline float quick_tanh(float a) {
  const float far = 1 - __fdividef(2, 1 + __expf(2 * a));
  return fabsf(a) < 0.05f ? fmaf(a * a, a * (-1.0f / 3), a) : far;
}
__device__ inline float quick_erf(float a) {
  const float t = __fdividef(1, fmaf(0.3275911f, fabsf(a), 1));
  const float sum = fmaf(fmaf(fmaf(fmaf(1.061405429f, t, -1.453152027f), t, 1.421413741f), t, -0.284496736f), t, 0.254829592f);
  return fabsf(a) < 0.01f ? 1.128379167f * a : copysignf(fmaf(-sum * t, __expf(-a * a), 1), a);
}
)";

constexpr std::string_view kernel_pattern = R"({approximations}typedef {computed} T;
typedef {stored} S;
typedef {offset} Offset;
typedef unsigned {offset} Position;
constexpr int lanes = {lanes};
template <class E> struct alignas(sizeof(E) * lanes < 16 ? sizeof(E) * lanes : 16) Pack {{ E at[lanes]; }};
struct Arguments {{
  long long rank, extents[{most_axes}], strides[{most_inputs}][{most_axes}], size;
  const void* inputs[{most_inputs}];
  void* output;
}};
static_assert(sizeof(Arguments) == {argument_bytes}, "the host has other arguments");

__device__ inline S stored(T a) {{ {conversion} }}

extern "C" __global__ void {name}(const Arguments p{constants}) {{
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  const Position stride = Position(gridDim.x) * blockDim.x * lanes;
#pragma unroll 1
  for (Position i = (Position(blockIdx.x) * blockDim.x + threadIdx.x) * lanes; i < Position(p.size); i += stride) {{
    Position at0 = i;
{loads}    Pack<S> y;
#pragma unroll
    for (int l = 0; l < lanes; ++l) {{
      T r[{registers}];
{steps}      y.at[l] = stored(r[{result}]);
    }}
    *(Pack<S>*)((S*)p.output + i) = y;
  }}
}}
)";

}  // namespace

KernelLayout KernelLayout::of(const ElementwiseProgram& program, void* const* memory) {
  // Below this size a kernel lasts about as long as its launch, and more threads hide more latency.
  constexpr Index least_packed_size = 1 << 16, narrow_limit = std::numeric_limits<int>::max();
  const Loops& loops = program.header.loops;
  const bool is_narrow = program.output_type() == DType::bf16 && loops.row_length() % 8 == 0;
  const int lanes = program.header.is_double ? 2 : is_narrow ? 8 : 4;
  const auto is_aligned = [&](const void* address, DType dtype) {
    return reinterpret_cast<std::uintptr_t>(address) % std::min<std::size_t>(lanes * size_of(dtype), 16) == 0;
  };
  const bool packs = loops.size() >= least_packed_size && loops.row_length() % lanes == 0 &&
                     is_aligned(memory[program.inputs()], program.output_type());

  KernelLayout layout{static_cast<std::uint8_t>(loops.rank), static_cast<std::uint8_t>(packs ? lanes : 1),
                      loops.size() > narrow_limit};
  for (int k = 0; k < program.inputs(); ++k) {
    const auto [least, greatest] = loops.reach(k);
    layout.has_wide_positions |= greatest - least > narrow_limit;
    if (!packs) continue;
    const bool has_aligned_rows =
        is_aligned(program.first_of(k, memory), program.input_type(k)) &&
        std::all_of(loops.strides[k], loops.strides[k] + loops.rank - 1, [&](Index step) { return step % lanes == 0; });
    if (loops.stride_along_row(k) == 0) layout.loads[k] = one_for_all;
    if (loops.stride_along_row(k) == 1 && has_aligned_rows) layout.loads[k] = packed;
  }
  return layout;
}

std::string kernel_source(const ElementwiseProgram& program, const KernelLayout& layout) {
  std::string constants, loads, steps;
  for (int k = 0; k < program.header.constants; ++k) constants += fmt::format(", const T k{}", k);
  for (int axis = layout.rank - 1; axis > 0; --axis) {
    loads += fmt::format("    const Position at{0} = at0 % Position(p.extents[{0}]);\n", axis);
    loads += fmt::format("    at0 /= Position(p.extents[{}]);\n", axis);
  }
  for (int k = 0; k < program.inputs(); ++k) loads += load_of(program, layout, k);
  for (const ElementwiseStep& step : program.steps) steps += fmt::format("      {}\n", statement_of(program, step));
  using fmt::arg;
  return fmt::format(
      fmt::runtime(kernel_pattern), arg("approximations", approximates(program) ? approximations : ""),
      arg("computed", program.header.is_double ? "double" : "float"), arg("stored", stored_name(program.output_type())),
      arg("offset", layout.has_wide_positions ? "long long" : "int"), arg("lanes", +layout.lanes),
      arg("most_axes", Shape::max_rank), arg("most_inputs", most_elementwise_inputs),
      arg("argument_bytes", sizeof(KernelArguments)), arg("conversion", conversion_to(program.output_type())),
      arg("name", elementwise_kernel_name), arg("constants", constants), arg("loads", loads),
      arg("registers", program.header.registers), arg("steps", steps), arg("result", program.steps.back().result));
}

}  // namespace yoke::detail
