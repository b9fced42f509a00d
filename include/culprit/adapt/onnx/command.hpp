#pragma once

#include <culprit/adapt/onnx/detail/exchange.hpp>
#include <culprit/isolate/detail/serving_program.hpp>
#include <string>
#include <vector>

namespace culprit::onnx {

/// The Python that runs runners and scripts.
inline std::string python_program() {
  const char* chosen = std::getenv("CULPRIT_PYTHON");
  return chosen != nullptr ? chosen : "python3";
}

/// Any runtime, behind a program: `PROGRAM ARG... MODEL.onnx INPUT_DIR OUTPUT_DIR`, with no shell. The
/// folders hold 0.npy, 1.npy, ... in the order of the model's inputs and outputs. Exit status 0 is
/// success, 77 is "not supported", and anything else the failure. Run it in a worker for a time-out.
struct command {
  static constexpr bool preserves_inputs = true;

  std::vector<std::string> words;
  /// A folder of the caller's, in which large cuts share one copy of the external weights. Without it, each has its
  /// own.
  std::filesystem::path weights_folder{};

  /// Splits at spaces. Quotes and backslashes keep a word together, and nothing is expanded.
  static command parse(std::string_view line) {
    command out;
    char open_quote = 0;
    bool in_word = false;
    for (std::size_t at = 0; at < line.size(); ++at) {
      const char c = line[at];
      const bool is_space = open_quote == 0 && (c == ' ' || c == '\t' || c == '\n');
      if (!std::exchange(in_word, !is_space) && !is_space) out.words.emplace_back();
      if (is_space) continue;
      if (open_quote == 0 ? c == '"' || c == '\'' : c == open_quote) {
        open_quote = open_quote == 0 ? c : '\0';
      } else {
        const bool escapes = c == '\\' && open_quote != '\'' && at + 1 < line.size() &&
                             std::string_view(" \"'\\").find(line[at + 1]) != std::string_view::npos;
        out.words.back() += escapes ? line[++at] : c;
      }
    }
    if (open_quote != 0) throw bad_input("the command " + detail::quote(line) + " has a quote that is not closed");
    if (out.words.empty()) throw bad_input("the command is empty; expected cmd:PROGRAM ARG...");
    return out;
  }

  std::vector<value> operator()(const region<model>& r, arguments<value> inputs) const {
    return detail::exchange(r, inputs, weights_folder).through([&](const std::vector<std::string>& paths) {
      std::vector<std::string> line = words;
      detail::append(line, paths);
      return detail::without_secrets(detail::run_program(line), words);
    });
  }
};

/// A command that stays up. It is started without the three paths, and reads them from each line of its standard
/// input, with tabs between them. It answers with the line "culprit: STATUS", and is started again if it ends.
class server {
 public:
  static constexpr bool preserves_inputs = true;

  explicit server(command program)
      : program_(std::make_shared<detail::serving_program>(program.words)),
        words_(std::move(program.words)),
        weights_folder_(std::move(program.weights_folder)) {}

  /// Not from two threads at once. `more` goes on the request's line, after the paths.
  std::vector<value> operator()(const region<model>& r, arguments<value> inputs,
                                const std::vector<std::string>& more = {}) const {
    return detail::exchange(r, inputs, weights_folder_).through([&](const auto& paths) {
      const auto has_results = [&] { return !std::filesystem::is_empty(paths.back()); };
      std::vector<std::string> request = paths;
      detail::append(request, more);
      return detail::without_secrets(program_->ask(request, has_results), words_);
    });
  }

 private:
  std::shared_ptr<detail::serving_program> program_;
  std::vector<std::string> words_;
  std::filesystem::path weights_folder_;
};

}  // namespace culprit::onnx
