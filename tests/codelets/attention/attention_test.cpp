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
  AttentionFactors factors() const { return {0.3, DropoutMask::with_chance(dropout, 7, 2), 1 / (1 - dropout)}; }
};

constexpr Index step_number = 5;

/// The definition, one query at a time.
struct Reference {
  explicit Reference(const Case& c)
      : q(random_values(c.of_queries(c.features).size(), 1)),
        k(random_values(c.of_keys(c.features).size(), 2)),
        v(random_values(c.of_keys(c.value_features).size(), 3)),
        mask(random_values(c.mask.size(), 4)),
        dy(random_values(c.of_queries(c.value_features).size(), 5)),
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
    const auto [scale, dropout, kept_scale] = c.factors();
    Values p(c.keys), kept(c.keys), dp(c.keys);
    for (Index j = 0; j < c.keys; ++j) {
      Index at = 0;
      for (int axis = 0; const Index index : {sample, stack % c.stacks, head % c.heads, query, j}) {
        if (c.mask.rank() > 0) at = at * c.mask[axis] + index % c.mask[axis], ++axis;
      }
      const double score = scale * std::inner_product(&q[row * d], &q[row * d] + d, &k[(first_key + j) * d], 0.0);
      p[j] = c.is_causal && j > query ? 0 : std::exp(score + (c.mask.rank() > 0 ? mask[at] : 0));
      const Index element = row % (c.stacks * c.heads * c.queries) * c.keys + j;
      kept[j] = dropout.keeps(dropout.of(step_number, sample), element) ? kept_scale : 0;
      dp[j] = kept[j] * std::inner_product(&dy[row * e], &dy[row * e] + e, &v[(first_key + j) * e], 0.0);
    }
    const double sum = std::reduce(p.begin(), p.end());
    for (double& one : p) one = sum > 0 ? one / sum : 0;
    const double mean = std::inner_product(p.begin(), p.end(), dp.begin(), 0.0);
    for (Index j = 0; j < c.keys; ++j) {
      const double ds = dmask[row * c.keys + j] = p[j] * (dp[j] - mean);
      for (Index i = 0; i < e; ++i) {
        y[row * e + i] += p[j] * kept[j] * v[(first_key + j) * e + i];
        dv[(first_key + j) * e + i] += p[j] * kept[j] * dy[row * e + i];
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
};

YOKE_TEST_ON_EACH_DEVICE(AttentionCodelets);

TEST_P(AttentionCodelets, MatchTheDefinition) {
  const Runtime on = runtime();
  for (const Case& c : cases) {
    SCOPED_TRACE(c.name);
    const Reference expected(c);
    for_each_type([&]<class T>(T) {
      const auto given = [&](const Shape& shape, const Values& values) {
        return tensor_of(on, dtype_of<T>, shape, values);
      };
      const auto result = [&](const Shape& shape) { return nan_tensor(on, dtype_of<T>, shape); };
      const Tensor q = given(c.of_queries(c.features), expected.q), k = given(c.of_keys(c.features), expected.k),
                   v = given(c.of_keys(c.value_features), expected.v),
                   dy = given(c.of_queries(c.value_features), expected.dy);
      const Tensor mask = c.mask.rank() > 0 ? given(c.mask, expected.mask) : Tensor();
      const Tensor step = c.dropout > 0 ? Tensor(on, Array({1}, std::vector{step_number})) : Tensor();
      const Tensor y = result(dy.shape()), dq = result(q.shape()), dk = result(k.shape()), dv = result(v.shape()),
                   dmask = result(c.of_queries(c.keys));
      const AttentionForm form{static_cast<int>(c.stacks), c.is_causal, Precision::f32};
      const Untimed<AttentionFactors> factors{c.factors()};
      on.submit<AttentionForward<T>>(q, k, v, mask, step, y, form, factors);
      on.submit<AttentionBackward<T>>(q, k, v, mask, step, dy, dq, dk, dv, dmask, form, factors);
      EXPECT_TRUE(near(y, expected.y, rounding<T>));
      EXPECT_TRUE(near(dq, expected.dq, rounding<T>));
      EXPECT_TRUE(near(dk, expected.dk, rounding<T>));
      EXPECT_TRUE(near(dv, expected.dv, rounding<T>));
      EXPECT_TRUE(near(dmask, expected.dmask, rounding<T>));
    });
  }
}

/// Runs a body here, and notes how much workspace it takes.
class MeasuringContext final : public CpuContext {
 public:
  std::size_t peak() const { return peak_; }

 private:
  std::shared_ptr<void> spill(std::size_t bytes) override { return std::make_shared<std::byte[]>(bytes); }
};

TEST(AttentionMemory, IsLinearInTheLength) {
  const auto workspace_for = [](Index length) {
    std::vector<float> values(length), gradient(length);
    const In<float, 4> x{values.data(), {1, 1, length, 1}};
    MeasuringContext context;
    AttentionBackward<float>::cpu(context, x, x, x, {}, {}, x, {gradient.data(), {1, 1, length, 1}}, {}, {}, {}, {1},
                                  {{1}});
    return context.peak();
  };
  EXPECT_GT(workspace_for(256), 0);
  EXPECT_EQ(workspace_for(1024), 4 * workspace_for(256));
}

}  // namespace
}  // namespace yoke::test
