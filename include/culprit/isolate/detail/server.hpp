#pragma once

#include <sys/resource.h>

#include <culprit/isolate/detail/channel.hpp>
#include <culprit/isolate/detail/job.hpp>
#include <culprit/isolate/detail/last_words.hpp>
#include <culprit/isolate/detail/process.hpp>
#include <culprit/judge/detail/documents.hpp>
#include <culprit/system/detail/process_tree.hpp>
#include <thread>

// The worker's side.
namespace culprit::detail {

inline constexpr std::string_view worker_flag = "--culprit-worker";

/// Waits for the parent to hang up, which even `kill -9` does, and leaves nothing behind.
[[noreturn]] inline void outlive_parent(const std::filesystem::path& scratch) {
  wait_for_hangup(worker_socket);
  // A launcher such as srun needs a moment to cancel its job.
  constexpr int polite_rounds = 50;
  for (int round = 0;
       round < 2 * polite_rounds && signal_process_tree(::getpid(), round == 0              ? SIGTERM
                                                                    : round < polite_rounds ? 0
                                                                                            : SIGKILL) > 0;
       ++round)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  while (::waitpid(-1, nullptr, WNOHANG) > 0) {
  }
  remove_folder(scratch);
  ::_exit(0);
}

inline document reply_to_exception(bool is_on_trial) {
  try {
    throw;
  } catch (const export_error& failure) {
    return {{"export_error", escaped(failure.what())}};
  } catch (const unsupported&) {
    return {{"failure", failure_document(current_failure())}};
  } catch (const harness_error&) {
    is_on_trial = false;
  } catch (...) {
    if (is_on_trial) return {{"failure", failure_document(current_failure())}};
  }
  return {{"harness_error", escaped(current_message())}};
}

inline void serve_request(const channel& parent, message request, const worker_service& service,
                          const std::filesystem::path& scratch) {
  worker_job job{unescaped(request.header.at("backend"))};
  bool is_on_trial = false;
  try {
    if (!request.header.contains("outputs")) return parent.send({}, pack_each(service.passes(job.backend)));
    for (const document& pass : request.header.at("passes_off")) job.passes_off.push_back(unescaped(pass));
    job.settings = text_map_from(request.header.at("settings"));
    job.outputs = request.header.at("outputs");
    job.inputs = std::move(request.values);
    const auto run = service.prepare(std::move(job), scratch / "region");
    parent.send({{"started", true}, {"peak", peak_resident_bytes()}});
    is_on_trial = true;
    std::vector<packed> results = run();
    parent.hand_over({{"peak", peak_resident_bytes()}}, std::move(results));
  } catch (const channel_broken&) {
    throw;
  } catch (...) {
    parent.send(reply_to_exception(is_on_trial));
  }
}

[[noreturn]] inline void serve(const worker_service& service, const std::filesystem::path& scratch) {
  ::fcntl(worker_socket, F_SETFD, FD_CLOEXEC);
  ::setenv("TMPDIR", scratch.c_str(), 1);
  // A write to stderr after the parent's death must not cut the tidying short.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // a file that grows too large is no crash
  const rlimit no_core_files{0, 0};
  ::setrlimit(RLIMIT_CORE, &no_core_files);
  adopt_orphans();
  leave_last_words(scratch / "last-words");
  std::thread watcher(outlive_parent, scratch);
  const channel parent(worker_socket, [](short events) {
    pollfd socket{worker_socket, events, 0};
    ::poll(&socket, 1, -1);
  });
  try {
    while (true) serve_request(parent, parent.receive(), service, scratch);
  } catch (const channel_broken&) {
    ::shutdown(worker_socket, SHUT_RDWR);
  }
  watcher.join();
  std::abort();
}

}  // namespace culprit::detail
