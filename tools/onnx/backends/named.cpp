#include "backends/named.hpp"

#include <cstdio>
#include <culprit/adapt/onnx/command.hpp>
#include <iomanip>
#include <nlohmann/json.hpp>

#include "backends/launcher.hpp"
#include "common/paths.hpp"
#include "scripts.hpp"

namespace tool {
namespace {

std::string script_named(const char* name) {
  static const auto folder = [] {
    auto made = culprit::workers<model, batch>::scratch();
    write_bytes(*made / "runner.py", runner_script);
    write_bytes(*made / "releases.py", releases_script);
    return made;
  }();
  return *folder / name;
}

/// The JSON on the last line of a script's output.
nlohmann::json answer_of(const std::vector<std::string>& words) {
  // NOLINTNEXTLINE(bugprone-command-processor): each word is quoted
  const std::unique_ptr<FILE, int (*)(FILE*)> output(::popen((command_text(words) + " 2>&1 </dev/null").c_str(), "r"),
                                                     ::pclose);
  std::string said;
  for (int c = 0; output && (c = std::fgetc(output.get())) != EOF;) said += static_cast<char>(c);
  const std::size_t start = said.rfind("{\"");
  const auto answer =
      nlohmann::json::parse(said.substr(std::min(start, said.size()), said.find('\n', start) - start), nullptr, false);
  return answer.is_object()
             ? answer
             : nlohmann::json{{"problem", words.front() + " does not run it: " +
                                              said.substr(said.size() - std::min<std::size_t>(said.size(), 200))}};
}

nlohmann::json checked(nlohmann::json answer, const std::string& name) {
  if (answer.contains("problem"))
    throw culprit::bad_input("cannot use " + in_quotes(name) + ": " + answer["problem"].get<std::string>());
  return answer;
}

std::vector<std::string> packages_of(const std::string& name) {
  static std::map<std::string, std::vector<std::string>> known;
  auto& packages = known[family_of(name)];
  if (packages.empty())
    packages =
        checked(
            answer_of({culprit::onnx::python_program(), script_named("runner.py"), family_of(name), "", "--packages"}),
            name)
            .at("packages");
  return packages;
}

std::string python_for(const std::string& name) {
  if (name == without_version(name)) return culprit::onnx::python_program();
  std::vector<std::string> words{culprit::onnx::python_program(), script_named("releases.py"), "install",
                                 family_of(name), name.substr(name.find("==") + 2)};
  std::ranges::copy(packages_of(name), std::back_inserter(words));
  return checked(answer_of(words), name).at("python");
}

std::map<std::pair<std::string, std::string>, runtime_facts>& known_runtimes() {
  static std::map<std::pair<std::string, std::string>, runtime_facts> known;
  return known;
}

struct named_backend {
  static constexpr bool preserves_inputs = true;

  culprit::onnx::server program;
  std::vector<std::string> optimizations, off{};

  std::vector<value> operator()(const culprit::region<model>& r, culprit::arguments<value> inputs) const {
    return program(r, inputs, off);
  }
  [[nodiscard]] std::vector<std::string> passes() const { return optimizations; }
  [[nodiscard]] named_backend without(const std::vector<std::string>& names) const {
    return {program, optimizations, names};
  }
};

}  // namespace

const runtime_facts& facts_of(const std::string& name, const std::string& precision) {
  if (const auto found = known_runtimes().find({name, precision}); found != known_runtimes().end())
    return found->second;
  const std::vector<std::string> command{python_for(name), script_named("runner.py"), without_version(name), precision};
  std::vector<std::string> question = command;
  question.emplace_back("--describe");
  const nlohmann::json told = checked(answer_of(question), name);
  return known_runtimes()[{name, precision}] = {command, told.at("version"), told.at("precision"),
                                                told.at("optimizations"), told.at("takes_symbols")};
}

std::vector<std::string> releases_of(const std::string& name) {
  return checked(answer_of(
                     {culprit::onnx::python_program(), script_named("releases.py"), "list", packages_of(name).front()}),
                 name)
      .at("releases");
}

backend make_named(const backend_setup& setup) {
  std::vector<std::string> optimizations;
  // Python has no way to list them, and passes over the names that a release lacks.
  if (family_of(setup.name) == "ort") optimizations = culprit::onnx::ort{}.passes();
  std::ranges::copy(setup.optimizations, std::back_inserter(optimizations));
  return named_backend{culprit::onnx::server({setup.command}), optimizations};
}

std::string version_of_named(const std::string& name) {
  const auto next = known_runtimes().lower_bound({name, ""});
  return (next != known_runtimes().end() && next->first.first == name ? next->second : facts_of(name, "")).version;
}

std::string runner_text() { return std::string(runner_script); }

void list_backends() {
  const auto row = [](const std::string& name, const std::string& text) {
    std::cout << std::left << std::setw(16) << name << culprit::printable(text) << '\n' << std::flush;
  };
  row("ort-fp16", version_of("ort-fp16") + ", built in");
  for (const std::string name : named_runtimes) {
    try {
      row(name, version_of(name) + (kind_of(name).is_named ? ", installed" : ", built in"));
    } catch (const culprit::bad_input&) {
      row(name, "missing: pip install " + command_text(packages_of(name)));
    }
  }
  row("ort:PROVIDER", "a provider of the installed onnxruntime, such as ort:CUDA; openvino:DEVICE is alike");
  row("NAME==VERSION", "a published release, which uv installs");
  row("cmd:, serve:", "a program of your own");
  std::cout << "Packages are looked for in " << culprit::onnx::python_program()
            << "; CULPRIT_PYTHON names another Python.\n";
}

}  // namespace tool
