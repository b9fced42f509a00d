#pragma once

#include <culprit/adapt/onnx/ort.hpp>
#include <culprit/isolate/detail/run_program.hpp>
#include <culprit/isolate/detail/temporary_folder.hpp>
#include <culprit/tensor/npy.hpp>
#include <functional>
#include <set>
#include <string>
#include <vector>

// The files through which a program is given a region, and gives its results.
namespace culprit::detail {

/// Runs a program on the paths of a model, its inputs' folder and its outputs' folder.
using program_call = std::function<program_result(const std::vector<std::string>& paths)>;

inline const buffer& as_npy(const onnx::value& held) {
  const auto* dense = std::get_if<buffer>(&held);
  if (dense == nullptr || !npy_code(dense->type()))
    throw unsupported("a .npy file cannot hold one of the region's values");
  return *dense;
}

/// A node must not be blamed for it.
inline void refuse_if_disk_is_full(const std::filesystem::path& folder, const std::string& log) {
  std::error_code unknown;
  if (says(log, "No space left on device") || says(log, "Disk quota exceeded") || says(log, "File too large") ||
      says(log, "SIGXFSZ") || std::filesystem::space(folder, unknown).available < 65536)
    throw harness_error("the command ran out of disk space in " + quote(folder.parent_path().string()));
}

/// Runtimes refuse weights that lie outside the model's folder, or behind a link of either kind. So the files that
/// hold them are copied to `shelf`, once for all cuts.
inline void shelve_weights(::onnx::ModelProto& proto, const std::filesystem::path& data_folder,
                           const std::filesystem::path& shelf, const std::filesystem::path& draft) {
  namespace fs = std::filesystem;
  std::set<std::string> locations;
  visit_external(proto, [&](const ::onnx::TensorProto& t) { locations.insert(external_span::of(t).location); });
  for (const std::string& location : locations) {
    std::error_code problem;
    if (fs::exists(shelf / location, problem)) continue;
    make_folder((shelf / location).parent_path());
    if (fs::copy_file(data_folder / location, draft, problem)) fs::rename(draft, shelf / location, problem);
    if (problem) throw harness_error("cannot copy the weights to " + quote(shelf.string()) + ": " + problem.message());
  }
}

/// One region on its way through a program.
class exchange {
 public:
  /// `shelf` is a folder that outlives many regions, or empty.
  exchange(const region<onnx::model>& r, arguments<onnx::value> inputs, const std::filesystem::path& shelf)
      : whole_(r.graph()),
        piece_(onnx::cut(r, inputs, onnx::input_shapes::actual)),
        shelf_(shelf.empty() ? shelf : shelf / std::to_string(std::filesystem::hash_value(whole_.data_folder()))),
        could_be_culprit_(r.ops().size() <= 16) {}
  exchange(const exchange&) = delete;
  exchange& operator=(const exchange&) = delete;
  ~exchange() {
    if (!shelf_.empty()) remove_folder(model_on_shelf());
  }

  std::vector<onnx::value> through(const program_call& program) {
    if (piece_.outputs.empty()) return {};
    if (const auto like = plain_results(piece_, whole_)) {
      for (const onnx::value& result : *like) as_npy(result);
      declare_outputs(piece_, *like);
    }
    make_folder(folder_.path() / "inputs");
    for (std::size_t i = 0; i < piece_.feeds.size(); ++i)
      save_npy(folder_.path() / "inputs" / (std::to_string(i) + ".npy"), as_npy(piece_.feeds[i].second));
    // For a runner that cannot read a model.
    std::string fed, wanted;
    for (const auto& feed : piece_.feeds) fed += feed.first + '\0';
    for (const auto& output : piece_.proto.graph().output()) wanted += output.name() + '\0';
    write_file(folder_.path() / "fed", fed);
    write_file(folder_.path() / "wanted", wanted);
    if (!shares_weights()) return run_self_contained(program);

    make_folder(shelf_);
    shelve_weights(piece_.proto, whole_.data_folder(), shelf_, model_on_shelf());
    write_file(model_on_shelf(), piece_.proto.SerializeAsString());
    try {
      std::vector<onnx::value> results = run(program, model_on_shelf());
      write_file(shelf_ / reads_external, "");
      return results;
    } catch (const backend_timeout&) {
      throw;
    } catch (const backend_error&) {
      if (std::filesystem::exists(shelf_ / reads_external) || size_with_external(piece_.proto) > largest_message) throw;
    }
    // A program that reads the model as bytes cannot find weights beside it.
    std::vector<onnx::value> results = run_self_contained(program);
    write_file(shelf_ / needs_one_file, "");
    return results;
  }

 private:
  // What is known of the program is kept in files, since a failure ends the process that has learned it.
  static constexpr const char *reads_external = "culprit.reads-external", *needs_one_file = "culprit.needs-one-file";

  /// A culprit is proved on a model that stands alone, as its reproducer will.
  bool shares_weights() {
    const std::uint64_t most_in_one_file = std::uint64_t{could_be_culprit_ ? 128U : 8U} << 20U;
    return !shelf_.empty() && size_with_external(piece_.proto) - piece_.proto.ByteSizeLong() > most_in_one_file &&
           !std::filesystem::exists(shelf_ / needs_one_file);
  }

  [[nodiscard]] std::filesystem::path model_on_shelf() const { return shelf_ / folder_.path().filename() += ".onnx"; }

  std::vector<onnx::value> run_self_contained(const program_call& program) const {
    onnx::save_model(piece_.proto, whole_.data_folder(), folder_.path() / "model.onnx");
    return run(program, folder_.path() / "model.onnx");
  }

  std::vector<onnx::value> run(const program_call& program, const std::filesystem::path& model_file) const {
    constexpr int not_supported = 77;
    const std::filesystem::path out = folder_.path() / "outputs";
    remove_folder(out);
    make_folder(out);
    const program_result done = program({model_file, folder_.path() / "inputs", out});
    if (done.exit_status == 0) return read_results(out, done.log);
    if (done.exit_status == not_supported) throw unsupported(done.ending);
    refuse_if_disk_is_full(folder_.path(), done.log + done.ending);
    if (done.exit_status) throw backend_error(done.ending, done.log);
    throw backend_crash(done.ending, done.log);
  }

  [[nodiscard]] std::vector<onnx::value> read_results(const std::filesystem::path& out, const std::string& log) const {
    std::unordered_map<std::string_view, std::size_t> numbers;
    for (const auto& output : piece_.proto.graph().output()) numbers.emplace(output.name(), numbers.size());
    std::vector<onnx::value> results;
    for (const std::string& name : piece_.outputs) {
      const std::filesystem::path file = out / (std::to_string(numbers.at(name)) + ".npy");
      try {
        if (!std::filesystem::exists(file)) throw bad_input("there is no such file");
        results.emplace_back(parse_npy(read_file(file)));
      } catch (const bad_input& problem) {
        refuse_if_disk_is_full(folder_.path(), log);
        throw backend_error(
            "exited with status 0, but its " + file.filename().string() + " cannot be read: " + problem.what(), log);
      }
    }
    return results;
  }

  const onnx::model& whole_;
  onnx::cut_model piece_;
  std::filesystem::path shelf_;
  bool could_be_culprit_;
  temporary_folder folder_;
};

}  // namespace culprit::detail
