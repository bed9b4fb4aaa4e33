#pragma once

#define CUDNN_FRONTEND_SKIP_JSON_LIB
#include <cstring>  // which cudnn_frontend.h uses and does not include

#include <cudnn_frontend.h>

#include "yoke/codelets/support/algorithm_search.hpp"
#include "yoke/runtime/cuda/cuda_libraries.cuh"

namespace yoke::detail {

namespace fe = cudnn_frontend;

/// A graph of cudnn-frontend with one of its plans. Its tensors are numbered from 0, and have four axes.
class CudnnGraph {
 public:
  using Node = std::shared_ptr<fe::graph::Tensor_attributes>;
  struct Layout {
    std::vector<Index> extents, strides;
    int alignment = 16;
  };

  explicit CudnnGraph(fe::DataType_t stored) {
    graph_->set_io_data_type(stored)
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT);
  }

  fe::graph::Graph* operator->() const { return graph_.get(); }
  Node input(int number, const Layout& layout) const { return described(graph_->tensor({}), number, layout); }
  static Node output(const Node& node, int number, const Layout& layout) {
    node->set_output(true);
    return described(node, number, layout);
  }

  /// Lists the plans of one of cuDNN's heuristics, the most promising first. False if cuDNN cannot run the graph.
  bool list_plans(CudaContext& context, fe::HeurMode_t heuristic) const {
    return graph_->validate().is_good() && graph_->build_operation_graph(context.cudnn()).is_good() &&
           graph_->create_execution_plans({heuristic}).is_good();
  }

  /// Takes the fastest of the first `trials` plans that work, timed on `tensors`. False if none does, or if a `rival`
  /// that does the same work is faster.
  bool choose_plan(CudaContext& context, std::uint64_t key, int trials, std::initializer_list<const void*> tensors,
                   const std::function<void()>& rival = {}) {
    const int rivals = rival ? 1 : 0, plans = static_cast<int>(graph_->get_execution_plan_count());
    const auto prepare = [&](int number) -> std::optional<Algorithm> {
      const int plan = number - rivals;
      if (plan < 0) return Algorithm{0, [&](void*) { return rival(), true; }};
      if (graph_->build_plan_at_index(plan).is_bad()) return std::nullopt;
      return Algorithm{graph_->get_workspace_size_plan_at_index(plan),
                       [&, plan](void* workspace) { return execute(context, plan, tensors, workspace).is_good(); }};
    };
    chosen_ = fastest_algorithm(context, key, rivals + plans, rivals + trials, prepare) - rivals;
    return chosen_ >= 0 && prepare(chosen_ + rivals);
  }

  void run(CudaContext& context, std::initializer_list<const void*> tensors) const {
    const Context::Scope scope(context);
    void* const workspace = context.workspace<std::byte>(graph_->get_workspace_size_plan_at_index(chosen_));
    fe::error_t status = execute(context, chosen_, tensors, workspace);
    if (status.is_bad()) throw Error("cuDNN failed: " + status.get_message());
  }

 private:
  static Node described(const Node& node, int number, const Layout& layout) {
    node->set_uid(number + 1).set_dim(layout.extents).set_stride(layout.strides).set_alignment(layout.alignment);
    return node;
  }

  fe::error_t execute(CudaContext& context, int plan, std::initializer_list<const void*> tensors,
                      void* workspace) const {
    std::unordered_map<Index, void*> addresses;
    for (const void* tensor : tensors) addresses.emplace(addresses.size() + 1, const_cast<void*>(tensor));
    return graph_->execute_plan_at_index(context.cudnn(), addresses, workspace, plan);
  }

  std::shared_ptr<fe::graph::Graph> graph_ = std::make_shared<fe::graph::Graph>();
  int chosen_ = -1;
};

}  // namespace yoke::detail
