// The codelets that the graph's operations are made of, against their definitions.
#include <cmath>

#include "support/files.hpp"
#include "support/runtimes.hpp"
#include "support/vector_widths.hpp"
#include "yoke/codelets/elementwise/kernel_source.hpp"
#include "yoke/codelets/indexing/concatenate.hpp"
#include "yoke/codelets/indexing/take.hpp"
#include "yoke/codelets/matmul/batched_product.hpp"
#include "yoke/codelets/pool/resample.hpp"
#include "yoke/codelets/reduce/reduce.hpp"
#include "yoke/codelets/support/compiled_kernel.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/execution.hpp"

namespace yoke::test {
namespace {

using namespace detail;
using enum Primitive;

constexpr DType all_types[] = {DType::u8,  DType::u16, DType::i32,  DType::i64,
                               DType::f32, DType::f64, DType::bf16, DType::boolean};

/// `near`, except that NaN and the infinities are expected to come back as they are.
testing::AssertionResult same(Values actual, Values expected, double tolerance) {
  for (std::size_t i = 0; i < std::min(actual.size(), expected.size()); ++i) {
    if (actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]))) actual[i] = expected[i] = 0;
    if (std::isinf(expected[i])) return testing::AssertionFailure() << "element " << i << " is " << actual[i];
  }
  return near(actual, expected, tolerance);
}

/// Runs a call and returns its last tensor. A CPU runs it alone and then as a team, and a GPU directly and then from a
/// captured graph, which must not change the result.
Values result_of(const Runtime& runtime, const Call& call, double spread = 0) {
  const Tensor& y = call.operands.back().tensor;
  const bool on_cpu = runtime.devices() == Devices::cpu;
  Execution execution(runtime.engine(), runtime.devices());
  execution.submit(call);
  execution.wait();
  const Values first = y.values<double>();
  y.write(Array(y.shape(), Values(y.size(), 1)));
  execution.submit(execution.compile({{.name = "again", .calls = {call, call}}}, on_cpu), on_cpu ? 1 : 4);
  execution.wait();
  EXPECT_TRUE(same(y.values<double>(), first, spread));
  return first;
}

/// The primitive on as many inputs as it takes.
Expression applied(Primitive primitive) {
  Expression expression;
  for (int k = 0; k < arity(primitive); ++k) expression.push_back({input, {k}});
  expression.push_back({primitive, {0, 1, 2}});
  return expression;
}

Strided flat(const Tensor& tensor) { return {tensor, {1}}; }

using Definition = double (*)(double, double, double);
#define YOKE_DEFINE(name, value) \
  {Primitive::name,              \
   []([[maybe_unused]] double a, [[maybe_unused]] double b, [[maybe_unused]] double c) -> double { return value; }}
const std::vector<std::pair<Primitive, Definition>> definitions{
    YOKE_DEFINE(negative, 0 - a),
    YOKE_DEFINE(abs, std::abs(a)),
    YOKE_DEFINE(sign, a == 0 || std::isnan(a) ? 0 : std::copysign(1, a)),
    YOKE_DEFINE(floor, std::floor(a)),
    YOKE_DEFINE(exp, std::exp(a)),
    YOKE_DEFINE(log, std::log(a)),
    YOKE_DEFINE(log1p, std::log1p(a)),
    YOKE_DEFINE(sqrt, std::sqrt(a)),
    YOKE_DEFINE(rsqrt, std::sqrt(a) == 0 ? INFINITY : 1 / std::sqrt(a)),
    YOKE_DEFINE(sin, std::sin(a)),
    YOKE_DEFINE(cos, std::cos(a)),
    YOKE_DEFINE(erf, std::erf(a)),
    YOKE_DEFINE(tanh, std::tanh(a)),
    YOKE_DEFINE(sigmoid, (1 + std::tanh(a / 2)) / 2),
    YOKE_DEFINE(relu, std::isnan(a) ? a : std::fmax(a, 0)),
    YOKE_DEFINE(add, a + b),
    YOKE_DEFINE(subtract, a - b),
    YOKE_DEFINE(multiply, (a * b)),
    YOKE_DEFINE(divide, a / b),
    YOKE_DEFINE(pow, std::pow(a, b)),
    YOKE_DEFINE(maximum, std::isunordered(a, b) ? NAN : std::fmax(a, b)),
    YOKE_DEFINE(minimum, std::isunordered(a, b) ? NAN : std::fmin(a, b)),
    YOKE_DEFINE(less, std::isless(a, b)),
    YOKE_DEFINE(less_equal, std::islessequal(a, b)),
    YOKE_DEFINE(equal, a == b),
    YOKE_DEFINE(hardtanh, std::isless(a, b)      ? b
                          : std::isgreater(a, c) ? c
                                                 : a),
    YOKE_DEFINE(where, a == 0 ? c : b)};
