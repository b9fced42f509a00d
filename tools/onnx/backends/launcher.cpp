#include "backends/launcher.hpp"

#ifdef __linux__
#include <malloc.h>
#endif

#include <culprit/backend/run.hpp>
#include <iomanip>
#include <sstream>

#include "backends/named.hpp"
#include "backends/transport.hpp"

namespace tool {
namespace {

namespace fs = std::filesystem;

/// What a worker is told in place of a backend's name.
struct backend_order : backend_setup {
  bool keeps_freed_memory = false;
  std::size_t samples = 1;

  [[nodiscard]] std::string text() const {
    std::ostringstream out;
    out << std::quoted(name) << ' ' << keeps_freed_memory << ' ' << weights_folder << ' ' << samples;
    for (const auto* list : {&custom_ops, &command, &optimizations}) {
      out << ' ' << list->size();
      for (const std::string& word : *list) out << ' ' << std::quoted(word);
    }
    return out.str();
  }

  static backend_order parse(const std::string& text) {
    backend_order out;
    std::istringstream words(text);
    words >> std::quoted(out.name) >> out.keeps_freed_memory >> out.weights_folder >> out.samples;
    for (auto* list : {&out.custom_ops, &out.command, &out.optimizations}) {
      std::size_t count = 0;
      words >> count;
      while (list->size() < count) words >> std::quoted(list->emplace_back());
    }
    return out;
  }
};

batch_backend backend_in_worker(const std::string& text) {
  const backend_order order = backend_order::parse(text);
#ifdef M_TRIM_THRESHOLD
  // Each probe packs the weights, and getting those pages from the system again takes a third of a long hunt.
  if (order.keeps_freed_memory) {
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 256 << 20);
  }
#endif
  return culprit::on_samples(kind_of(order.name).make(order), order.samples);
}

struct one_sample_backend {
  static constexpr bool preserves_inputs = true;

  batch_backend inner;
  culprit::worker_tag worker = inner.worker;

  std::vector<value> operator()(const culprit::region<model>& r, culprit::arguments<value> inputs) const {
    std::vector<batch> given;
    for (const value& input : inputs) given.push_back({{input}});
    return sample_of(inner.run(r, culprit::lend(given)), 0);
  }

  [[nodiscard]] std::vector<std::string> passes() const { return inner.passes(); }
  [[nodiscard]] one_sample_backend without(const std::vector<std::string>& names) const {
    return {inner.without(names)};
  }
};

/// A program that stays up has run other samples by the time that it gets the last. After a restart, each gets a
/// process of its own.
struct sample_by_sample_afresh {
  static constexpr bool preserves_inputs = true;

  batch_backend all, one;
  std::size_t count;
  std::shared_ptr<bool> is_due = std::make_shared<bool>();
  culprit::worker_tag worker{all.worker.name, [due = is_due] { *due = true; }};

  std::vector<batch> operator()(const culprit::region<model>& r, culprit::arguments<batch> inputs) const {
    if (!*is_due) return all.run(r, inputs);
    *is_due = false;
    std::vector<batch> out(r.outputs().size());
    for (std::size_t number = 0; number < count; ++number) {
      one.worker.restart();
      const std::vector<value> results =
          backend(one_sample_backend{one}).run(r, culprit::lend(sample_of(inputs, number)));
      for (std::size_t i = 0; i < out.size(); ++i) out[i].each.push_back(results[i]);
    }
    return out;
  }

  [[nodiscard]] std::vector<std::string> passes() const { return all.passes(); }
  [[nodiscard]] sample_by_sample_afresh without(const std::vector<std::string>& names) const {
    return {all.without(names), one.without(names), count};
  }
};

model one_relu() {
  ::onnx::ModelProto proto;
  proto.set_ir_version(7);
  proto.add_opset_import()->set_version(13);
  ::onnx::GraphProto& graph = *proto.mutable_graph();
  graph.add_input()->set_name("x");
  graph.add_output()->set_name("y");
  ::onnx::NodeProto& node = *graph.add_node();
  node.set_op_type("Relu");
  node.add_input("x");
  node.add_output("y");
  return model(std::move(proto));
}

}  // namespace

launcher::launcher(int argc, char** argv)
    : workers_(culprit::serve_workers<model, batch>(
          argc, argv, {.name = "onnx", .save = send_region, .load = region_receiver(), .backend = backend_in_worker})) {
}

backend launcher::start(const std::string& name, const worker_request& limits, const fs::path& scratch) const {
  return one_sample_backend{start_on_samples(1, name, limits, scratch)};
}

batch_backend launcher::start_on_samples(std::size_t count, const std::string& name, const worker_request& limits,
                                         const fs::path& scratch) const {
  const backend_kind& kind = kind_of(name);
  backend_order order{{name}, limits.keeps_freed_memory && kind.is_onnxruntime, count};
  for (const std::string& library : limits.custom_ops) order.custom_ops.push_back(fs::absolute(library));
  if (kind.is_named) {
    const runtime_facts& facts = facts_of(name, limits.precision);
    std::tie(order.command, order.optimizations) = std::tie(facts.command, facts.optimizations);
  } else {
    static_cast<void>(kind.make(order));
  }
  if (kind.is_command() && !shelves_.contains(name)) shelves_[name] = workers_.scratch(scratch);
  if (kind.is_command()) order.weights_folder = *shelves_[name];
  batch_backend all = workers_.backend(order.text(), {std::chrono::duration<double>(limits.timeout), limits.memory_cap,
                                                      scratch, is_interrupted, kind.stays_up});
  if (!kind.stays_up || count == 1) return all;
  return sample_by_sample_afresh{all, start_on_samples(1, name, limits, scratch), count};
}

std::shared_ptr<const launcher> serve_if_worker(int argc, char** argv) {
  return std::make_shared<const launcher>(argc, argv);
}

void check_not_broken(const backend& candidate) try {
  culprit::run(one_relu(), std::vector<value>{culprit::buffer(culprit::dtype::float32, {1, 1, 2, 2})}, candidate);
} catch (const culprit::backend_error& failure) {
  throw culprit::harness_error(std::string("the runner fails on every model, even a single Relu: ") + failure.what());
} catch (const culprit::unsupported&) {
  return;
}

}  // namespace tool
