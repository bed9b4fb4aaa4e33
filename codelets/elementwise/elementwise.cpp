// A core interprets an expression one block of the output at a time. Each step is a vectorised loop over the block, and
// the registers, which hold a block each, stay in the first-level cache.
#include <algorithm>
#include <limits>

#include "yoke/codelets/elementwise/formulas.hpp"
#include "yoke/codelets/elementwise/program.hpp"
#include "yoke/codelets/support/arithmetic.hpp"
#include "yoke/codelets/support/vectorized.hpp"

// Those that vectorized.hpp does not announce.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#if __GLIBC_PREREQ(2, 35)
extern "C" {
[[gnu::simd("notinbranch")]] double log(double) noexcept, log1p(double) noexcept, sin(double) noexcept,
    cos(double) noexcept, pow(double, double) noexcept;
[[gnu::simd("notinbranch")]] float logf(float) noexcept, log1pf(float) noexcept, sinf(float) noexcept,
    cosf(float) noexcept, powf(float, float) noexcept;
}
#endif
#endif

namespace yoke::detail {
namespace {

template <class T>
constexpr Index block_length = 2048 / sizeof(T);

/// Loops run over a multiple of this. A scalar remainder would round `exp` and its like differently, and a value that
/// is computed twice must compare equal wherever it lies.
constexpr Index widest_vector = 16;

template <class T>
void apply(Primitive primitive, const T* as, const T* bs, const T* cs, T* results, Index count) {
  using std::cos, std::erf, std::exp, std::fabs, std::log, std::log1p, std::pow, std::sin, std::sqrt, std::tanh;
  switch (primitive) {
#define YOKE_LOOP(name, formula)                                        \
  case Primitive::name:                                                 \
    return across(count / widest_vector * widest_vector, [=](Index i) { \
      [[maybe_unused]] const T a = as[i], b = bs[i], c = cs[i];         \
      results[i] = (formula);                                           \
    });
    YOKE_FOR_EACH_FORMULA(YOKE_LOOP)  // NOLINT(misc-redundant-expression)
#undef YOKE_LOOP
    default:
      return;
  }
}

/// Copies what an input gives to the output's positions [first, first + count).
template <class S, class T>
void gather(const Loops& loops, int input, const S* data, Index first, Index count, T* values) {
  const Index* strides = loops.strides[input];
  const int last = static_cast<int>(loops.rank) - 1;
  const Index stride = strides[last];
  Index at[Shape::max_rank], start = 0;
  for (int axis = last; axis >= 0; first /= loops.extents[axis--]) {
    at[axis] = first % loops.extents[axis];
    start += at[axis] * strides[axis];
  }
  for (T *to = values, *end = values + count; to < end;) {
    const Index run = std::min(loops.extents[last] - at[last], end - to);
    const S* from = data + start;
    if (stride == 0) {
      across(run, [to, value = static_cast<T>(*from)](Index i) { to[i] = value; });
    } else if (stride == 1) {
      across(run, [=](Index i) { to[i] = static_cast<T>(from[i]); });
    } else {
      for (Index i = 0; i < run; ++i) to[i] = static_cast<T>(from[i * stride]);
    }
    to += run;
    start -= std::exchange(at[last], 0) * stride;
    for (int axis = last - 1; axis >= 0; --axis) {
      start += strides[axis];
      if (++at[axis] < loops.extents[axis]) break;
      start -= std::exchange(at[axis], 0) * strides[axis];
    }
  }
}

template <class S, class T>
void store_result(S& to, T a) {
  if constexpr (std::is_same_v<S, bool>) {
    to = a != 0;
  } else if constexpr (std::is_integral_v<S>) {
    constexpr S least = std::numeric_limits<S>::min(), most = std::numeric_limits<S>::max();
    to = YOKE_INTEGER_FORMULA();  // NOLINT(misc-redundant-expression)
  } else {
    store(to, static_cast<Computed<S>>(a));
  }
}

/// Whether an input is read in the output's order.
bool is_contiguous(const Loops& loops, int input) {
  Index expected = 1;
  for (Index axis = loops.rank - 1; axis >= 0; expected *= loops.extents[axis--]) {
    if (loops.strides[input][axis] != expected) return false;
  }
  return true;
}

/// One thread's registers.
template <class T>
class Interpreter {
 public:
  Interpreter(const ElementwiseProgram& program, void* const* memory, T* blocks, const T** values)
      : program_(program), memory_(memory), blocks_(blocks), values_(values) {
    for (int k = 0; k < program.inputs(); ++k) {
      if (program.input_type(k) == dtype_of<T> && is_contiguous(program.header.loops, k))
        in_place_[k] = static_cast<const T*>(program.first_of(k, memory));
    }
    if (program.output_type() == dtype_of<T>) y_ = static_cast<T*>(memory[program.inputs()]);
    for (const ElementwiseStep& step : program.steps) {
      if (step.primitive != Primitive::constant) continue;
      std::fill_n(block_of(step), block_length<T>, static_cast<T>(program.constants[step.operands[0]]));
      values[step.result] = block_of(step);
    }
  }