#undef YOKE_DEFINE

YOKE_TEST_ON_EACH_DEVICE(GenericCodelets);

TEST_P(GenericCodelets, PrimitivesMatchTheirDefinitions) {
  ASSERT_EQ(definitions.size(), static_cast<int>(hardtanh) - static_cast<int>(negative) + 1);
  const Values special{0, 1, -1, 0.5, 2, -3, 7.25, NAN, INFINITY, -INFINITY};
  Values a = random_values(901, 1), b = random_values(901, 2);
  for (const double left : special) {
    for (const double right : special) a.push_back(left), b.push_back(right);
  }
  const Shape shape{std::ssize(a)};
  const Values c = random_values(shape.size(), 3);
  for_each_type_and_width(GetParam(), [&]<class T>(T) {
    const Runtime on = runtime();
    const auto in = [&](const Values& values) { return flat(tensor_of(on, dtype_of<T>, shape, values)); };
    const Strided inputs[] = {in(a), in(b), in(c)};
    for (const auto& [primitive, definition] : definitions) {
      SCOPED_TRACE("primitive " + std::to_string(static_cast<int>(primitive)));
      Values expected;
      for (Index i = 0; i < shape.size(); ++i) expected.push_back(definition(a[i], b[i], c[i]));
      const Call call = elementwise_call("test", applied(primitive), std::span(inputs, arity(primitive)),
                                         Tensor(on, dtype_of<T>, shape));
      EXPECT_TRUE(same(result_of(on, call), expected, rounding<T>));
    }
  });
}

