#include "yoke/codelets/attention/attention.hpp"

#include <cmath>
#include <numeric>

#include "support/runtimes.hpp"
#include "support/values.hpp"

namespace yoke::test {
namespace {

using namespace detail;

struct Case {
  const char* name;
  Index samples, stacks, heads, key_heads, queries, keys, features, value_features;
  bool is_causal = false;
  Shape mask;
  double dropout = 0;

  Shape of_queries(Index last) const { return {samples * stacks, heads, queries, last}; }
  Shape of_keys(Index last) const { return {samples * stacks, key_heads, keys, last}; }
  /// The inputs are row-major.
  AttentionForm form() const {
    const auto layout = [](const Shape& shape) {
      return HeadLayout{0, shape.sample().size(), shape[2] * shape[3], shape[3]};
    };
    return {samples * stacks,
            heads,
            key_heads,
            queries,
            keys,
            features,
            value_features,
            layout(of_queries(features)),
            layout(of_keys(features)),
            layout(of_keys(value_features)),
            stacks,
            is_causal,
            Precision::f32};
  }
  AttentionFactors factors() const { return {0.3, DropoutMask::with_chance(dropout, 7, 2), 1 / (1 - dropout)}; }
};

constexpr Index step_number = 5;

/// Exact in every type.
Values coarse_values(Index count, std::uint64_t seed) {
  Values values = random_values(count, seed);
  for (double& value : values) value = std::round(value * 128) / 128;
  return values;
}

/// The definition, one query at a time.
struct Reference {
  explicit Reference(const Case& c)
      : q(coarse_values(c.of_queries(c.features).size(), 1)),
        k(coarse_values(c.of_keys(c.features).size(), 2)),
        v(coarse_values(c.of_keys(c.value_features).size(), 3)),
        mask(coarse_values(c.mask.size(), 4)),
        dy(coarse_values(c.of_queries(c.value_features).size(), 5)),
        y(dy.size()),
        dq(q.size()),
        dk(k.size()),
        dv(v.size()),
        dmask(c.of_queries(c.keys).size()) {
    for (double& entry : mask) entry = entry < -0.5 ? -INFINITY : entry;
    for (Index row = 0; row < c.of_queries(1).size(); ++row) attend(c, row);
  }

  void attend(const Case& c, Index row) {
    const Index query = row % c.queries, head = row / c.queries, stack = head / c.heads, sample = stack / c.stacks;
    const Index first_key = head / (c.heads / c.key_heads) * c.keys, d = c.features, e = c.value_features;
    const Index at_y = c.form().y().at(stack, head % c.heads, query);
    const AttentionInputs<double> in{.step = {&step_number, {1}}, .form = c.form(), .factors = c.factors()};
    const double scale = in.factors.scale;
    Values p(c.keys), kept(c.keys), dp(c.keys);
    for (Index j = 0; j < c.keys; ++j) {
      Index at = 0;
      for (int axis = 0; const Index index : {sample, stack % c.stacks, head % c.heads, query, j}) {
        if (c.mask.rank() > 0) at = at * c.mask[axis] + index % c.mask[axis], ++axis;
      }
      const double score = scale * std::inner_product(&q[row * d], &q[row * d] + d, &k[(first_key + j) * d], 0.0);
      p[j] = c.is_causal && j > query ? 0 : std::exp(score + (c.mask.rank() > 0 ? mask[at] : 0));
      kept[j] = in.kept(in.seed_of(stack, head % c.heads, query), j);
      dp[j] = kept[j] * std::inner_product(&dy[at_y], &dy[at_y] + e, &v[(first_key + j) * e], 0.0);
    }
    const double sum = std::reduce(p.begin(), p.end());
    for (double& one : p) one = sum > 0 ? one / sum : 0;
    const double mean = std::inner_product(p.begin(), p.end(), dp.begin(), 0.0);
    for (Index j = 0; j < c.keys; ++j) {
      const double ds = dmask[row * c.keys + j] = p[j] * (dp[j] - mean);
      for (Index i = 0; i < e; ++i) {
        y[at_y + i] += p[j] * kept[j] * v[(first_key + j) * e + i];
        dv[(first_key + j) * e + i] += p[j] * kept[j] * dy[at_y + i];
      }
      for (Index i = 0; i < d; ++i) {
        dq[row * d + i] += scale * ds * k[(first_key + j) * d + i];
        dk[(first_key + j) * d + i] += scale * ds * q[row * d + i];
      }
    }
  }

