#include "devices.hpp"

#include <iomanip>
#include <sstream>

#include "common/paths.hpp"
#include "common/region_ids.hpp"

namespace gguf_tool {
namespace {

namespace fs = std::filesystem;

template <class Function>
Function extension_of(ggml_backend_dev_t device, const char* name) {
  return reinterpret_cast<Function>(ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(device), name));
}

void set_threads(ggml_backend_t handle, int threads) {
  if (const auto set =
          extension_of<ggml_backend_set_n_threads_t>(ggml_backend_get_device(handle), "ggml_backend_set_n_threads"))
    set(handle, threads);
}

/// It lives as long as the process.
ggml_backend_t start_device(ggml_backend_dev_t device) {
  ggml_backend_t started = ggml_backend_dev_init(device, nullptr);
  if (started == nullptr) throw culprit::harness_error(std::string("cannot start ") + ggml_backend_dev_name(device));
  return started;
}

ggml_backend_t cpu_handle() {
  static ggml_backend* const handle = start_device(ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU));
  return handle;
}

/// A reproducer may come from a processor that repacks what this one does not.
ggml_backend_buffer_type_t repacking_type(ggml_backend_dev_t device, node op, const std::string& name) {
  const auto list = extension_of<ggml_backend_dev_get_extra_bufts_t>(device, "ggml_backend_dev_get_extra_bufts");
  for (auto* kind = list == nullptr ? nullptr : list(device); kind != nullptr && *kind != nullptr; ++kind) {
    if (name != ggml_backend_buft_name(*kind)) continue;
    const ggml_backend_buffer_ptr empty(ggml_backend_buft_alloc_buffer(*kind, 0));
    ggml_tensor tried = *op, weight = *op->src[0];
    weight.buffer = empty.get();
    tried.src[0] = &weight;
    if (ggml_backend_dev_supports_op(device, &tried)) return *kind;
  }
  throw culprit::unsupported(std::string(ggml_backend_dev_name(device)) + " cannot put these weights into " + name);
}

/// What a worker was last asked to run.
struct current_job {
  std::shared_ptr<const saved_graph> saved;
  run_style style = run_style::whole;

  culprit::loaded<ggml_cgraph> load(const fs::path& folder) {
    std::ifstream in(folder / "ids");
    fs::path source;
    int number = 0;
    in >> source >> number;
    style = static_cast<run_style>(number);
    if (!saved || saved->folder != source) saved = std::make_shared<const saved_graph>(source);
    return graph_region(saved->indexed(), tool::read_ids(in));
  }

  backend start(const std::string& order) {
    ::setenv("GGML_NO_BACKTRACE", "1", 1);
    std::istringstream words(order);
    ggml_backend_dev_t device = open_device(words);
    ggml_backend_t handle = start_device(device);
    int threads = 1;
    words >> threads;
    for (ggml_backend_t each : {handle, cpu_handle()}) set_threads(each, threads);
    return [=, this](const graph_region& r, culprit::arguments<value> inputs) {
      const auto weights_in = [&](node op) {
        const std::string& name = saved->placements.at(op).weights_in;
        return name.empty() ? nullptr : repacking_type(device, op, name);
      };
      return culprit::ggml::backend{.handle = handle,
                                    .fallback = style == run_style::alone ? nullptr : cpu_handle(),
                                    .checks_memory = style != run_style::whole,
                                    .is_elsewhere = [&](node op) { return saved->placements.at(op).is_elsewhere; },
                                    .weights_in = weights_in}(r, inputs);
    };
  }
};

culprit::framework<ggml_cgraph, value> region_framework(const std::shared_ptr<std::string>& heading) {
  const auto job = std::make_shared<current_job>();
  const auto save = [heading](const graph_region& r, const fs::path& folder) {
    std::ostringstream out;
    tool::write_ids(out << *heading, r.ids());
    tool::write_bytes(folder / "ids", out.str());
  };
  return {.name = "gguf",
          .save = save,
          .load = [job](const fs::path& folder) { return job->load(folder); },
          .backend = [job](const std::string& order) { return job->start(order); }};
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

backend cpu() { return culprit::ggml::backend{.handle = cpu_handle(), .is_trusted = true}; }

void set_cpu_threads(const llama_settings& settings) { set_threads(cpu_handle(), std::stoi(settings.at("-t"))); }

std::string device_order(const request& asked, const std::string& device) {
  std::ostringstream order;
  order << std::quoted(device) << ' ' << asked.libraries.size() << ' ';
  for (const std::string& library : asked.libraries) order << fs::absolute(library) << ' ';
  return order.str();
}

ggml_backend_dev_t open_device(std::istream& order) {
  std::string name;
  std::size_t count = 0;
  order >> std::quoted(name) >> count;
  std::vector<std::string> libraries(count);
  for (std::string& library : libraries) order >> std::quoted(library);
  load_libraries(libraries);
  return name.empty() ? nullptr : device_named(name);
}

culprit::isolation worker_limits(const request& asked) {
  return {.timeout = std::chrono::duration<double>(asked.timeout), .cancelled = tool::is_interrupted};
}

device_launcher::device_launcher(int argc, char** argv)
    : workers_(culprit::serve_workers(argc, argv, region_framework(heading_))) {}

backend device_launcher::start(const request& asked, const saved_graph& saved, run_style style) const {
  if (!started_)
    started_ = workers_.backend(device_order(asked, asked.candidate) + asked.settings.at("-t"), worker_limits(asked));
  std::ostringstream heading;
  heading << saved.folder << ' ' << static_cast<int>(style);
  return [worker = *started_, next = heading_, own = heading.str()](const graph_region& r,
                                                                    culprit::arguments<value> inputs) {
    *next = own;
    return worker.run(r, inputs);
  };
}

}  // namespace gguf_tool