TEST_P(GenericCodelets, ElementwiseInputsAreReadThroughTheirStrides) {
  struct Reading {
    std::array<Index, Shape::max_rank> strides;
    Index offset = 0;
  };
  struct Case {
    Shape shape;
    Reading a, b;
  };
  // The large ones reach a GPU's vector loads, with each kind of input.
  const std::vector<Case> cases{{{}, {}, {{}, 3}},
                                {{5, 1, 7}, {{7, 99, 1}}, {{0, 0, 1}}},
                                {{37, 53}, {{1, 37}}, {{1, 0}, 2}},
                                {{3, 4, 5}, {{-20, 5, -1}, 44}, {{40, 10, 2}, 1}},
                                {{2, 3, 2, 3, 2, 3}, {{1, 2, 6, 12, 36, 72}}, {{9, 0, 3, 0, 1, 0}}},
                                {{70'000}, {{1}}, {{1}, 1}},
                                {{70'001}, {{1}}, {{0}}},
                                {{300, 256}, {{260, 1}, 4}, {{1, 0}}},
                                {{30, 10, 256}, {{0, 257, 1}}, {{1, 30, 300}}}};
  const Expression a_less_3b{
      {input, {0}}, {input, {1}}, {constant, {}, 3}, {Primitive::multiply, {1, 2}}, {subtract, {0, 3}}};
  const Values a = random_values(80'000, 1), b = random_values(80'000, 2);
  for (const Case& test : cases) {
    SCOPED_TRACE(to_string(test.shape));
    const auto position = [&](const Reading& reading, Index i) {
      Index at = reading.offset;
      for (int axis = test.shape.rank() - 1; axis >= 0; i /= test.shape[axis--])
        at += i % test.shape[axis] * reading.strides[axis];
      return at;
    };
    Values expected(test.shape.size());
    for (Index i = 0; i < std::ssize(expected); ++i) expected[i] = a[position(test.a, i)] - 3 * b[position(test.b, i)];
    for_each_type([&]<class T>(T) {
      const Runtime on = runtime();
      const Strided inputs[] = {{tensor_of(on, dtype_of<T>, {80'000}, a), test.a.strides, test.a.offset},
                                {tensor_of(on, dtype_of<T>, {80'000}, b), test.b.strides, test.b.offset}};
      const Call call = elementwise_call("test", a_less_3b, inputs, nan_tensor(on, dtype_of<T>, test.shape));
      EXPECT_TRUE(near(result_of(on, call), expected, rounding<T>));
    });
  }
}

TEST_P(GenericCodelets, ElementwiseCallsConvertTypes) {
  const Runtime on = runtime();
  const auto converted = [&](DType from, const Values& values, DType to) {
    const Shape shape{std::ssize(values)};
    const Strided x = flat(tensor_of(on, from, shape, values));
    return result_of(on, elementwise_call("convert", {{input}}, {&x, 1}, Tensor(on, to, shape)));
  };
  for (const DType dtype : all_types) {
    SCOPED_TRACE(to_string(dtype));
    for (const Index size : {5, 1 << 16}) {
      Values values(size);
      for (Index i = 0; i < size; ++i) values[i] = i % (dtype == DType::boolean ? 2 : 251);
      EXPECT_EQ(converted(dtype, values, DType::f32), values);
      EXPECT_EQ(converted(DType::f32, values, dtype), values);
    }
  }
  const Values hard{-2.75, 0.5, 300.5, 1e10, NAN};
  EXPECT_EQ(converted(DType::f32, hard, DType::u8), (Values{0, 0, 255, 255, 0}));
  EXPECT_EQ(converted(DType::f64, hard, DType::i32), (Values{-2, 0, 300, 2147483647, 0}));
  EXPECT_EQ(converted(DType::f32, {0, -0.5, NAN}, DType::boolean), (Values{0, 1, 1}));
  EXPECT_TRUE(same(converted(DType::f32, {257, 259, 257.5, NAN}, DType::bf16), {256, 260, 258, NAN}, 0));
  EXPECT_EQ(converted(DType::i32, {16'777'217}, DType::i64), Values{16'777'217});
}

TEST_P(GenericCodelets, LongExpressionsRunInPlace) {
  // The sum of x^p / (k + 1) for k < 100, whose terms are all alive at once.
  constexpr int terms = 100;
  const auto power = [](int k) { return std::array{2.0, 0.5, -0.5, 1.5}[k % 4]; };
  Expression expression{{input}, {Primitive::exp, {0}}};  // the second is not used
  std::vector<int> term_at;
  for (int k = 0; k < terms; ++k) {
    const int at = static_cast<int>(expression.size());
    expression.insert(
        expression.end(),
        {{constant, {}, power(k)}, {Primitive::pow, {0, at}}, {constant, {}, k + 1.0}, {divide, {at + 1, at + 2}}});
    term_at.push_back(at + 3);
  }
  for (int k = 0; k + 1 < terms; ++k)
    expression.push_back({add, {static_cast<int>(expression.size()) - 1, term_at[k]}});

  Values x = random_values(2003, 1), expected(x.size());
  for (std::size_t i = 0; i < x.size(); ++i) {
    x[i] = static_cast<float>(x[i] + 2);
    for (int k = 0; k < terms; ++k) expected[i] += std::pow(x[i], power(k)) / (k + 1);
  }
  for_each_type([&]<class T>(T) {
    const Runtime on = runtime();
    const Strided y = flat(tensor_of(on, dtype_of<T>, {std::ssize(x)}, x));
    Execution execution(on.engine(), on.devices());
    execution.submit(elementwise_call("series", expression, {&y, 1}, y.tensor));
    execution.wait();
    EXPECT_TRUE(near(y.tensor, expected, rounding<T>));
  });
}

TEST_P(GenericCodelets, AnElementwiseResultDoesNotDependOnItsPosition) {
  for_each_type_and_width(GetParam(), [&]<class T>(T) {
    const Runtime on = runtime();
    const Tensor x = tensor_of(on, dtype_of<T>, {1600}, random_values(1600, 1));
    const Expression formula{{input}, {Primitive::tanh, {0}}, {Primitive::exp, {1}}, {Primitive::sin, {2}}};
    const auto part = [&](Index first, Index count) {
      const Strided from{x, {1}, first};
      return result_of(on, elementwise_call("test", formula, {&from, 1}, Tensor(on, dtype_of<T>, {count})));
    };
    const Values whole = part(0, 1600);
    for (Index first = 0; first < 60; first += 15)
      EXPECT_EQ(part(first, 15), Values(&whole[first], &whole[first + 15]));
  });
}

TEST(ElementwiseCalls, AreNamedAndKeyedByWhatDecidesTheirTime) {
  const Runtime on = runtime(Devices::cpu);
  const Tensor x(on, DType::f32, {64});
  const auto call = [&](Primitive primitive, double value, Index rows, Index stride) {
    const Strided from{x, {stride, 1}};
    return elementwise_call(std::string("scale"), {{input}, {constant, {}, value}, {primitive, {0, 1}}}, {&from, 1},
                            Tensor(on, DType::f32, {rows, 4}));
  };
  const Call first = call(add, 2, 3, 4);
  EXPECT_EQ(first.bodies->name, "scale");
  EXPECT_EQ(call(add, 5, 3, 4).footprint, first.footprint);
  EXPECT_NE(call(divide, 2, 3, 4).footprint, first.footprint);
  EXPECT_NE(call(add, 2, 4, 4).footprint, first.footprint);
  EXPECT_NE(call(add, 2, 3, 0).footprint, first.footprint);
  EXPECT_THROW(call(add, 2, 17, 4), Error);
  EXPECT_THROW(elementwise_call("test", {{input}}, {}, x), Error);
  EXPECT_THROW(elementwise_call("test", {{relu}}, {}, x), Error);
  EXPECT_EQ(result_of(on, elementwise_call("fill", {{constant, {}, 7}}, {}, x)), Values(64, 7));
}

#if YOKE_WITH_CUDA
std::string source_of(const Call& call) {
  alignas(64) static std::byte somewhere[1];
  const std::vector<void*> memory(call.operands.size(), somewhere);
  const ElementwiseProgram program(call);
  return kernel_source(program, KernelLayout::of(program, memory.data()));
}

TEST(ElementwiseKernels, CompileForEveryPrimitiveAndType) {
  const Runtime on = runtime(Devices::cpu);
  Expression everything{{input, {0}}, {input, {1}}, {constant}, {add, {0, 1}}};
  for (const auto& [primitive, definition] : definitions)
    everything.push_back({primitive, {static_cast<int>(everything.size()) - 1, 1, 2}});
  for (const DType dtype : all_types) {
    SCOPED_TRACE(to_string(dtype));
    const bool is_whole = dtype == DType::f32 || dtype == DType::f64;
    const Tensor x(on, dtype, {256, 256});
    const Strided inputs[] = {{x, {256, 1}}, {x, {1, 0}}, {x, {1, 256}}};
    const Call call = elementwise_call("test", is_whole ? everything : applied(where), inputs, x);
    EXPECT_TRUE(compile_for_gpu(source_of(call), is_whole ? 90 : 75, Cache({})).starts_with("\177ELF"));
  }
  const Call fill = elementwise_call("fill", {{constant}}, {}, Tensor(on, DType::u8, {Index{1} << 32}));
  EXPECT_NE(compile_for_gpu(source_of(fill), 9990, Cache({})).find(".entry elementwise"), std::string::npos);
}

TEST(ElementwiseKernels, ServeEveryBatchSizeAndConstant) {
  const Runtime on = runtime(Devices::cpu);
  const auto source = [&](Index samples, double value) {
    const Strided bias{Tensor(on, DType::f32, {10}), {0, 1}};
    return source_of(elementwise_call("test", {{input}, {constant, {}, value}, {add, {0, 1}}}, {&bias, 1},
                                      Tensor(on, DType::f32, {samples, 10})));
  };
  EXPECT_EQ(source(32, 1), source(77, 0.25));
}

TEST(ElementwiseKernels, AreKeptOnDiskAndMadeAnewWhenDamaged) {
  const TemporaryFolder folder;
  const Cache cache(folder.path());
  const auto compiled = [&] { return compile_for_gpu("extern \"C\" __global__ void nothing() {}", 90, cache); };
  const std::string image = compiled();
  const std::filesystem::path file = *std::filesystem::directory_iterator(folder.path());
  const std::string whole = contents(file);
  std::filesystem::resize_file(file, whole.size() / 2);
  EXPECT_EQ(compiled(), image);
  EXPECT_EQ(contents(file), whole);
  cache.write(file.stem().string().substr(std::strlen("yoke-")), "kept");
  EXPECT_EQ(compiled(), "kept");
}
#endif

TEST_P(GenericCodelets, ReductionsMatchTheDefinition) {
  for (const Shape& shape : std::vector<Shape>{{1, 1, 1},
                                               {301, 10, 1},
                                               {7, 131, 1},
                                               {1, 70'001, 1},
                                               {3, 9001, 3},
                                               {1, 1031, 70},
                                               {5, 3, 1100},
                                               {2, 300, 17},
                                               {40, 33, 32}}) {
    SCOPED_TRACE(to_string(shape));
    Values x = random_values(shape.size(), 1);
    const Shape out{shape[0], shape[2]};
    if (out.size() > 1) x[x.size() / 2] = NAN;
    for (const Reduction reduction : {Reduction::sum, Reduction::max, Reduction::min}) {
      Values expected(out.size());
      for (Index i = 0; i < shape.size(); ++i) {
        double& y = expected[i / shape[2] / shape[1] * shape[2] + i % shape[2]];
        const double term = x[i] / 4;
        const bool replaces = i / shape[2] % shape[1] == 0 || std::isnan(term) ||
                              (reduction == Reduction::max && term > y) || (reduction == Reduction::min && term < y);
        y = replaces ? term : reduction == Reduction::sum ? y + term : y;
      }
      for_each_type_and_width(GetParam(), [&]<class T>(T) {
        const Runtime on = runtime();
        const Call call = make_call<Reduce<T>>(tensor_of(on, dtype_of<T>, shape, x), Tensor(on, dtype_of<T>, out),
                                               reduction, T{0.25});
        EXPECT_TRUE(same(result_of(on, call), expected, rounding<T>));
      });
    }
  }
}

TEST_P(GenericCodelets, LongSumsStayAccurate) {
  const Runtime on = runtime();
  const Tensor x = tensor_of(on, DType::f32, {1 << 22}, Values(1 << 22, 0.1F));
  for (const Index inner : {1, 2, 64}) {
    const Index length = x.size() / inner;
    const Call mean = make_call<Reduce<float>>(x.reshaped({1, length, inner}), Tensor(on, DType::f32, {1, inner}),
                                               Reduction::sum, 1.0F / length);
    EXPECT_TRUE(near(result_of(on, mean), Values(inner, 0.1F), 5e-7));
  }
}

TEST_P(GenericCodelets, BatchedProductsMatchTheDefinition) {
  // Matrices of a and of b, then rows, columns and depth.
  for (const auto& [as, bs, rows, columns, depth] : std::vector<std::array<Index, 5>>{{1, 1, 1, 1, 1},
                                                                                      {3, 3, 5, 7, 9},
                                                                                      {4, 4, 1, 6, 1},
                                                                                      {4, 1, 1, 1, 19},
                                                                                      {1, 5, 18, 3, 20},
                                                                                      {3, 3, 91, 85, 97},
                                                                                      {5, 1, 70, 81, 77},
                                                                                      {2, 2, 1, 2, 9001}}) {
    const Shape out{std::max(as, bs), rows, columns};
    const Values a = random_values(as * rows * depth, 1), b = random_values(bs * depth * columns, 2);
    for (const int form : {0, 1, 2, 3}) {
      SCOPED_TRACE(to_string(Shape{as, bs, rows, columns, depth, form}));
      const bool transposes_a = form & 1, transposes_b = form & 2;
      Values expected(out.size());
      for (Index at = 0; at < out.size(); ++at) {
        const Index n = at / columns / rows, i = at / columns % rows, j = at % columns;
        const double *left = &a[n % as * rows * depth], *right = &b[n % bs * depth * columns];
        double sum = 0;
        for (Index k = 0; k < depth; ++k)
          sum +=
              left[transposes_a ? k * rows + i : i * depth + k] * right[transposes_b ? j * depth + k : k * columns + j];
        expected[at] = sum;
      }
      for_each_type([&]<class T>(T) {
        const Runtime on = runtime();
        const Call call = make_call<BatchedProduct<T>>(
            tensor_of(on, dtype_of<T>, transposes_a ? Shape{as, depth, rows} : Shape{as, rows, depth}, a),
            tensor_of(on, dtype_of<T>, transposes_b ? Shape{bs, columns, depth} : Shape{bs, depth, columns}, b),
            nan_tensor(on, dtype_of<T>, out), transposes_a, transposes_b, Precision::f32);
        EXPECT_TRUE(near(result_of(on, call, rounding<T>), expected, rounding<T>));
      });
    }
  }
}

TEST_P(GenericCodelets, ConcatenationPutsRowsSideBySide) {
  const Runtime on = runtime();
  constexpr Index rows = 601;
  for (const std::vector<Index>& widths : std::vector<std::vector<Index>>{{3}, {16, 32}, {1, 2, 5}, {4, 2, 6, 8}}) {
    for (const DType dtype : {DType::u8, DType::bf16, DType::f32, DType::i64}) {
      std::array<Tensor, 4> parts;
      std::array<Values, 4> values;
      Values expected;
      for (Index row = 0; row < rows; ++row) {
        for (std::size_t k = 0; k < widths.size(); ++k) {
          for (Index i = 0; i < widths[k]; ++i) values[k].push_back(expected.emplace_back(expected.size() % 251));
        }
      }
      for (std::size_t k = 0; k < widths.size(); ++k) parts[k] = tensor_of(on, dtype, {rows, widths[k]}, values[k]);
      const Tensor y(on, dtype, {rows, std::ssize(expected) / rows});
      EXPECT_EQ(result_of(on, make_call<Concatenate>(parts[0], parts[1], parts[2], parts[3], y)), expected);
    }
  }
}

TEST_P(GenericCodelets, TakingAndScatteringMatchTheDefinition) {
  // The table's shape, and that of the positions.
  for (const auto& [table, list] : std::vector<std::pair<Shape, Shape>>{{{1, 1, 1}, {1, 1, 1}},
                                                                        {{33, 10, 1}, {33, 1, 1}},
                                                                        {{3, 5, 4}, {3, 7, 4}},
                                                                        {{3, 5, 4}, {1, 7, 4}},
                                                                        {{2, 9, 3}, {2, 200, 3}},
                                                                        {{3, 40, 20}, {3, 130, 1}},
                                                                        {{3, 40, 2}, {1, 65, 2}},
                                                                        {{1, 300, 37}, {1, 6001, 1}}}) {
    for (const bool has_strays : {false, true}) {
      SCOPED_TRACE(to_string(table) + " at " + to_string(list) + (has_strays ? " with strays" : ""));
      const Shape taken{table[0], list[1], table[2]};
      const Values x = random_values(table.size(), 1), dy = random_values(taken.size(), 2);
      Values positions = random_values(list.size(), 3), y(taken.size()), dx(table.size());
      for (double& position : positions) position = std::floor((position < 0 ? 0.5 : position) * table[1]);
      if (has_strays) positions.front() = -1, positions.back() = table[1];
      for (Index at = 0; at < taken.size(); ++at) {
        const Index o = at / taken[2] / taken[1], j = at / taken[2] % taken[1], i = at % taken[2];
        const auto k = static_cast<Index>(positions[(o % list[0] * list[1] + j) * list[2] + i % list[2]]);
        const bool is_stray = k < 0 || k >= table[1];
        const Index entry = (o * table[1] + (is_stray ? 0 : k)) * table[2] + i;
        y[at] = is_stray ? NAN : x[entry];
        dx[entry] += is_stray ? NAN : dy[at];
      }
      for_each_type([&]<class T>(T) {
        const Runtime on = runtime();
        const Tensor at = tensor_of(on, DType::i32, list, positions);
        const Call take =
            make_call<TakeAlongAxis<T>>(tensor_of(on, dtype_of<T>, table, x), at, Tensor(on, dtype_of<T>, taken));
        const Call scatter =
            make_call<ScatterAdd<T>>(tensor_of(on, dtype_of<T>, taken, dy), at, nan_tensor(on, dtype_of<T>, table));
        EXPECT_TRUE(same(result_of(on, take), y, 0));
        EXPECT_TRUE(same(result_of(on, scatter), dx, rounding<T>));
      });
    }
  }
}

/// How much of input k goes into output j.
double resampling_weight(Interpolation interpolation, Index inputs, Index outputs, Index j, Index k) {
  if (interpolation == Interpolation::nearest) return k == j * inputs / outputs;
  const double ratio = static_cast<double>(inputs) / outputs;
  if (interpolation == Interpolation::linear)
    return std::max(1 - std::abs(std::clamp((j + 0.5) * ratio - 0.5, 0.0, inputs - 1.0) - k), 0.0);
  const double first = std::floor(1.0 * j * inputs / outputs), end = std::ceil((j + 1.0) * inputs / outputs);
  return k >= first && k < end ? 1 / (end - first) : 0;
}

TEST_P(GenericCodelets, ResamplingMatchesTheDefinition) {
  for (const auto& [outer, inputs, outputs, inner] : std::vector<std::array<Index, 4>>{
           {1, 1, 1, 1}, {2, 1, 5, 3}, {3, 7, 1, 2}, {2, 6, 6, 1}, {20, 8, 16, 35}, {3, 5, 17, 1}, {2, 23, 7, 4}}) {
    const Shape from{outer, inputs, inner}, to{outer, outputs, inner};
    const Values x = random_values(from.size(), 1), dy = random_values(to.size(), 2);
    for (const Interpolation interpolation : {Interpolation::nearest, Interpolation::linear, Interpolation::area}) {
      SCOPED_TRACE(to_string(from) + " to " + to_string(to) + " by " + std::to_string(static_cast<int>(interpolation)));
      Values y(to.size()), dx(from.size());
      for (Index out = 0; out < to.size(); ++out) {
        for (Index k = 0; k < inputs; ++k) {
          const Index in = (out / inner / outputs * inputs + k) * inner + out % inner;
          const double weight = resampling_weight(interpolation, inputs, outputs, out / inner % outputs, k);
          y[out] += weight * x[in], dx[in] += weight * dy[out];
        }
      }
      for_each_type([&]<class T>(T) {
        const Runtime on = runtime();
        const Call forward = make_call<ResampleForward<T>>(tensor_of(on, dtype_of<T>, from, x),
                                                           nan_tensor(on, dtype_of<T>, to), interpolation);
        const Call backward = make_call<ResampleBackward<T>>(tensor_of(on, dtype_of<T>, to, dy),
                                                             nan_tensor(on, dtype_of<T>, from), interpolation);
        EXPECT_TRUE(near(result_of(on, forward), y, rounding<T>));
        EXPECT_TRUE(near(result_of(on, backward), dx, rounding<T>));
      });
    }
  }
}

}  // namespace
}  // namespace yoke::test
