#include "llama_flags.hpp"

#include <regex>
#include <thread>

namespace gguf_tool {
namespace {

struct llama_flag {
  std::string name, long_name;
  std::string usual;
  std::string allowed;  // a regular expression; empty for a switch
  const char* help;
  bool rearranges = false;
};

const std::vector<llama_flag>& llama_flags() {
  const std::string types = "f32|f16|bf16|q8_0|q4_0|q4_1|iq4_nl|q5_0|q5_1", count = "[1-9][0-9]{0,8}";
  static const std::vector<llama_flag> all{
      {"-fa", "--flash-attn", "auto", "on|off|auto", "Flash attention", true},
      {"-ctk", "--cache-type-k", "f16", types, "The type of the cache of keys"},
      {"-ctv", "--cache-type-v", "f16", types, "The type of the cache of values"},
      {"-c", "--ctx-size", "0", "0|" + count, "The size of the context; 0 for the model's", true},
      {"-b", "--batch-size", "2048", count, "The most tokens in a batch", true},
      {"-ub", "--ubatch-size", "512", count, "The most tokens in one step", true},
      {"-ngl", "--n-gpu-layers", "all", "all|auto|-1|0|" + count, "How many layers the device holds"},
      {"-t", "--threads", std::to_string(std::max(1U, std::thread::hardware_concurrency())), "[1-9][0-9]{0,2}",
       "The CPU's threads", true},
      {"--swa-full", "--swa-full", "off", "", "A cache of full size for sliding windows", true},
      {"-nkvo", "--no-kv-offload", "off", "", "Keep the cache on the CPU"},
      {"-nr", "--no-repack", "off", "", "Leave the CPU's weights as they are in the file"},
      {"--no-op-offload", "--no-op-offload", "off", "", "Give the device no op whose weights are the CPU's"}};
  return all;
}

}  // namespace

llama_settings default_settings() {
  llama_settings out;
  for (const llama_flag& flag : llama_flags()) out[flag.name] = flag.usual;
  return out;
}

void add_llama_flags(CLI::App& command, llama_settings& settings) {
  for (const llama_flag& flag : llama_flags()) {
    const std::string help = (flag.name == flag.long_name ? "" : "Or " + flag.name + ". ") + flag.help;
    const auto set = [&](const std::string& text) {
      if (!std::regex_match(text, std::regex(flag.allowed)))
        throw culprit::bad_input(flag.name + " is " + tool::in_quotes(text) + "; expected " +
                                 std::regex_replace(flag.allowed, std::regex(R"(\[1-9.*)"), "a count"));
      settings[flag.name] = text;
    };
    CLI::Option* added =
        flag.allowed.empty()
            ? command.add_flag_callback(
                  flag.long_name, [&] { settings[flag.name] = "on"; }, help)
            : command.add_option_function<std::string>(flag.long_name, set, help)->default_str(flag.usual);
    added->multi_option_policy(CLI::MultiOptionPolicy::TakeLast)->group("llama.cpp's flags");
  }
  command.add_flag_callback(
             "--no-flash-attention", [&] { settings["-fa"] = "off"; }, "As -fa off")
      ->group("llama.cpp's flags");
}

std::vector<std::string> with_long_names(std::vector<std::string> words) {
  std::map<std::string, std::string> names{
      {"-dev", "--candidate"}, {"--device", "--candidate"}, {"--gpu-layers", "--n-gpu-layers"}};
  for (const llama_flag& flag : llama_flags()) names[flag.name] = flag.long_name;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (names.contains(words[i]) && (i == 0 || (words[i - 1] != "-p" && words[i - 1] != "--prompt")))
      words[i] = names[words[i]];
  }
  return words;
}

llama_settings settings_in(const std::string& text) {
  llama_settings out;
  CLI::App reader;
  add_llama_flags(reader, out);
  std::istringstream stream(text);
  const auto words = with_long_names({std::istream_iterator<std::string>(stream), {}});
  try {
    reader.parse(std::vector(words.rbegin(), words.rend()));
  } catch (const CLI::ParseError& problem) {
    throw culprit::bad_input(std::string("--reference-flags: ") + problem.what());
  }
  return out;
}

bool only_rearranges(const std::string& flag) {
  return std::ranges::find(llama_flags(), flag, &llama_flag::name)->rearranges;
}

std::string flags_text(const llama_settings& settings) {
  std::string out;
  for (const llama_flag& flag : llama_flags()) {
    if (settings.at(flag.name) != flag.usual)
      out += (out.empty() ? "" : " ") + flag.name + (flag.allowed.empty() ? "" : ' ' + settings.at(flag.name));
  }
  return out.empty() ? "llama.cpp's defaults" : out;
}

}  // namespace gguf_tool
