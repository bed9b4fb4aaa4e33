#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include "yoke/runtime/context.hpp"

namespace yoke::detail {

struct OneDnn {
  dnnl::engine engine{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream{engine};

  static OneDnn& of(CpuContext& context) {
    return context.cached(0, [] { return OneDnn(); });
  }
};

/// Primitives take their scratch memory from the task, not from the heap.
inline dnnl::primitive_attr onednn_attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);  // or ONEDNN_DEFAULT_FPMATH_MODE could round to bf16
  return attributes;
}

/// A primitive with its memory objects, which are pointed at new data for each run.
class OneDnnPrimitive {
 public:
  OneDnnPrimitive(CpuContext& context, const dnnl::primitive_desc_base& description,
                  const std::vector<std::pair<int, dnnl::memory::desc>>& arguments)
      : primitive_(description.get()), scratch_bytes_(static_cast<Index>(description.scratchpad_desc().get_size())) {
    const auto add = [&](int name, const dnnl::memory::desc& layout) {
      memories_.emplace_back(layout, OneDnn::of(context).engine, nullptr);
      arguments_.push_back({name, memories_.back().get()});
    };
    for (const auto& [name, layout] : arguments) add(name, layout);
    if (scratch_bytes_ > 0) add(DNNL_ARG_SCRATCHPAD, description.scratchpad_desc());
  }

  /// `data` is in the order of the constructor's arguments; extra entries are ignored.
  void run(CpuContext& context, std::initializer_list<const void*> data) {
    const Context::Scope scope(context);
    const std::size_t tensors = memories_.size() - (scratch_bytes_ > 0 ? 1 : 0);
    for (std::size_t i = 0; i < tensors; ++i) memories_[i].set_data_handle(const_cast<void*>(data.begin()[i]));
    if (scratch_bytes_ > 0) memories_.back().set_data_handle(context.workspace<std::byte>(scratch_bytes_));
    // The C++ call would build a hash map on every run.
    dnnl::error::wrap_c_api(dnnl_primitive_execute(primitive_.get(), OneDnn::of(context).stream.get(),
                                                   static_cast<int>(arguments_.size()), arguments_.data()),
                            "oneDNN failed");
  }

 private:
  dnnl::primitive primitive_;
  Index scratch_bytes_;
  std::vector<dnnl::memory> memories_;
  std::vector<dnnl_exec_arg_t> arguments_;
};

}  // namespace yoke::detail
