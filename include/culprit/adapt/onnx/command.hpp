#pragma once

#include <culprit/adapt/onnx/ort.hpp>
#include <culprit/isolate/detail/run_program.hpp>
#include <culprit/tensor/npy.hpp>
#include <string>
#include <vector>

namespace culprit::onnx {

/// Any runtime, behind a program: `PROGRAM ARG... MODEL.onnx INPUT_DIR OUTPUT_DIR`, with no shell. The
/// folders hold 0.npy, 1.npy, ... in the order of the model's inputs and outputs. Exit status 0 is
/// success, 77 is "not supported", and anything else the failure. Run it in a worker for a time-out.
struct command {
  static constexpr bool preserves_inputs = true;

  std::vector<std::string> words;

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
    cut_model piece = cut(r, inputs, input_shapes::actual);
    if (piece.outputs.empty()) return {};
    if (const auto like = detail::plain_results(piece, r.graph())) {
      for (const value& result : *like) as_npy(result);
      detail::declare_outputs(piece, *like);
    }
    const detail::temporary_folder folder;
    const std::filesystem::path in = folder.path() / "inputs", out = folder.path() / "outputs";
    detail::make_folder(in);
    detail::make_folder(out);
    for (std::size_t i = 0; i < piece.feeds.size(); ++i)
      save_npy(in / (std::to_string(i) + ".npy"), as_npy(piece.feeds[i].second));
    std::vector<std::string> listed;
    for (const auto& output : piece.proto.graph().output()) listed.push_back(output.name());
    save_model(std::move(piece.proto), r.graph().data_folder(), folder.path() / "model.onnx");

    std::vector<std::string> line = words;
    line.insert(line.end(), {folder.path() / "model.onnx", in, out});
    const std::string log = execute(line, folder.path());
    std::vector<value> results;
    for (const std::string& name : piece.outputs) {
      const std::filesystem::path file =
          out / (std::to_string(std::ranges::find(listed, name) - listed.begin()) + ".npy");
      try {
        if (!std::filesystem::exists(file)) throw bad_input("there is no such file");
        results.emplace_back(parse_npy(detail::read_file(file)));
      } catch (const bad_input& problem) {
        refuse_if_disk_is_full(folder.path(), log);
        throw backend_error(
            "exited with status 0, but its " + file.filename().string() + " cannot be read: " + problem.what(), log);
      }
    }
    return results;
  }

 private:
  static const buffer& as_npy(const value& held) {
    const auto* dense = std::get_if<buffer>(&held);
    if (dense == nullptr || !detail::npy_code(dense->type()))
      throw unsupported("a .npy file cannot hold one of the region's values");
    return *dense;
  }

  /// Gives the end of its stderr.
  static std::string execute(const std::vector<std::string>& line, const std::filesystem::path& folder) {
    constexpr int not_supported = 77;
    const detail::program_result done = detail::run_program(line);
    if (done.exit_status == 0) return done.log;
    if (done.exit_status == not_supported) throw unsupported(done.ending);
    refuse_if_disk_is_full(folder, done.log + done.ending);
    if (done.exit_status) throw backend_error(done.ending, done.log);
    throw backend_crash(done.ending, done.log);
  }

  /// A node must not be blamed for it.
  static void refuse_if_disk_is_full(const std::filesystem::path& folder, const std::string& log) {
    const auto says = [&](const char* text) { return detail::says(log, text); };
    std::error_code unknown;
    if (says("No space left on device") || says("Disk quota exceeded") || says("File too large") || says("SIGXFSZ") ||
        std::filesystem::space(folder, unknown).available < 65536)
      throw harness_error("the command ran out of disk space in " + detail::quote(folder.parent_path().string()));
  }
};

}  // namespace culprit::onnx
