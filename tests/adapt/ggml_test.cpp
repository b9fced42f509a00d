#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

#include <culprit/adapt/ggml.hpp>
#include <culprit/resume/work_folder.hpp>
#include <random>

namespace {

using culprit::ggml::backend;
using culprit::ggml::value;
using name_lists = std::vector<std::vector<std::string>>;

ggml_backend_t named(const std::string& name) {
  static std::map<std::string, ggml_backend_t> made;
  if (made.empty()) ggml_backend_load_all();
  if (!made.contains(name)) made[name] = ggml_backend_init_by_name(name.c_str(), nullptr);
  REQUIRE_MESSAGE(made[name] != nullptr, "ggml has no backend ", name);
  return made[name];
}

/// One block of Llama, for 32 tokens after 32 that are in its caches. Keys are kept quantized, and values transposed.
class llama_block {
 public:
  static constexpr std::int64_t width = 128, heads = 2, head = width / heads, tokens = 32, past = 32,
                                seen = past + tokens, room = 96;

  llama_block() {
    ggml_tensor *x = leaf("x", GGML_TYPE_F32, width, tokens, 1), *keys = leaf("keys", GGML_TYPE_Q8_0, width, room, 1),
                *values = leaf("values", GGML_TYPE_F16, room, width, 1);
    ggml_tensor *positions = ggml_new_tensor_1d(c, GGML_TYPE_I32, tokens),
                *slots = ggml_new_tensor_1d(c, GGML_TYPE_I64, tokens),
                *mask = ggml_new_tensor_2d(c, GGML_TYPE_F32, seen, tokens);
    const auto norm = [&](const std::string& name, ggml_tensor* in) {
      return call(name + ".gain", ggml_mul(c, call(name, ggml_rms_norm(c, in, 1e-5F)),
                                           leaf(name + ".weight", GGML_TYPE_F32, width, 1, 1)));
    };
    const auto project = [&](const std::string& name, ggml_tensor* in, std::int64_t outputs, ggml_type type) {
      return call(name, ggml_mul_mat(c, leaf(name + ".weight", type, in->ne[0], outputs, 0.08F), in));
    };
    const auto rotate = [&](const std::string& name, ggml_tensor* in) {
      return call(name, ggml_rope(c, ggml_reshape_3d(c, in, head, heads, tokens), positions, head, 0));
    };

    ggml_tensor* h = norm("attn_norm", x);
    ggml_tensor *q = rotate("q.rope", project("q", h, width, GGML_TYPE_Q4_0)),
                *k = rotate("k.rope", project("k", h, width, GGML_TYPE_Q4_0));
    ggml_build_forward_expand(graph,
                              call("store_k", ggml_set_rows(c, keys, ggml_reshape_2d(c, k, width, tokens), slots)));
    ggml_build_forward_expand(
        graph, call("store_v", ggml_cpy(c, ggml_transpose(c, project("v", h, width, GGML_TYPE_Q8_0)),
                                        ggml_view_2d(c, values, tokens, width, values->nb[1], past * values->nb[0]))));
    ggml_tensor* all_keys = ggml_view_3d(c, keys, head, seen, heads, keys->nb[1], ggml_row_size(keys->type, head), 0);
    ggml_tensor* scores =
        call("scaled",
             ggml_scale_inplace(c, call("scores", ggml_mul_mat(c, all_keys, ggml_permute(c, q, 0, 2, 1, 3))), 0.125F));
    ggml_tensor* all_values = ggml_view_3d(c, values, seen, head, heads, values->nb[1], head * values->nb[1], 0);
    ggml_tensor* mixed =
        call("mixed", ggml_mul_mat(c, all_values, call("softmax", ggml_soft_max_ext(c, scores, mask, 1, 0))));
    x = call(
        "residual",
        ggml_add_inplace(
            c, project("o", ggml_cont_2d(c, ggml_permute(c, mixed, 0, 2, 1, 3), width, tokens), width, GGML_TYPE_Q4_0),
            x));
    h = norm("ffn_norm", x);
    ggml_tensor* gated = call("gated", ggml_mul(c, call("silu", ggml_silu(c, project("gate", h, 256, GGML_TYPE_Q4_0))),
                                                project("up", h, 256, GGML_TYPE_Q4_0)));
    output = call("output", ggml_add(c, project("down", gated, width, GGML_TYPE_Q6_K), x));
    ggml_build_forward_expand(graph, output);

    buffer_.reset(ggml_backend_alloc_ctx_tensors(c, named("CPU")));
    ggml_backend_buffer_clear(buffer_.get(), 0);
    std::mt19937 engine(1);
    for (const auto& [t, spread] : leaves_) {
      std::vector<float> numbers(static_cast<std::size_t>(ggml_nelements(t)));
      for (float& number : numbers) number = std::normal_distribution<float>(0, spread)(engine);
      ggml_quantize_chunk(t->type, numbers.data(), t->data, 0, t->ne[1], t->ne[0], nullptr);
    }
    for (std::int64_t i = 0; i < tokens; ++i) {
      static_cast<std::int64_t*>(slots->data)[i] = static_cast<std::int32_t*>(positions->data)[i] =
          static_cast<std::int32_t>(past + i);
      std::fill(static_cast<float*>(mask->data) + i * seen + past + i + 1,
                static_cast<float*>(mask->data) + (i + 1) * seen, -INFINITY);
    }
  }

