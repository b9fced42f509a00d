// Holds a ggml backend against the CPU, on a feed-forward block with quantized weights. usage: ggml [BACKEND]
#include <ggml-cpp.h>

#include <culprit/adapt/ggml.hpp>
#include <iostream>
#include <random>

int main(int argc, char** argv) {
  ggml_backend_load_all();
  const ggml_backend_ptr cpu(ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, nullptr));
  const ggml_backend_ptr other(ggml_backend_init_by_name(argc > 1 ? argv[1] : "BLAS", nullptr));
  if (!other) {
    std::cerr << "there is no such backend\n";
    return 2;
  }

  const ggml_context_ptr context(ggml_init({std::size_t{16} << 20U, nullptr, false}));
  ggml_context* c = context.get();
  std::mt19937 engine(1);
  const auto random = [&](ggml_type type, std::int64_t columns, std::int64_t rows) {
    std::vector<float> numbers(static_cast<std::size_t>(columns * rows));
    for (float& x : numbers) x = std::normal_distribution<float>(0, 0.1F)(engine);
    ggml_tensor* t = ggml_new_tensor_2d(c, type, columns, rows);
    ggml_quantize_chunk(type, numbers.data(), t->data, 0, rows, columns, nullptr);
    return t;
  };
  ggml_tensor* x = ggml_rms_norm(c, random(GGML_TYPE_F32, 128, 32), 1e-5F);
  ggml_tensor* hidden = ggml_silu(c, ggml_mul_mat(c, random(GGML_TYPE_Q4_0, 128, 256), x));
  ggml_cgraph* graph = ggml_new_graph(c);
  ggml_build_forward_expand(graph, ggml_mul_mat(c, random(GGML_TYPE_Q8_0, 256, 128), hidden));

  const culprit::report report = culprit::ggml::find(graph, cpu.get(), other.get());
  std::cout << report;
  return report ? 0 : 1;
}
