#include "request.hpp"

#include "../tool/paths.hpp"

namespace tool {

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
  check_outputs(request.repro, {request.json, request.html, request.dot, request.fixed},
                {request.model, request.second.value_or(request.model)}, request.inputs);
}

}  // namespace tool
