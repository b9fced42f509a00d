#include "devices.hpp"

#include <iomanip>
#include <sstream>
#include <thread>

#include "common/paths.hpp"
#include "common/region_ids.hpp"

namespace gguf_tool {
namespace {

namespace fs = std::filesystem;

/// It lives as long as the process.
ggml_backend_t start_device(ggml_backend_dev_t device) {
  ggml_backend_t started = ggml_backend_dev_init(device, nullptr);
  if (started == nullptr) throw culprit::harness_error(std::string("cannot start ") + ggml_backend_dev_name(device));
  if (void* set = ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(device), "ggml_backend_set_n_threads"))
    reinterpret_cast<ggml_backend_set_n_threads_t>(set)(
        started, static_cast<int>(std::max(1U, std::thread::hardware_concurrency())));
  return started;
}

ggml_backend_t cpu_handle() {
  static ggml_backend* const handle = start_device(ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU));
  return handle;
}

/// A device's name, whether to check memory, and the libraries to load.
backend backend_in_worker(const std::string& order) {
  ::setenv("GGML_NO_BACKTRACE", "1", 1);
  std::istringstream words(order);
  std::string name;
  bool checks_memory = false;
  std::vector<std::string> libraries;
  words >> std::quoted(name) >> checks_memory;
  for (std::string library; words >> std::quoted(library);) libraries.push_back(library);
  load_libraries(libraries);
  return culprit::ggml::backend{
      .handle = start_device(device_named(name)), .fallback = cpu_handle(), .checks_memory = checks_memory};
}

class region_loader {
 public:
  culprit::loaded<ggml_cgraph> operator()(const fs::path& folder) {
    std::ifstream in(folder / "ids");
    fs::path source;
    in >> source;
    if (!saved_ || saved_->folder != source) {
      saved_ = std::make_shared<const saved_graph>(source);
      whole_ = std::make_shared<const culprit::indexed_graph<ggml_cgraph>>(saved_->graph());
    }
    return culprit::region(*whole_, tool::read_ids(in));
  }

 private:
  std::shared_ptr<const saved_graph> saved_;
  std::shared_ptr<const culprit::indexed_graph<ggml_cgraph>> whole_;
};

auto region_saver(const std::shared_ptr<fs::path>& source) {
  return [source](const culprit::region<ggml_cgraph>& r, const fs::path& folder) {
    std::ostringstream out;
    tool::write_ids(out << *source, r.ids());
    tool::write_bytes(folder / "ids", out.str());
  };
}

}  // namespace

void load_libraries(const std::vector<std::string>& libraries) {
  ggml_log_set(
      [](ggml_log_level level, const char* text, void*) { std::cerr << (level == GGML_LOG_LEVEL_ERROR ? text : ""); },
      nullptr);
  ggml_backend_load_all();
  for (const std::string& library : libraries) {
    if (ggml_backend_load(fs::absolute(library).c_str()) == nullptr)
      throw culprit::bad_input("cannot load " + tool::in_quotes(library) + "; expected a ggml backend of this version");
  }
}

ggml_backend_dev_t device_named(const std::string& name) {
  if (ggml_backend_dev_t device = ggml_backend_dev_by_name(name.c_str())) return device;
  std::string names;
  for (std::size_t i = 0; i < ggml_backend_dev_count(); ++i)
    names.append(i == 0 ? "" : ", ").append(ggml_backend_dev_name(ggml_backend_dev_get(i)));
  throw culprit::bad_input("there is no device " + tool::in_quotes(name) + "; expected one of " + names +
                           ", or a --backend-library that has it");
}

bool has_work_for(ggml_backend_dev_t device, const saved_graph& saved) {
  return std::ranges::any_of(saved.tensors, [&](node t) {
    return t->op != GGML_OP_NONE && !culprit::ggml::is_view(t) && ggml_backend_dev_supports_op(device, t);
  });
}

backend cpu() { return culprit::ggml::backend{.handle = cpu_handle(), .is_trusted = true}; }

backend remembering_cpu() {
  const auto known = std::make_shared<std::map<std::vector<culprit::value_id>, std::vector<value>>>();
  return [known](const culprit::region<ggml_cgraph>& r, culprit::arguments<value> inputs) {
    if (r.ops().size() < r.whole().index().ops().size()) return cpu().run(r, inputs);
    if (!known->contains(r.ids().outputs)) known->emplace(r.ids().outputs, cpu().run(r, inputs));
    return known->at(r.ids().outputs);
  };
}

device_launcher::device_launcher(int argc, char** argv)
    : workers_(culprit::serve_workers<ggml_cgraph, value>(
          argc, argv,
          {.name = "gguf", .save = region_saver(folder_), .load = region_loader(), .backend = backend_in_worker})) {}

backend device_launcher::start(const request& asked, const saved_graph& saved, bool checks_memory) const {
  *folder_ = fs::absolute(saved.folder);
  std::ostringstream order;
  order << std::quoted(asked.candidate) << ' ' << checks_memory;
  for (const std::string& library : asked.libraries) order << ' ' << fs::absolute(library);
  const culprit::isolation limits{.timeout = std::chrono::duration<double>(asked.timeout),
                                  .cancelled = tool::is_interrupted};
  return started_.try_emplace(checks_memory, workers_.backend(order.str(), limits)).first->second;
}

}  // namespace gguf_tool
