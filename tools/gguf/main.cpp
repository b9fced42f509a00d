#include "common/flags.hpp"
#include "find.hpp"
#include "reproducers.hpp"

namespace gguf_tool {
namespace {

constexpr const char* examples = R"(Examples:
  culprit-gguf devices
  culprit-gguf find model.gguf --candidate Vulkan0 --prompt 'Once upon a time' --repro bug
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

void add_find(CLI::App& command, request& asked) {
  command.add_option("model", asked.source, "The model")->required()->type_name("MODEL.gguf");
  command.add_option("--candidate", asked.candidate, "The device on trial")->required()->type_name("DEVICE");
  auto* prompt = command.add_option("--prompt", asked.prompt, "By default, a long sentence");
  command.add_option("--tokens", asked.tokens, "The prompt as token ids")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("1,2,3")
      ->excludes(prompt);
  command.add_option("--decode", asked.decode, "How many steps to check after the prompt")
      ->capture_default_str()
      ->check(tool::not_negative())
      ->check(CLI::Range(0, 1 << 16).description(""));
  command.add_flag("--no-flash-attention", asked.has_no_flash_attention, "Check attention as products and a softmax");
  command.add_flag("--each-product", asked.checks_each_product, "Also blame errors that fade before the logits");
  command.add_option("--threshold", asked.threshold, "The largest NMSE, beyond the CPU's own rounding")
      ->capture_default_str()
      ->check(tool::not_negative());
  tool::add_budget_flags(command, asked, asked.timeout);
  tool::add_repro_flag(command, asked);
  tool::add_report_flags(command, asked);
}

int run(int argc, char** argv) {
  const device_launcher devices(argc, argv);
  tool::catch_signals();
  CLI::App app("Names the nodes of a GGUF model that a llama.cpp device gets wrong.", "culprit-gguf");
  app.require_subcommand(1);
  app.set_version_flag("--version", "culprit-gguf " CULPRIT_VERSION);
  app.footer(examples);
  request asked;
  add_find(add_command(app, "find", "Find the nodes to blame", asked), asked);
  CLI::App& again = add_command(app, "run", "Run a reproducer", asked);
  again.add_option("reproducer", asked.source, "A folder that find --repro wrote")->required()->type_name("DIR/1");
  again.add_option("--candidate", asked.candidate, "Another device to try")->type_name("DEVICE");
  again.add_option("--timeout", asked.timeout, "A run that takes longer has hung")->type_name("SECONDS");
  add_command(app, "devices", "List the candidates", asked);
  if (const std::optional<int> status = tool::parse(app, argc, argv)) return *status;

  load_libraries(asked.libraries);
  if (app.got_subcommand("find")) return find(devices, asked);
  if (app.got_subcommand("run")) return run_reproducer(devices, asked);
  for (std::size_t i = 0; i < ggml_backend_dev_count(); ++i)
    std::cout << ggml_backend_dev_name(ggml_backend_dev_get(i)) << ": "
              << ggml_backend_dev_description(ggml_backend_dev_get(i)) << '\n';
  return tool::exit_clean;
}

}  // namespace
}  // namespace gguf_tool

int main(int argc, char** argv) { return tool::run_main("culprit-gguf", gguf_tool::run, argc, argv); }
