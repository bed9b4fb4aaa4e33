#include "schedulers/given_costs.hpp"

#include "yoke/codelets/elementwise/sum.hpp"

namespace yoke::test {

using namespace detail;

std::vector<double> GivenCosts::time_calls(std::vector<Run> runs, const WorkerKind& kind) {
  std::vector<double> times;
  for (const Run& run : runs) {
    for (const Call& call : run.calls) {
      times.push_back(of_call(call, kind));
      timed.push_back(call);
    }
  }
  return times;
}

Index samples_of(const Call& call) { return call.phase == Phase::update ? 0 : call.operands[0].tensor.size(); }

Workload Chain::workload() const {
  constexpr Index largest_batch = 4096;
  const Runtime on = runtime();
  const Tensor ones(on, Array({largest_batch}, std::vector(largest_batch, 1.0F)));
  std::vector<Tensor> all;
  all.reserve(layers);
  for (int layer = 0; layer < layers; ++layer)
    all.emplace_back(on, DType::f32, Shape{std::max(weights, largest_batch) + (layers_differ ? layer : 0)});

  return {on, [=, chain = *this](CallGraph& graph) {
            const Tensor none;
            std::vector<Tensor> gradients(chain.layers);
            for (int shard = 0; shard < graph.shards(); ++shard) {
              graph.select(shard);
              const Index samples = graph.samples().count;
              Tensor x = ones.part(0, {samples});
              for (int layer = 0; layer < chain.layers; ++layer) {
                // A sum reads only as many values as it writes.
                const Tensor &w = all[layer], y = graph.temporary(DType::f32, {samples});
                graph.label(std::to_string(layer) + ".forward", Phase::forward, chain.flops_per_sample * samples);
                graph.call<Sum<float>>(x, w, none, none, y);
                x = y;
              }
              for (int layer = chain.layers - 1; layer >= 0; --layer) {
                const Tensor dw = graph.temporary(DType::f32, all[layer].shape());
                graph.label(std::to_string(layer) + ".backward", Phase::backward);
                graph.call<Sum<float>>(all[layer], none, none, none, dw);
                graph.call<Sum<float>>(x, none, none, none, dw.part(0, {samples}));
                gradients[layer] = graph.sum_over_batch(dw);
              }
            }
            graph.select(CallGraph::whole_batch);
            for (int layer = 0; layer < chain.layers; ++layer) {
              graph.label(std::to_string(layer) + ".update", Phase::update);
              graph.call<Sum<float>>(all[layer], gradients[layer], gradients[layer], none, all[layer]);
            }
          }};
}

void WithGivenCosts::use(Variables variables) {
  variables["YOKE_CACHE"] = cache_.path();
  environment_.emplace(variables);
}

void WithGivenCosts::emulate(const std::string& factors, double microseconds_per_sample) {
  use({{"YOKE_EMULATE", factors}});
  costs.of_call = [=](const Call& call, const WorkerKind& kind) {
    const double slowdown = runtime().workers()[kind.workers[0]].slowdown;
    return call.phase == Phase::forward ? microseconds_per_sample * slowdown * samples_of(call) : 0;
  };
}

void WithGivenCosts::forget_timings() {
  costs.timed.clear();
  environment_.reset();
  for (const auto& file : std::filesystem::directory_iterator(cache_.path())) std::filesystem::remove_all(file);
}

Planner WithGivenCosts::planner(const Workload& workload, Index batch, const PlanOptions& options) {
  return {workload, batch, options, 0, &costs};
}

Plan WithGivenCosts::plan(const Chain& chain, Index batch, const PlanOptions& options) {
  return planner(chain.workload(), batch, options).plan();
}

Placement WithGivenCosts::run(const Workload& workload, Index batch, int steps, const PlanOptions& options) {
  Execution execution(workload.runtime.engine(), workload.runtime.devices());
  const Program program = planner(workload, batch, options).compile(execution, batch);
  std::map<Estimate*, double> planned;
  for (const auto& task : program.tasks) {
    for (Estimate* estimate : task->estimates) {
      if (estimate->known()) planned[estimate] = estimate->value();
    }
  }
  for (int step = 0; step < steps; ++step) {
    for (const auto& [estimate, time] : planned) estimate->set(time);
    execution.submit(program);
    execution.wait();
  }
  return execution.placement();
}

}  // namespace yoke::test