  /// Every tensor's header, and all the data.
  [[nodiscard]] std::string memory() const {
    return std::string(static_cast<const char*>(ggml_get_mem_buffer(c)), ggml_used_mem(c))
        .append(static_cast<const char*>(ggml_backend_buffer_get_base(buffer_.get())),
                ggml_backend_buffer_get_size(buffer_.get()));
  }

  ggml_context_ptr context{ggml_init({std::size_t{1} << 20U, nullptr, true})};
  ggml_context* c = context.get();
  ggml_cgraph* graph = ggml_new_graph(c);
  ggml_tensor* output = nullptr;

 private:
  static ggml_tensor* call(const std::string& name, ggml_tensor* t) { return ggml_set_name(t, name.c_str()); }

  ggml_tensor* leaf(const std::string& name, ggml_type type, std::int64_t columns, std::int64_t rows, float spread) {
    return leaves_.emplace_back(call(name, ggml_new_tensor_2d(c, type, columns, rows)), spread).first;
  }

  std::vector<std::pair<ggml_tensor*, float>> leaves_;
  ggml_backend_buffer_ptr buffer_;
};

const std::vector<value> none;

TEST_CASE("a probe sees the writes to the caches, and the user's graph and buffers stay as they were") {
  const llama_block block;
  const std::string before = block.memory();
  const std::vector<value> whole = culprit::run(*block.graph, none, backend{named("CPU")});
  CHECK(culprit::ggml::find(block.graph, named("CPU"), named("BLAS")));
  CHECK(block.memory() == before);

  // Op by op, on values that were recorded while every value was exposed.
  culprit::hunt apart(*block.graph, none, backend{named("CPU")}, backend{named("CPU")},
                      {.compare = culprit::rules::nmse{1e-12, true}, .find_all = true});
  CHECK(apart.search(culprit::search::sequential{}).culprits.empty());
  CHECK(apart.probes() > 20);

  REQUIRE(ggml_backend_graph_compute(named("CPU"), block.graph) == GGML_STATUS_SUCCESS);
  CHECK(culprit::compare(
      culprit::view_of(static_cast<const float*>(block.output->data), {llama_block::tokens, llama_block::width}),
      whole.back()));
  const ggml_tensor* keys = ggml_get_tensor(block.c, "keys");
  CHECK(std::memcmp(whole[0].bytes().data(), keys->data, ggml_nbytes(keys)) == 0);
  CHECK(to_string(culprit::view_of(whole[0])) == "float32[96, 128]");
}

/// Each is a slip that a kernel could make.
void sabotage(const std::string& name, ggml_tensor& op) {
  if (name != op.name) return;
  if (op.op == GGML_OP_ROPE) op.op_params[2] = GGML_ROPE_TYPE_NEOX;
  if (op.op == GGML_OP_RMS_NORM) op.op = GGML_OP_L2_NORM;
  if (op.op == GGML_OP_UNARY) op.op_params[0] = GGML_UNARY_OP_RELU;
  if (op.op == GGML_OP_SCALE) op.op_params[0] = std::bit_cast<std::int32_t>(0.25F);
  if (op.op == GGML_OP_MUL_MAT) op.src[0]->type = GGML_TYPE_IQ4_NL;
  if (op.op == GGML_OP_CPY) op.view_offs = op.src[1]->view_offs = 0;
}

TEST_CASE("a sound backend is clean, and exactly a sabotaged op is named") {
  const llama_block block;
  for (const std::string candidate : {"CPU", "BLAS", "Vulkan0"}) {
    CAPTURE(candidate);
    CHECK(culprit::ggml::find(block.graph, named("CPU"), named(candidate)));
    // BLAS takes only the large matrix products.
    for (const std::string& name : candidate == "BLAS"
                                       ? std::vector<std::string>{"up"}
                                       : std::vector<std::string>{"k.rope", "ffn_norm", "silu", "scaled"}) {
      const backend sabotaged{named(candidate), named("CPU"), [&](ggml_tensor& op) { sabotage(name, op); }};
      const culprit::report report = culprit::find(*block.graph, none, backend{named("CPU")}, sabotaged);
      INFO(report);
      CHECK(report.verdict == culprit::verdict::found);
      CHECK(report.names() == name_lists{{name}});
    }
  }
}

TEST_CASE("a wrong write to a cache is blamed, and not the ops that read it") {
  const llama_block block;
  const backend sabotaged{named("CPU"), nullptr, [](ggml_tensor& op) { sabotage("store_v", op); }};
  const culprit::report report = culprit::find(*block.graph, none, backend{named("CPU")}, sabotaged, {},
                                               {.storage = culprit::work_folder{.memory_limit = 1 << 20}});
  INFO(report);
  CHECK(report.verdict == culprit::verdict::found);
  CHECK(report.names() == name_lists{{"store_v"}});
}

/// A graph whose tensors are all on the CPU.
struct small_graph {
  ggml_context_ptr context{ggml_init({std::size_t{1} << 20U, nullptr, false})};
  ggml_context* c = context.get();
  ggml_cgraph* graph = ggml_new_graph(c);

