#include "backends.hpp"

#include <malloc.h>

#include <culprit/adapt/onnx/command.hpp>
#include <culprit/adapt/onnx/opencv.hpp>
#include <culprit/adapt/onnx/ort_fp16.hpp>
#include <culprit/adapt/onnx/saving.hpp>
#include <culprit/backend/run.hpp>
#include <iomanip>
#include <sstream>

namespace tool {
namespace {

namespace fs = std::filesystem;

backend backend_named(const std::string& name, const std::vector<std::string>& custom_ops = {}) {
  if (name == "ort") return culprit::onnx::ort{.custom_ops = custom_ops};
  if (name == "ort-plain") return culprit::onnx::ort{.optimize = false, .custom_ops = custom_ops};
  if (name == "ort-fp16") return culprit::onnx::ort_fp16(custom_ops);
  if (name == "opencv") return culprit::onnx::opencv{};
  if (is_command(name)) return culprit::onnx::command::parse(name.substr(4));
  throw culprit::bad_input("there is no backend '" + name +
                           "'; expected ort, ort-plain, ort-fp16, opencv or cmd:PROGRAM");
}

constexpr std::string_view keeping_prefix = "keeping:";

/// Each probe copies the weights, and getting those pages from the system again takes a third of a long hunt.
backend backend_in_worker(const std::string& name) {
  const bool keeps = name.starts_with(keeping_prefix);
  if (keeps) {
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
  }
  if (is_command(name)) return backend_named(name);
  // A name, and then the libraries of custom ops.
  std::istringstream words(name.substr(keeps ? keeping_prefix.size() : 0));
  std::string plain;
  words >> plain;
  std::vector<std::string> custom_ops;
  for (std::string library; words >> std::quoted(library);) custom_ops.push_back(library);
  return backend_named(plain, custom_ops);
}

/// A worker loads the model's file once, and is then sent only ids: no weights are copied.
void save_ids(const culprit::region<model>& r, culprit::arguments<const value> inputs, const fs::path& folder) {
  if (r.graph().file().empty()) return culprit::onnx::save_region(r, inputs, folder);
  std::ofstream out(folder / "ids");
  out << r.graph().file() << ' ' << r.graph().entries().size();
  const auto write = [&](const auto& ids) {
    out << '\n' << ids.size();
    for (const auto id : ids) out << ' ' << culprit::to_index(id);
  };
  write(r.ids().ops);
  write(r.ids().constants);
  write(r.ids().inputs);
  write(r.ids().outputs);
  if (!out.flush()) throw std::system_error(errno, std::generic_category(), folder);
}

class id_loader {
 public:
  culprit::loaded<model> operator()(const fs::path& folder) {
    std::ifstream in(folder / "ids");
    if (!in) return culprit::onnx::load_region(folder);
    fs::path file;
    std::size_t entries = 0;
    in >> file >> entries;
    if (!model_ || model_->file() != file) {
      model_ = std::make_shared<const model>(model::load(file));
      whole_.emplace(*model_);
    }
    if (entries != model_->entries().size()) throw culprit::bad_input(file.string() + " changed during the search");
    const auto read = [&]<class Id>(std::vector<Id>& ids) {
      std::size_t count = 0;
      in >> count;
      for (std::size_t id = 0; ids.size() < count && in >> id;) ids.push_back(static_cast<Id>(id));
    };
    culprit::region_ids ids;
    read(ids.ops);
    read(ids.constants);
    read(ids.inputs);
    read(ids.outputs);
    return culprit::region(*whole_, std::move(ids));
  }

 private:
  std::shared_ptr<const model> model_;
  std::optional<culprit::indexed_graph<model>> whole_;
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
    : workers_(culprit::serve_workers<model, value>(
          argc, argv, {.name = "onnx", .save = save_ids, .load = id_loader(), .backend = backend_in_worker})) {}

backend launcher::start(const std::string& name, const worker_request& limits, const fs::path& scratch) const {
  static_cast<void>(backend_named(name));
  std::ostringstream in_worker;
  const bool is_ort = name.starts_with("ort");
  in_worker << (is_ort && limits.keeps_freed_memory ? keeping_prefix : "") << name;
  for (const std::string& library : limits.custom_ops) {
    if (is_ort) in_worker << ' ' << fs::absolute(library);
  }
  return workers_.backend(in_worker.str(),
                          {std::chrono::duration<double>(limits.timeout), limits.memory_cap, scratch, is_interrupted});
}

std::shared_ptr<const launcher> serve_if_worker(int argc, char** argv) {
  return std::make_shared<const launcher>(argc, argv);
}

std::string version_of(const std::string& name) {
  if (name == "opencv") return cv::getVersionString();
  if (!is_command(name)) return Ort::GetVersionString();
  // Programs and scripts only: another file in the command may be a log.
  std::ostringstream contents;
  for (const fs::path file : culprit::onnx::command::parse(name.substr(4)).words) {
    std::error_code absent;
    const fs::file_status status = fs::status(file, absent);
    const bool is_program = (status.permissions() & fs::perms::owner_exec) != fs::perms::none ||
                            file.extension() == ".py" || file.extension() == ".sh";
    if (fs::is_regular_file(status) && is_program) contents << std::ifstream(file, std::ios::binary).rdbuf();
  }
  return "a program with the hash " + std::to_string(std::hash<std::string>()(contents.str()));
}

void check_not_broken(const backend& candidate) try {
  culprit::run(one_relu(), std::vector<value>{culprit::buffer(culprit::dtype::float32, {1, 1, 2, 2})}, candidate);
} catch (const culprit::backend_error& failure) {
  throw culprit::harness_error(std::string("the command fails on every model, even a single Relu: ") + failure.what());
} catch (const culprit::unsupported&) {
  return;
}

}  // namespace tool
