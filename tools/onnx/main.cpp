#include "backends/named.hpp"
#include "common/flags.hpp"
#include "request.hpp"

namespace {

constexpr const char* examples = R"(Examples:
  culprit-onnx find model.onnx --candidate ort
  culprit-onnx find model.onnx --candidate openvino --inputs inputs.npz --html report.html
  culprit-onnx find model.onnx --candidate ort-fp16 --shape input_ids=1x128 --fixed mixed.onnx
  culprit-onnx find model.onnx --reference ort==1.17.3 --candidate ort==1.24.2 --repro bug
  culprit-onnx find float.onnx int8.onnx --inputs samples --rule nmse --threshold 0.02 --fixed repaired.onnx
  culprit-onnx check model.onnx --candidate ort
  culprit-onnx run bug/1 --candidate ort-plain
  culprit-onnx versions bug/1

Exit status: 0 clean, 1 found or drift (check, run, versions: it fails), 2 bad input or usage, 3 unexplained.)";

std::string lower_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

/// "512M", "1.5GiB" or a count of bytes.
const CLI::Validator size_in_bytes(
    [](std::string& text) -> std::string {
      std::istringstream words(lower_case(text));
      double count = 0;
      std::string unit;
      const bool has_count = bool(words >> count);
      words >> unit;
      const std::size_t power = unit.empty() ? 0 : std::string_view("bkmgt").find(unit.front());
      const bool has_unit = power != std::string_view::npos &&
                            (unit.size() < 2 || (power > 0 && (unit.substr(1) == "b" || unit.substr(1) == "ib")));
      if (has_unit) count = std::ldexp(count, 10 * static_cast<int>(power));
      if (!has_count || !has_unit || !(count >= 1 && count < 1e18)) return "expected a size such as 512M or 4G";
      text = std::to_string(static_cast<std::size_t>(count));
      return "";
    },
    "");

void add_custom_ops(CLI::App& command, std::vector<std::string>& libraries) {
  command.add_option("--custom-ops", libraries, "A shared library that registers ops with ONNX Runtime")
      ->type_name("LIBRARY")
      ->allow_extra_args(false)
      ->check(CLI::ExistingFile.description(""));
}

/// A glob after --inputs leaves all but its first match among the files.
void sort_files(const std::vector<std::filesystem::path>& files, tool::find_request& request) {
  std::vector<std::filesystem::path> models;
  for (const std::filesystem::path& file : files) {
    const std::string extension = lower_case(file.extension());
    const bool is_sample =
        !request.inputs.empty() && (extension == ".npz" || extension == ".npy" || std::filesystem::is_directory(file));
    (is_sample ? request.inputs : models).push_back(file);
  }
  if (models.empty() || models.size() > 2)
    throw culprit::bad_input("got " + std::to_string(models.size()) +
                             " models; expected one or two (see culprit-onnx --help)");
  request.model = models.front();
  if (models.size() == 2) request.second = models.back();
}

void add_check(CLI::App& command, std::vector<std::filesystem::path>& files, tool::find_request& request) {
  command
      .add_option("models", files, "The ONNX model, and perhaps what a converter, optimizer or quantizer made of it")
      ->required()
      ->type_name("MODEL.onnx [SECOND.onnx]");
  command
      .add_option("--candidate", request.candidate,
                  "The backend on trial: a name that `backends` lists, NAME==VERSION, 'cmd:PROGRAM ARG...' or "
                  "'serve:PROGRAM ARG...'")
      ->type_name("BACKEND");
  command.add_option("--reference", request.reference, "The trusted backend")
      ->capture_default_str()
      ->type_name("BACKEND");
  auto* inputs = command
                     .add_option("--inputs", request.inputs,
                                 "A .npz file, a folder of <input name>.npy or input_N.pb, or a folder of such "
                                 "samples. It may be repeated; by default inputs are made")
                     ->allow_extra_args(false)
                     ->type_name("PATH");
  command.add_option("--shape", request.shapes, "The shape of an input to make, or the extent of a symbolic dimension")
      ->type_name("NAME=1x128")
      ->allow_extra_args(false)
      ->excludes(inputs);
  command.add_option("--signature", request.signature, "Make the inputs from a list such as 'f32[s0, 768], i64[s0]'")
      ->excludes(inputs);
  command.add_option("--seed", request.seed, "The seed of the inputs to make")->check(tool::not_negative());
  command.add_flag("--fixed-sizes", request.fixed_sizes, "Give symbolic sizes only to ONNX Runtime");
  add_custom_ops(command, request.worker.custom_ops);

  tool::add_budget_flags(command, request, request.worker.timeout);

  command
      .add_option("--rule", request.rule.name, "How to compare; by default scaled, or allclose with --rtol or --atol")
      ->check(CLI::IsMember({"scaled", "allclose", "exact", "ulp", "nmse", "cosine", "fp64"}));
  command.add_option("--precision", request.precision, "What the candidate computes in; tolerances follow it")
      ->check(CLI::IsMember({"float32", "tf32", "float16", "bfloat16", "int8"}));
  command.add_option("--rtol", request.rule.rtol, "Relative tolerance (allclose, scaled)");
  command.add_option("--atol", request.rule.atol, "Absolute tolerance (allclose)");
  command.add_option("--threshold", request.rule.threshold,
                     "The most ULPs, the largest NMSE, the least cosine, or the tolerance of fp64");

  command.add_option("--worker-memory", request.worker.memory_cap, "A candidate that takes more memory has crashed")
      ->transform(size_in_bytes)
      ->type_name("SIZE");
  command
      .add_option("--memory-limit", request.memory_limit, "Keep the model's values within this, and the rest on disk")
      ->transform(size_in_bytes)
      ->type_name("SIZE");
  command.add_option("--work-dir", request.work_dir, "Journal each probe here, so that the same command resumes")
      ->type_name("DIR");

  tool::add_report_flags(command, request);
}