  [[nodiscard]] ggml_tensor* floats(std::int64_t columns, std::int64_t rows, int period) const {
    ggml_tensor* t = ggml_new_tensor_2d(c, GGML_TYPE_F32, columns, rows);
    for (int i = 0; i < columns * rows; ++i) static_cast<float*>(t->data)[i] = static_cast<float>(i * 7 % period + 1);
    return t;
  }
};

TEST_CASE("layers that share one cache are healed apart") {
  const small_graph g;
  ggml_tensor *cache = g.floats(8, 3, 5), *x = g.floats(8, 1, 11);
  for (std::size_t layer = 0; layer < 3; ++layer) {
    const auto slot = [&] { return ggml_view_1d(g.c, cache, 8, layer * cache->nb[1]); };
    ggml_build_forward_expand(g.graph, ggml_format_name(ggml_scale_inplace(g.c, slot(), 2), "store%zu", layer));
    ggml_build_forward_expand(g.graph, x = ggml_add(g.c, x, slot()));
  }
  const backend sabotaged{named("CPU"), nullptr, [](ggml_tensor& op) { sabotage("store1", op); }};
  const culprit::report report = culprit::find(*g.graph, none, backend{named("CPU")}, sabotaged);
  CHECK(report.names() == name_lists{{"store1"}});
  CHECK(report.plan.ops_on(culprit::side::reference).size() == 3);
}

TEST_CASE("TOP_K may give any order and any of those that tie, but no other element") {
  const small_graph g;
  ggml_tensor *scores = ggml_reshape_3d(g.c, g.floats(64, 4, 13), 64, 2, 2),
              *best = ggml_set_name(ggml_top_k(g.c, scores, 7), "best");
  ggml_build_forward_expand(g.graph, ggml_get_rows(g.c, g.floats(4, 64, 101), ggml_reshape_1d(g.c, best, 28)));
  CHECK(culprit::ggml::find(g.graph, named("CPU"), named("Vulkan0")));
  const backend misreading{named("CPU"), nullptr, [](ggml_tensor& op) {
                             // Every row is read from the first.
                             if (op.op == GGML_OP_TOP_K) op.src[0]->nb[2] += std::exchange(op.src[0]->nb[1], 0);
                           }};
  CHECK(culprit::find(*g.graph, none, backend{named("CPU")}, misreading).names() == name_lists{{"best"}});
}

TEST_CASE("an index out of range is blamed on the op that made it, and does not abort the reference") {
  const small_graph g;
  ggml_tensor* best = ggml_set_name(ggml_argmax(g.c, g.floats(4, 6, 13)), "best");
  ggml_build_forward_expand(g.graph, ggml_neg(g.c, ggml_get_rows(g.c, g.floats(8, 4, 101), best)));
  const auto spoiling = [&](const culprit::region<ggml_cgraph>& r, culprit::arguments<value> inputs) {
    std::vector<value> out = backend{named("CPU")}(r, inputs);
    for (std::size_t i = 0; i < out.size() && std::ranges::count(r.ops(), best) > 0; ++i) {
      const ggml_tensor* t = r.outputs()[i];
      out[i] = {t->type, std::to_array(t->ne), std::to_array(t->nb), std::vector<std::uint8_t>(ggml_nbytes(t), 0x41)};
    }
    return out;
  };
  CHECK(culprit::find(*g.graph, none, backend{named("CPU")}, spoiling).names() == name_lists{{"best"}});
}

TEST_CASE("a backend gets to optimize each graph") {
  // No public function sets this entry point. It is the last in a backend's table, just before its device.
  const ggml_backend_ptr blas(ggml_backend_init_by_name("BLAS", nullptr));
  auto** entry = reinterpret_cast<void**>(blas.get());
  while (entry[1] != ggml_backend_get_device(blas.get())) ++entry;
  REQUIRE(*entry == nullptr);
  static int calls = 0;
  *entry = reinterpret_cast<void*>(+[](ggml_backend_t, ggml_cgraph*) { ++calls; });
  const llama_block block;
  CHECK(culprit::ggml::find(block.graph, named("CPU"), blas.get()));
  CHECK(calls > 0);
}

TEST_CASE("an op that a backend does not support is invalid") {
  const llama_block block;
  culprit::hunt hunt(*block.graph, none, backend{named("CPU")}, backend{named("BLAS"), named("CPU")});
  CHECK(hunt.run_nodes("silu", "silu").kind == culprit::status::invalid);
  CHECK(hunt.run_nodes("gate", "gate").kind == culprit::status::pass);
  const culprit::report report = culprit::find(*block.graph, none, backend{named("CPU")}, backend{named("BLAS")});
  CHECK((report.whole->kind == culprit::status::invalid && report.culprits.empty()));
}

TEST_CASE("a leaf without data is named") {
  const ggml_context_ptr c(ggml_init({std::size_t{1} << 20U, nullptr, true}));
  ggml_cgraph* graph = ggml_new_graph(c.get());
  ggml_build_forward_expand(
      graph, ggml_cast(c.get(), ggml_set_name(ggml_new_tensor_1d(c.get(), GGML_TYPE_F32, 4), "x"), GGML_TYPE_F16));
  CHECK_THROWS_WITH(culprit::ggml::find(graph, named("CPU"), named("CPU")), doctest::Contains("'x' has no data"));
}

TEST_CASE("a branch that is not selected is no part of the graph") {
  const ggml_context_ptr c(ggml_init({std::size_t{1} << 20U, nullptr, false}));
  ggml_cgraph* graph = ggml_new_graph(c.get());
  ggml_tensor* x = ggml_new_tensor_1d(c.get(), GGML_TYPE_F32, 4);
  std::array branches{ggml_sqr(c.get(), x), ggml_set_name(ggml_neg(c.get(), x), "chosen")};
  ggml_build_forward_select(graph, branches.data(), 2, 1);
  const culprit::indexed_graph indexed(*graph);
  REQUIRE(indexed.index().ops().size() == 1);
  CHECK(indexed.index().name(indexed.index().ops()[0]) == "chosen");
}

}  // namespace
