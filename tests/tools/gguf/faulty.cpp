// Preloaded into the tool and its workers, it spoils what the CPU device computes in a worker, as CULPRIT_FAULT says.
#include <dlfcn.h>
#include <ggml-backend.h>

#include <cstdlib>
#include <cstring>
#include <span>
#include <string_view>

namespace {

void spoil(ggml_tensor& t, std::string_view fault) {
  if (fault == "abort") GGML_ABORT("no kernel");
  if (fault == "weights" && ggml_backend_buffer_get_usage(t.src[0]->buffer) == GGML_BACKEND_BUFFER_USAGE_WEIGHTS)
    GGML_ABORT("no kernel for weights");
  if (fault == "overrun") std::memset(static_cast<char*>(t.data) + ggml_nbytes(&t), 0, 4);
  if (fault == "slight") {
    for (float& x : std::span(static_cast<float*>(t.data), static_cast<std::size_t>(ggml_nelements(&t)))) x *= 1.1F;
  }
  if (fault == "index") *static_cast<std::int32_t*>(t.data) = 1000;
  if (fault == "scribble") std::memset(t.src[1]->data, 0, 16);
}

}  // namespace

ggml_status ggml_backend_graph_compute(ggml_backend_t backend, ggml_cgraph* cgraph) {
  const auto compute =
      reinterpret_cast<decltype(&ggml_backend_graph_compute)>(::dlsym(RTLD_NEXT, "ggml_backend_graph_compute"));
  const char* asked = std::getenv("CULPRIT_FAULT");
  // Only a worker has this set.
  const std::string_view fault = asked != nullptr && std::getenv("GGML_NO_BACKTRACE") != nullptr ? asked : "";
  ggml_tensor* victim = nullptr;
  for (int i = 0; i < ggml_graph_n_nodes(cgraph); ++i) {
    ggml_tensor* t = ggml_graph_node(cgraph, i);
    if (std::string_view(t->name) == (fault == "index" ? "ffn_moe_argsort-0" : "ffn_up-0")) victim = t;
    if (fault == "experts" && t->op == GGML_OP_GLU) t->op_params[0] = GGML_GLU_OP_REGLU;
    if (fault == "decode" && t->op == GGML_OP_GLU && ggml_nrows(t) == 1 && std::string_view(t->name) == "ffn_swiglu-0")
      t->op_params[0] = GGML_GLU_OP_REGLU;
  }
  const ggml_status status = compute(backend, cgraph);
  if (victim != nullptr) spoil(*victim, fault);
  return status;
}