  Values q, k, v, mask, dy, y, dq, dk, dv, dmask;
};

const Case cases[] = {
    {"one of each", 1, 1, 1, 1, 1, 1, 1, 1},
    {"causal, in several blocks", 1, 1, 2, 2, 300, 300, 20, 20, true},
    {"grouped queries", 2, 1, 6, 2, 9, 9, 8, 8, true},
    {"cross, with padding", 3, 1, 2, 1, 70, 45, 18, 5, false, {3, 1, 1, 1, 45}},
    {"causal with fewer keys", 1, 1, 2, 2, 80, 7, 4, 4, true},
    {"windows, some of whose queries see no key", 2, 3, 2, 2, 16, 2, 4, 4, false, {1, 3, 2, 16, 2}},
    {"one number for all the keys", 2, 1, 2, 2, 6, 5, 4, 4, false, {2, 1, 1, 6, 1}},
    {"dropout", 2, 2, 4, 2, 70, 70, 4, 4, true, {1, 1, 1, 70, 70}, 0.4},
    // For the tensor cores
    {"long and causal", 2, 1, 4, 2, 200, 200, 64, 64, true},
    {"whole tiles", 1, 1, 2, 1, 256, 256, 64, 64, true},
    {"long and crossed", 3, 1, 2, 2, 197, 140, 128, 128},
    {"short, with features to pad", 3, 1, 2, 1, 100, 77, 40, 40, true},
    {"masked, with dropout", 2, 2, 4, 2, 130, 70, 32, 32, false, {2, 1, 1, 1, 70}, 0.3},
    {"wide, and some queries see no key", 1, 2, 2, 2, 16, 2, 96, 96, false, {1, 2, 2, 16, 2}},
};

YOKE_TEST_ON_EACH_DEVICE(AttentionCodelets);

template <class S>
void expect_match(const Runtime& on, const Case& c, const Reference& expected, double tolerance) {
  using T = Computed<S>;
  SCOPED_TRACE(to_string(dtype_of<S>));
  const auto given = [&](const Values& values) { return tensor_of(on, dtype_of<S>, {std::ssize(values)}, values); };
  const auto result = [&](const Values& like) { return nan_tensor(on, dtype_of<S>, {std::ssize(like)}); };
  const Tensor q = given(expected.q), k = given(expected.k), v = given(expected.v), dy = given(expected.dy);
  const Tensor mask = c.mask.rank() > 0 ? tensor_of(on, dtype_of<T>, c.mask, expected.mask) : Tensor();
  const Tensor step = c.dropout > 0 ? Tensor(on, Array({1}, std::vector{step_number})) : Tensor();
  const Tensor y = result(expected.y), dq = result(expected.dq), dk = result(expected.dk), dv = result(expected.dv);
  const Tensor log_sums = is_narrow<S> ? nan_tensor(on, DType::f32, {2, c.form().rows()}) : Tensor();
  const Tensor dmask = is_narrow<S> ? Tensor() : result(expected.dmask);  // which the tensor cores do not give
  const Untimed<AttentionFactors> factors{c.factors()};
  on.submit<AttentionForward<S>>(q, k, v, mask, step, y, log_sums, c.form(), factors);
  on.submit<AttentionBackward<S>>(q, k, v, mask, step, log_sums ? y : Tensor(), log_sums, dy, dq, dk, dv, dmask,
                                  c.form(), factors);
  EXPECT_TRUE(near(y, expected.y, tolerance));
  EXPECT_TRUE(near(dq, expected.dq, tolerance));
  EXPECT_TRUE(near(dk, expected.dk, tolerance));
  EXPECT_TRUE(near(dv, expected.dv, tolerance));
  EXPECT_TRUE(!dmask || near(dmask, expected.dmask, tolerance));
}

TEST_P(AttentionCodelets, MatchTheDefinition) {
  for (const Case& c : cases) {
    SCOPED_TRACE(c.name);
    const Reference expected(c);
    expect_match<double>(runtime(), c, expected, rounding<double>);
    expect_match<float>(runtime(), c, expected, rounding<float>);
    expect_match<BFloat16>(runtime(), c, expected, 0x1p-6);
  }
}

TEST(AttentionDropout, DropsItsShareOfEachKeyAndEachQuery) {
  const Case c{"", 1, 1, 1, 1, 1000, 1000, 1, 1, false, {}, 0.25};
  const AttentionInputs<double> in{.step = {&step_number, {1}}, .form = c.form(), .factors = c.factors()};
  Values of_queries(c.queries), of_keys(c.keys);
  for (Index i = 0; i < c.queries; ++i) {
    for (Index j = 0; j < c.keys; ++j) {
      const double kept = in.kept(in.seed_of(0, 0, i), j);
      of_queries[i] += kept / c.keys, of_keys[j] += kept / c.queries;
    }
  }
  EXPECT_TRUE(near(of_queries, Values(c.queries, 1), 0.04));
  EXPECT_TRUE(near(of_keys, Values(c.keys, 1), 0.04));
}

/// Runs a body here, and notes how much workspace it takes.
class MeasuringContext final : public CpuContext {
 public:
  std::size_t peak() const { return peak_; }
};

TEST(AttentionMemory, IsLinearInTheLength) {
  const auto workspace_for = [](Index length) {
    std::vector<float> values(length), gradient(length);
    const In<float> x{values.data(), {length}};
    const Case c{"", 1, 1, 1, 1, length, length, 1, 1};
    MeasuringContext context;
    AttentionBackward<float>::cpu(context, x, x, x, {}, {}, {}, {}, x, {gradient.data(), {length}}, {}, {}, {},
                                  c.form(), {{1}});
    return context.peak();
  };
  EXPECT_GT(workspace_for(256), 0);
  EXPECT_EQ(workspace_for(1024), 4 * workspace_for(256));
}

}  // namespace
}  // namespace yoke::test
