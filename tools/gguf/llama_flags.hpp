#pragma once

#include "common/flags.hpp"
#include "request.hpp"

namespace gguf_tool {

/// As llama.cpp's programs have them.
llama_settings default_settings();

/// Each flag that is given goes into `settings`.
void add_llama_flags(CLI::App& command, llama_settings& settings);

/// CLI11 takes only one letter after one dash, so "-fa" becomes "--flash-attn".
std::vector<std::string> with_long_names(std::vector<std::string> words);

/// Throws bad_input for a word that is none of the flags.
llama_settings settings_in(const std::string& text);

/// Whether it matters on the plain CPU, and should not change what is computed.
bool only_rearranges(const std::string& flag);

/// Those that are not the default, as a command line has them.
std::string flags_text(const llama_settings& settings);

}  // namespace gguf_tool
