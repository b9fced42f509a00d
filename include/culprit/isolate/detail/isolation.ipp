#pragma once

#include <culprit/isolate/detail/client.hpp>
#include <culprit/isolate/isolation.hpp>

namespace culprit::detail {

void serve_if_worker(int argc, const char* const* argv, const std::string& framework, const worker_service& service) {
  if (argc == 4 && argv[1] == worker_flag && argv[2] == framework) serve(service, argv[3]);
}

std::shared_ptr<worker_pool> make_pool(std::string program, std::string framework, isolation limits) {
  // A worker that got past serve_workers would start workers of its own, without end.
  if (std::ranges::count(own_command_line(), worker_flag) > 0)
    throw harness_error(
        "a worker tried to start a worker; expected main to call serve_workers first, with its own argv");
  return std::make_shared<worker_pool>(std::move(program), std::move(framework), std::move(limits));
}

std::vector<packed> run_in_worker(worker_pool& pool, const worker_job& job,
                                  const std::function<void(const std::filesystem::path&)>& save) {
  document header{{"backend", escaped(job.backend)},
                  {"passes_off", document::array()},
                  {"settings", text_map_document(job.settings)},
                  {"outputs", job.outputs}};
  for (const std::string& pass : job.passes_off) header["passes_off"].push_back(escaped(pass));
  return pool.ask(header, job.inputs, save);
}

void end_idle_workers(worker_pool& pool) { pool.end_idle(); }

std::shared_ptr<const std::filesystem::path> make_scratch(const std::filesystem::path& parent) {
  const auto folder = std::make_shared<temporary_folder>(parent);
  return {folder, &folder->path()};
}

std::vector<std::string> passes_in_worker(worker_pool& pool, const std::string& backend) {
  return unpack_each<std::string>(pool.ask({{"backend", escaped(backend)}}));
}

}  // namespace culprit::detail
