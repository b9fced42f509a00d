#include "request.hpp"

#include <unistd.h>

#include <culprit/repro/label.hpp>
#include <fstream>
#include <set>

namespace tool {
namespace {

namespace fs = std::filesystem;

/// Only a try shows a name that is too long, or a disk that is read-only.
void check_writable(const fs::path& path) {
  std::error_code unknown;
  fs::path first_new = fs::absolute(path);
  while (!fs::exists(first_new.parent_path(), unknown) && first_new.has_relative_path())
    first_new = first_new.parent_path();
  const bool is_there = fs::exists(fs::symlink_status(path, unknown));
  if (is_there ? ::access(path.c_str(), W_OK) == 0 || errno == ENOENT
               : std::ofstream(first_new) && fs::remove(first_new))
    return;
  throw culprit::bad_input("cannot write '" + path.string() + "': " + culprit::detail::last_system_error());
}

}  // namespace

void check_request(const find_request& request) {
  if (request.candidate.empty())
    throw culprit::bad_input("--candidate is required, or a second model (see culprit-onnx --help)");
  if (request.fixed && request.candidate != "ort-fp16" && !request.second)
    throw culprit::bad_input(
        "--fixed writes a float16 or a repaired model; expected --candidate ort-fp16, or a second model");
  if (request.skip.empty() == (request.search == "skip"))
    throw culprit::bad_input("--skip and --search skip need each other; expected both or neither");
  if (request.find_all && request.search == "accumulate")
    throw culprit::bad_input("the accumulate search stops at its first culprit; expected no --find-all");
  if (request.repro) check_writable(*request.repro);
  if (request.repro) culprit::check_bundle_folder(*request.repro);
  std::set<fs::path> taken;
  if (request.repro) taken.insert(fs::weakly_canonical(fs::absolute(*request.repro)));
  for (const auto& file : {request.json, request.html, request.dot, request.fixed}) {
    if (!file) continue;
    std::error_code absent;
    if (fs::is_directory(*file, absent) || !fs::is_directory(fs::absolute(*file).parent_path(), absent)) {
      throw culprit::bad_input("cannot write '" + file->string() + "'; expected a file in a folder that exists");
    }
    check_writable(*file);
    const auto is_it = [&](const fs::path& other) { return fs::equivalent(*file, other, absent); };
    if (is_it(request.model) || (request.second && is_it(*request.second)))
      throw culprit::bad_input("'" + file->string() + "' is the model; expected another file to write");
    const fs::path full = fs::weakly_canonical(fs::absolute(*file));
    const bool is_in_repro = request.repro && fs::equivalent(full.parent_path(), *request.repro, absent);
    if (!taken.insert(full).second || is_in_repro || std::ranges::any_of(request.inputs, is_it))
      throw culprit::bad_input("'" + file->string() +
                               "' clashes with another option's path; expected a file of its own");
  }
}

}  // namespace tool
