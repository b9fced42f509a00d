// Preloaded into the tool and its workers, it spoils what the CPU device computes, as CULPRIT_FAULT says.
#include <dlfcn.h>
#include <ggml-backend.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <span>
#include <string>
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

/// The fault, if this process runs that kind of worker: "gguf" for regions, or "llama" for llama.cpp itself.
std::string_view fault_in(const std::string& worker) {
  static const std::string words(std::istreambuf_iterator<char>(std::ifstream("/proc/self/cmdline").rdbuf()), {});
  const char* asked = std::getenv("CULPRIT_FAULT");
  const bool is_there = worker.empty() || words.find("--culprit-worker" + ('\0' + worker)) != std::string::npos;
  return asked != nullptr && is_there ? asked : "";
}

void set_parameter(ggml_tensor& t, std::size_t number, float value) {
  std::memcpy(&t.op_params[number], &value, sizeof value);
}

void misconfigure(ggml_tensor& t, std::string_view fault) {
  const std::string_view name = t.name;
  if (t.op == GGML_OP_GLU &&
      (fault == "experts" || (fault == "decode" && ggml_nrows(&t) == 1 && name == "ffn_swiglu-0")))
    t.op_params[0] = GGML_GLU_OP_REGLU;
  if (t.op == GGML_OP_ROPE && name == "Qcur-1" && fault == "rope") set_parameter(t, 5, 10500);
  if (t.op == GGML_OP_ROPE && name == "Qcur-1" && fault == "middle")
    set_parameter(t, 5, *static_cast<std::int32_t*>(t.src[1]->data) == 32 ? 100 : 10000);
  if (t.op == GGML_OP_ROPE && name == "Qcur-1" && fault == "late")
    set_parameter(t, 6, *static_cast<std::int32_t*>(t.src[1]->data) > 1000 ? 1.0001F : 1);
  if (t.op == GGML_OP_SOFT_MAX && fault == "softmax") set_parameter(t, 0, -1);
}

}  // namespace

ggml_status ggml_backend_graph_compute_async(ggml_backend_t backend, ggml_cgraph* cgraph) {
  const auto compute = reinterpret_cast<decltype(&ggml_backend_graph_compute_async)>(
      ::dlsym(RTLD_NEXT, "ggml_backend_graph_compute_async"));
  const std::string_view fault = fault_in("gguf");
  ggml_tensor* victim = nullptr;
  for (int i = 0; i < ggml_graph_n_nodes(cgraph); ++i) {
    ggml_tensor* t = ggml_graph_node(cgraph, i);
    if (std::string_view(t->name) == (fault == "index" ? "ffn_moe_argsort-0" : "ffn_up-0")) victim = t;
    misconfigure(*t, fault);
    misconfigure(*t, fault_in("llama") == "only live" ? "experts" : fault_in("llama"));
    if (t->op == GGML_OP_FLASH_ATTN_EXT && fault_in("") == "flash everywhere") set_parameter(*t, 0, -1);
  }
  const ggml_status status = compute(backend, cgraph);
  if (victim != nullptr) spoil(*victim, fault);
  return status;
}