  /// Computes at most one block of the output.
  void run(Index first, Index count) const {
    const Index padded = round_up(count, widest_vector);
    T* const y = y_ && count == padded ? y_ + first : nullptr;
    for (const ElementwiseStep& step : program_.steps) {
      if (step.primitive == Primitive::constant) continue;
      T* const block = y && &step == &program_.steps.back() ? y : block_of(step);
      const auto [a, b, c] = step.operands;
      if (step.primitive != Primitive::input) {
        apply(step.primitive, values_[a], values_[b], values_[c], block, padded);
        values_[step.result] = block;
      } else if (in_place_[a] && count == padded) {
        values_[step.result] = in_place_[a] + first;
      } else {
        load(a, first, count, block);
        std::fill(block + count, block + padded, T{1});
        values_[step.result] = block;
      }
    }
    if (const T* result = values_[program_.steps.back().result]; result != y) store(result, first, count);
  }

 private:
  T* block_of(const ElementwiseStep& step) const { return blocks_ + step.result * block_length<T>; }

  void load(int input, Index first, Index count, T* block) const {
    visit_dtype(program_.input_type(input), [&]<class S>(S) {
      const auto* data = static_cast<const S*>(program_.first_of(input, memory_));
      gather(program_.header.loops, input, data, first, count, block);
    });
  }

  void store(const T* result, Index first, Index count) const {
    visit_dtype(program_.output_type(), [&]<class S>(S) {
      S* const y = static_cast<S*>(memory_[program_.inputs()]) + first;
      across(count, [=](Index i) { store_result(y[i], result[i]); });
    });
  }

  const ElementwiseProgram& program_;
  void* const* memory_;
  T* blocks_;
  const T** values_;  // of each register: its block, or a part of a tensor that is used where it lies
  const T* in_place_[most_elementwise_inputs] = {};
  T* y_ = nullptr;  // if it needs no conversion
};

template <class T>
void interpret(CpuContext& context, const ElementwiseProgram& program, void* const* memory) {
  const Index length = block_length<T>, line = 64 / sizeof(T*);
  const Index size = program.header.loops.size(), registers = program.header.registers;
  T* blocks = context.workspace<T>(context.threads() * registers * length);
  const T** values = context.workspace<const T*>(context.threads() * round_up(registers, line));
  const Index grain = 2 * team_grain / (length * std::ssize(program.steps)) + 1;
  context.parallel_for(divide_up(size, length), grain, [&](Index first, Index last, int thread) {
    vectorized([&] {
      const Interpreter<T> interpreter(program, memory, blocks + thread * registers * length,
                                       values + thread * round_up(registers, line));
      for (Index block = first; block < last; ++block)
        interpreter.run(block * length, std::min(length, size - block * length));
    });
  });
}

}  // namespace

void run_elementwise(CpuContext& context, const Call& call, void* const* memory) {
  const ElementwiseProgram program(call);
  (program.header.is_double ? interpret<double> : interpret<float>)(context, program, memory);
}

}  // namespace yoke::detail
