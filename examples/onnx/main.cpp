#include <CLI/CLI.hpp>
#include <culprit/error.hpp>
#include <iostream>

#include "request.hpp"

namespace {

constexpr const char* examples = R"(Examples:
  culprit-onnx find model.onnx --candidate ort
  culprit-onnx find model.onnx --candidate opencv --inputs inputs.npz --json report.json
  culprit-onnx find model.onnx --candidate ort-fp16 --shape input_ids=1x128 --fixed mixed.onnx

Exit status: 0 clean, 1 found or drift, 2 bad input or usage, 3 unexplained.)";

/// CLI11 would wrap "-1" around to a huge count.
const CLI::Validator not_negative(
    [](const std::string& text) { return text.starts_with('-') ? "expected a number that is not negative" : ""; }, "");

void add_find(CLI::App& command, tool::find_request& request) {
  command.add_option("model", request.model, "The ONNX model")->required()->type_name("MODEL.onnx");
  command.add_option("--candidate", request.candidate, "The backend on trial: ort, ort-plain, ort-fp16 or opencv")
      ->required()
      ->type_name("BACKEND");
  command.add_option("--reference", request.reference, "The trusted backend")
      ->capture_default_str()
      ->type_name("BACKEND");
  auto* inputs =
      command
          .add_option("--inputs", request.inputs,
                      "A .npz file, or a folder of <input name>.npy or input_N.pb; by default inputs are made")
          ->type_name("PATH");
  command.add_option("--shape", request.shapes, "The shape of an input to make, or the extent of a symbolic dimension")
      ->type_name("NAME=1x128")
      ->allow_extra_args(false)
      ->excludes(inputs);
  command.add_option("--seed", request.seed, "The seed of the inputs to make")->check(not_negative);

  command.add_option("--search", request.search, "The search policy")
      ->capture_default_str()
      ->check(CLI::IsMember({"adaptive", "sequential", "binary", "accumulate", "skip", "defined", "block"}));
  command.add_flag("--find-all", request.find_all, "Go on past the first culprit (sequential, binary)");
  command.add_option("--start", request.start, "The first node to search")->type_name("NODE");
  command.add_option("--end", request.end, "The last node to search")->type_name("NODE");
  command.add_option("--skip", request.skip, "A node for the skip search to leave out")
      ->type_name("NODE")
      ->allow_extra_args(false);
  command.add_option("--max-probes", request.max_probes, "Stop after this many runs of the candidate")
      ->check(not_negative);
  command.add_option("--max-seconds", request.max_seconds, "Stop after this long")->check(not_negative);

  command
      .add_option("--rule", request.rule.name, "How to compare; by default scaled, or allclose with --rtol or --atol")
      ->check(CLI::IsMember({"scaled", "allclose", "exact", "ulp", "nmse", "cosine", "fp64"}));
  command.add_option("--rtol", request.rule.rtol, "Relative tolerance (allclose, scaled)");
  command.add_option("--atol", request.rule.atol, "Absolute tolerance (allclose)");
  command.add_option("--threshold", request.rule.threshold,
                     "The most ULPs, the largest NMSE, the least cosine, or the tolerance of fp64");

  command.add_option("--json", request.json, "Write the report as JSON")->type_name("FILE");
  command
      .add_option("--fixed", request.fixed, "With --candidate ort-fp16, write the mixed-precision model that passes")
      ->type_name("OUT.onnx");
  command.add_flag("-v,--verbose", request.verbose, "Print each probe as it ends");
  command.footer(examples);
}

int run(int argc, char** argv) {
  CLI::App app("Names the nodes of an ONNX model that make one runtime differ from another.", "culprit-onnx");
  app.require_subcommand(1);
  app.footer(examples);
  tool::find_request request;
  add_find(*app.add_subcommand("find", "Find the nodes to blame"), request);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& problem) {
    throw culprit::bad_input(std::string(problem.what()) + " (see culprit-onnx --help)");
  }
  return tool::find(request);
}

}  // namespace

void tool::note(const std::string& text) { std::cerr << "note: " << text << '\n'; }

int main(int argc, char** argv) try { return run(argc, argv); } catch (const std::exception& problem) {
  std::string line = problem.what();
  std::replace(line.begin(), line.end(), '\n', ' ');
  std::cerr << "culprit-onnx: " << line << '\n';
  return tool::exit_bad_input;
}