void add_find(CLI::App& command, std::vector<std::filesystem::path>& files, tool::find_request& request) {
  add_check(command, files, request);
  command.add_option("--search", request.search, "The search policy")
      ->capture_default_str()
      ->check(CLI::IsMember({"adaptive", "sequential", "binary", "accumulate", "skip", "defined", "block"}));
  command.add_flag("--find-all", request.find_all, "Go on past the first culprit (sequential, binary)");
  command.add_option("--start", request.start, "The first node to search")->type_name("NODE");
  command.add_option("--end", request.end, "The last node to search")->type_name("NODE");
  command.add_option("--skip", request.skip, "A node for the skip search to leave out")
      ->type_name("NODE")
      ->allow_extra_args(false);
  auto* substring =
      command.add_option("--check-str", request.check_str, "Blame only for failures whose text holds this");
  auto* pattern =
      command.add_option("--check-regex", request.check_regex, "Blame only for failures whose text matches this")
          ->excludes(substring);
  command
      .add_option("--similarity", request.similarity,
                  "Blame only for failures whose text is this like the first's, such as 0.5")
      ->excludes(substring, pattern);

  command.add_option("--jobs", request.jobs, "Run up to this many independent probes at once")
      ->check(tool::not_negative())
      ->check(CLI::Range(1, 1024).description(""));
  command
      .add_flag("--anonymous", request.anonymous, "Give the reproducers other names, and made-up weights and inputs")
      ->needs(tool::add_repro_flag(command, request));
  command
      .add_option("--fixed", request.fixed,
                  "Write the model that passes: the second one repaired, or with ort-fp16 a mixed-precision one")
      ->type_name("OUT.onnx");
  command.footer(examples);
}

void add_run(CLI::App& command, tool::run_request& request) {
  command.add_option("reproducer", request.folder, "A folder that find --repro wrote")->required()->type_name("DIR/1");
  command.add_option("--candidate", request.candidate, "Another backend to try; a cmd: backend must always be named")
      ->type_name("BACKEND");

  command.add_option("--timeout", request.timeout, "By default, the search's")->type_name("SECONDS");
  command
      .add_option("--work-dir", request.work_dir, "Keep the run's files here, such as on a cluster's shared storage")
      ->type_name("DIR");
  add_custom_ops(command, request.custom_ops);
}

int run(int argc, char** argv) {
  const auto runtimes = tool::serve_if_worker(argc, argv);
  tool::catch_signals();
  CLI::App app("Names the nodes of an ONNX model that make one runtime differ from another.", "culprit-onnx");
  app.require_subcommand(1);
  app.set_version_flag("--version", "culprit-onnx " CULPRIT_VERSION);
  app.footer(examples);
  tool::find_request request;
  request.words.assign(argv, argv + argc);
  std::vector<std::filesystem::path> files;
  add_find(*app.add_subcommand("find", "Find the nodes to blame"), files, request);
  add_check(*app.add_subcommand("check", "Only say whether the candidate passes"), files, request);
  tool::run_request again;
  CLI::App& run_again = *app.add_subcommand("run", "Run a reproducer");
  add_run(run_again, again);
  run_again.add_option("--reference", again.reference, "Compute the expected outputs afresh")->type_name("BACKEND");
  add_run(*app.add_subcommand("versions", "Find the releases of a runtime in which a reproducer fails"), again);
  app.add_subcommand("backends", "List the runtimes, and how to get those that are missing");
  if (const std::optional<int> status = tool::parse(app, {argv + 1, argv + argc})) return *status;
  if (app.got_subcommand("backends")) return tool::list_backends(), tool::exit_clean;
  if (app.got_subcommand("run")) return tool::run(*runtimes, again);
  if (app.got_subcommand("versions")) return tool::bisect_versions(*runtimes, again);
  request.only_checks = app.got_subcommand("check");
  sort_files(files, request);
  tool::complete(request);
  return tool::find(*runtimes, request);
}

}  // namespace

int main(int argc, char** argv) { return tool::run_main("culprit-onnx", run, argc, argv); }
