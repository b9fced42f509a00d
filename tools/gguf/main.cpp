#include "find.hpp"
#include "llama_flags.hpp"
#include "reproducers.hpp"

namespace gguf_tool {
namespace {

constexpr const char* examples = R"(Examples:
  culprit-gguf devices
  culprit-gguf find model.gguf --candidate Vulkan0 --prompt 'Once upon a time' --repro bug
  culprit-gguf find model.gguf -ctk q4_0 -fa on --reference-flags '-ctk f16 -fa off'
  culprit-gguf find f16.gguf q4.gguf -f text.txt
  culprit-gguf run bug/1

Exit status: 0 clean, 1 found or drift (run: it still fails), 2 bad input or usage, 3 unexplained.)";

CLI::App& add_command(CLI::App& app, const char* name, const char* help, request& asked) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_option("--backend-library", asked.libraries, "A ggml backend to load")
      ->type_name("FILE.so")
      ->allow_extra_args(false)
      ->check(CLI::ExistingFile.description(""));
  return command;
}

/// llama.cpp drops one line feed at the end.
std::string prompt_in(const std::string& file) {
  std::ifstream stream(file, std::ios::binary);
  std::string text(std::istreambuf_iterator<char>(stream), {});
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

void add_find(CLI::App& command, request& asked) {
  const auto take_models = [&](const std::vector<std::string>& files) {
    asked.source = files.back();
    if (files.size() > 1) asked.trusted = files.front();
  };
  command
      .add_option_function<std::vector<std::string>>("-m,--model,models", take_models,
                                                     "The model, or a trusted file and one made from it")
      ->required()
      ->expected(1, 2)
      ->type_name("MODEL.gguf");
  command
      .add_option("--candidate", asked.candidate,
                  "Or -dev. The device on trial; by default CPU, with its repacked kernels")
      ->type_name("DEVICE");
  command
      .add_option_function<std::string>(
          "--reference-flags", [&](const std::string& text) { asked.reference_settings = settings_in(text); },
          "llama.cpp's flags where the reference has others")
      ->type_name("FLAGS");
  auto* prompt = command.add_option("-p,--prompt", asked.prompt, "By default, a long sentence");
  auto* file =
      command
          .add_option_function<std::string>(
              "-f,--file", [&](const std::string& name) { asked.prompt = prompt_in(name); }, "A file with the prompt")
          ->type_name("FILE")
          ->check(CLI::ExistingFile.description(""))
          ->excludes(prompt);
  command.add_option("--tokens", asked.tokens, "The prompt as token ids")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("1,2,3")
      ->excludes(prompt, file);
  command.add_option("-n,--decode", asked.decode, "How many steps to check after the prompt")
      ->capture_default_str()
      ->check(tool::not_negative())
      ->check(CLI::Range(0, 1 << 16).description(""));
  command.add_option("--at", asked.position, "Check only the step with this position, counted from 0")
      ->check(tool::not_negative())
      ->check(CLI::Range(0, 1 << 24).description(""));
  command.add_flag("--each-product", asked.checks_each_step, "Check every step of a long prompt op by op");
  command
      .add_option("--threshold", asked.threshold,
                  "The largest NMSE of a product or a step, beyond the CPU's own rounding")
      ->capture_default_str()
      ->check(tool::not_negative());
  tool::add_budget_flags(command, asked, asked.timeout);
  tool::add_repro_flag(command, asked);
  tool::add_report_flags(command, asked);
  add_llama_flags(command, asked.settings);
}

int run(int argc, char** argv) {
  const launchers workers{{argc, argv}, {argc, argv}};
  tool::catch_signals();
  CLI::App app("Names the nodes of a GGUF model that a llama.cpp device gets wrong.", "culprit-gguf");
  app.require_subcommand(1);
  app.set_version_flag(
      "--version", std::string("culprit-gguf " CULPRIT_VERSION ", with ggml ") + ggml_version() + " (" + ggml_commit() +
                       ")\nIt has been compiled against llama.cpp's builds 8646 and 9222, and its commit f5e6915c2.");
  app.footer(examples);
  request asked;
  asked.settings = default_settings();
  add_find(add_command(app, "find", "Find the nodes to blame", asked), asked);
  CLI::App& again = add_command(app, "run", "Run a reproducer", asked);
  again.add_option("reproducer", asked.source, "A folder that find --repro wrote")->required()->type_name("DIR/1");
  again.add_option("--candidate", asked.candidate, "Another device to try")->type_name("DEVICE");
  again.add_option("--timeout", asked.timeout, "A run that takes longer has hung")->type_name("SECONDS");
  add_command(app, "devices", "List the candidates", asked);
  if (const std::optional<int> status = tool::parse(app, with_long_names({argv + 1, argv + argc}))) return *status;

  load_libraries(asked.libraries);
  set_cpu_threads(asked.settings);
  if (app.got_subcommand("find") && asked.candidate.empty()) asked.candidate = "CPU";
  if (app.got_subcommand("find")) return find(workers, asked);
  if (app.got_subcommand("run")) return run_reproducer(workers.regions, asked);
  for (std::size_t i = 0; i < ggml_backend_dev_count(); ++i)
    std::cout << ggml_backend_dev_name(ggml_backend_dev_get(i)) << ": "
              << ggml_backend_dev_description(ggml_backend_dev_get(i)) << '\n';
  return tool::exit_clean;
}

}  // namespace
}  // namespace gguf_tool

int main(int argc, char** argv) { return tool::run_main("culprit-gguf", gguf_tool::run, argc, argv); }
