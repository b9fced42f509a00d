#pragma once

#include <ggml-cpp.h>

#include <array>
#include <culprit/error.hpp>
#include <string>

namespace culprit::detail {

inline harness_error ggml_out_of_memory(ggml_backend_t backend) {
  return harness_error(std::string("cannot allocate a graph on ") + ggml_backend_name(backend));
}

/// A graph with memory for its results. Only ggml's scheduler lets a backend reorder a graph for its fusions, so
/// every backend but the CPU goes through that, as in a real decode.
class ggml_planned_graph {
 public:
  /// The leaves must have their memory. `tensors` is at least the number of nodes and leaves.
  ggml_planned_graph(ggml_backend_t backend, ggml_cgraph* graph, std::size_t tensors)
      : backend_(backend), graph_(graph) {
    ggml_backend_dev_t device = ggml_backend_get_device(backend);
    // The scheduler insists on a CPU as its last backend, though it gets no op here.
    if (device != nullptr && ggml_backend_dev_type(device) != GGML_BACKEND_DEVICE_TYPE_CPU)
      cpu_.reset(ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, nullptr));
    if (!(cpu_ ? schedule(tensors) : allocate())) throw ggml_out_of_memory(backend);
  }

  [[nodiscard]] ggml_status compute() const {
    return scheduler_ ? ggml_backend_sched_graph_compute(scheduler_.get(), graph_)
                      : ggml_backend_graph_compute(backend_, graph_);
  }

 private:
  bool allocate() {
    allocator_.reset(ggml_gallocr_new(ggml_backend_get_default_buffer_type(backend_)));
    return ggml_gallocr_alloc_graph(allocator_.get(), graph_);
  }

  bool schedule(std::size_t tensors) {
    std::array backends{backend_, cpu_.get()};
    scheduler_.reset(ggml_backend_sched_new(backends.data(), nullptr, 2, tensors, false, false));
    for (int i = 0; i < ggml_graph_n_nodes(graph_); ++i)
      ggml_backend_sched_set_tensor_backend(scheduler_.get(), ggml_graph_node(graph_, i), backend_);
    return ggml_backend_sched_alloc_graph(scheduler_.get(), graph_);
  }

  ggml_backend_t backend_;
  ggml_cgraph* graph_;
  ggml_backend_ptr cpu_;
  ggml_backend_sched_ptr scheduler_;
  ggml_gallocr_ptr allocator_;
};

}  // namespace culprit::detail
