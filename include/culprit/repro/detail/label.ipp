#pragma once

#include <unistd.h>

#include <culprit/judge/detail/documents.hpp>
#include <culprit/report/sending.hpp>
#include <culprit/repro/detail/machine.hpp>
#include <culprit/repro/label.hpp>

namespace culprit {

void check_bundle_folder(const std::filesystem::path& folder) {
  namespace fs = std::filesystem;
  const auto refuse = [&](const std::string& why) {
    return bad_input("cannot write to " + detail::quote(folder.string()) + ": " + why);
  };
  if (folder.empty()) throw refuse("expected the name of a folder");
  std::error_code problem;
  fs::path existing = fs::absolute(folder);
  if (fs::exists(existing, problem) && !(fs::is_directory(existing) && fs::is_empty(existing)))
    throw refuse("it is in use; expected a new or empty folder");
  while (!fs::exists(existing, problem)) existing = existing.parent_path();
  if (!fs::is_directory(existing)) throw refuse(detail::quote(existing.string()) + " is no folder");
  if (::access(existing.c_str(), W_OK) != 0) throw refuse(detail::last_system_error());
}

namespace detail {

inline constexpr int bundle_version = 1;

void fill_new_folder(const std::filesystem::path& folder, const std::function<void()>& fill) {
  check_bundle_folder(folder);
  const bool existed = std::filesystem::exists(folder);
  make_folder(folder);
  try {
    fill();
  } catch (...) {
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) remove_folder(entry);
    if (!existed) remove_folder(folder);
    throw;
  }
}

inline void write_label(const std::filesystem::path& folder, bundle_label& label,
                        const std::vector<std::string>& sealed_names) {
  namespace fs = std::filesystem;
  if (!label.stable_output) {
    label.versions["culprit"] = CULPRIT_VERSION;
    label.machine = machine_facts();
    label.environment = relevant_environment();
  }
  label.message = for_sending(label.message);
  label.log = for_sending(label.log);
  text_map files;
  const auto add = [&](const fs::path& file) {
    if (fs::is_regular_file(file)) files[file.lexically_relative(folder).generic_string()] = hash_of_file(file);
  };
  for (const std::string& name : sealed_names) {
    add(folder / name);
    if (!fs::is_directory(folder / name)) continue;
    for (const auto& entry : fs::recursive_directory_iterator(folder / name)) add(entry);
  }
  outcome failure;
  std::tie(failure.kind, failure.message, failure.log) = std::tie(label.failure, label.message, label.log);
  write_file(folder / "bundle.json",
             sealed({{"version", bundle_version},
                     {"framework", escaped(label.framework)},
                     {"reference", escaped(label.reference)},
                     {"candidate", escaped(label.candidate)},
                     {"failure", failure_document(failure)},
                     {"reproduces", label.reproduces ? document(*label.reproduces) : document()},
                     {"attempts", label.attempts},
                     {"command", escaped(label.command)},
                     {"check_str", escaped(label.check_str)},
                     {"skip_export_error", label.skip_export_error},
                     {"stable_output", label.stable_output},
                     {"outputs", label.outputs},
                     {"rule", rule_document(label.rule)},
                     {"settings", text_map_document(label.settings)},
                     {"versions", text_map_document(label.stable_output ? text_map() : label.versions)},
                     {"machine", text_map_document(label.stable_output ? text_map() : label.machine)},
                     {"environment", text_map_document(label.stable_output ? text_map() : label.environment)},
                     {"files", text_map_document(files)}}));
}

inline void check_sealed_files(const std::filesystem::path& folder, const text_map& files) {
  namespace fs = std::filesystem;
  for (const auto& [name, hash] : files) {
    std::error_code problem;
    const fs::path file = fs::weakly_canonical(folder / name, problem);
    if (problem || !is_within(file, fs::canonical(folder)))
      throw bad_input("its file " + quote(name) + " lies outside the bundle");
    if (!fs::is_regular_file(file, problem)) throw bad_input("its file " + quote(name) + " is missing");
    if (hash_of_file(file) != hash)
      throw bad_input("its file " + quote(name) + " was altered or cut short: the hash does not match");
  }
}

inline bundle_label read_label(const std::filesystem::path& folder) {
  std::error_code absent;
  if (!std::filesystem::exists(folder / "bundle.json", absent))
    throw bad_input(quote(folder.string()) + " is no bundle; expected a folder with a bundle.json");
  return read_sealed(folder / "bundle.json", bundle_version, [&](const document& stored) {
    const auto count = [&](const char* key, std::size_t least, std::size_t most) {
      const document& number = stored.at(key);
      if (number.is_number_unsigned() && number >= least && number <= most) return number.get<std::size_t>();
      throw bad_input(quote(key) + " is out of range; expected " + std::to_string(least) + " to " +
                      std::to_string(most));
    };
    check_sealed_files(folder, text_map_from(stored.at("files")));
    const outcome failure = failure_from(stored.at("failure"));
    return bundle_label{.reference = unescaped(stored.at("reference")),
                        .candidate = unescaped(stored.at("candidate")),
                        .failure = failure.kind,
                        .message = failure.message,
                        .log = failure.log,
                        .reproduces = stored.at("reproduces").is_null()
                                          ? std::nullopt
                                          : std::optional(stored["reproduces"].get<bool>()),
                        .attempts = count("attempts", 1, 1000),
                        .command = unescaped(stored.at("command")),
                        .check_str = unescaped(stored.at("check_str")),
                        .skip_export_error = stored.at("skip_export_error"),
                        .stable_output = stored.at("stable_output"),
                        .settings = text_map_from(stored.at("settings")),
                        .versions = text_map_from(stored.at("versions")),
                        .framework = unescaped(stored.at("framework")),
                        .outputs = count("outputs", 0, UINT32_MAX),
                        .machine = text_map_from(stored.at("machine")),
                        .environment = text_map_from(stored.at("environment")),
                        .rule = rule_from(stored.at("rule"))};
  });
}

}  // namespace detail

void bundle_label::save(const std::filesystem::path& folder, const std::vector<std::string>& sealed) {
  detail::write_label(folder, *this, sealed);
}

bundle_label bundle_label::load(const std::filesystem::path& folder, const std::string& wanted) {
  bundle_label label = detail::read_label(folder);
  if (label.framework == wanted) return label;
  throw bad_input(detail::quote(folder.string()) + " is a bundle of " + detail::quote(label.framework) + "; expected " +
                  detail::quote(wanted));
}

std::string to_string(const stock_rule& rule) {
  const detail::document fields = detail::rule_document(rule);
  std::string numbers;
  for (const auto& field : fields.items()) {
    if (field.value().is_number())
      numbers += (numbers.empty() ? "" : ", ") + field.key() + ' ' + detail::brief(field.value().get<double>());
  }
  return fields.at("name").get<std::string>() + (numbers.empty() ? "" : " (" + numbers + ')');
}

}  // namespace culprit
