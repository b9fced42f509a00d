#pragma once

#include <culprit/isolate/detail/server.hpp>
#include <culprit/isolate/detail/temporary_folder.hpp>
#include <mutex>

// The side of the process that searches.
namespace culprit::detail {

/// A process that answers one request at a time.
class worker {
 public:
  worker(const std::string& program, const std::string& framework, const isolation& limits)
      : limits_(limits), scratch_(limits.scratch) {
    descriptor their_end;
    std::tie(socket_, their_end) = make_ends(true);
    process_.emplace(own_image(),
                     std::vector<std::string>{program, std::string(worker_flag), framework, scratch_.path().string()},
                     their_end.get());
  }
  worker(const worker&) = delete;
  worker& operator=(const worker&) = delete;

  ~worker() {
    ::shutdown(socket_.get(), SHUT_RDWR);
    wait_for_end(std::chrono::seconds(2));
    signal_process_tree(process_->id(), SIGKILL);
  }

  /// Throws backend_crash or backend_timeout, after which the worker is of no more use.
  message ask(const document& header, std::span<const packed> values,
              const std::function<void(const std::filesystem::path&)>& save) {
    if (save) {
      remove_folder(scratch_.path() / "region");
      make_folder(scratch_.path() / "region");
      save(scratch_.path() / "region");
    }
    process_->clear_log();
    started_.reset();
    ++requests_;
    const channel other(socket_.get(), [this](short events) { wait(events); });
    try {
      other.send(header, values);
      message reply = other.receive();
      if (!reply.header.contains("started")) return reply;
      if (is_over_cap(reply) && !is_reused())
        throw harness_error("a worker takes " + mebibytes(reply.header["peak"]) +
                            " before it runs the backend; expected a memory cap above that");
      started_ = clock::now();
      reply = other.receive();
      // Sampling can miss a short peak, which would make the failure look flaky.
      if (is_over_cap(reply)) fail_for_memory();
      return reply;
    } catch (const channel_broken&) {
      wait_for_end(std::chrono::seconds(10));
      const std::string how = process_->has_ended() ? process_->ending() : "the worker stopped answering";
      if (process_->has_ended() && process_->was_told_to_stop())
        throw harness_error("a worker was told to stop: " + how);
      if (started_ || is_reused())
        throw backend_crash(how, with_stack(process_->log(), scratch_.path() / "last-words"));
      throw harness_error("a worker failed before it ran the backend: " + printable(how));
    }
  }

  [[nodiscard]] bool is_reused() const { return requests_ > 1; }

 private:
  using clock = std::chrono::steady_clock;

  static std::string mebibytes(std::size_t bytes) { return std::to_string(bytes >> 20U) + " MiB"; }

  [[nodiscard]] bool is_over_cap(const message& said) const {
    return limits_.memory_cap != 0 && said.header.contains("peak") && said.header["peak"] > limits_.memory_cap;
  }

  void wait_for_end(clock::duration patience) {
    for (const auto deadline = clock::now() + patience; !process_->has_ended() && clock::now() < deadline;)
      process_->wait_briefly();
  }

  void wait(short events) {
    while (!process_->wait_briefly(socket_.get(), events)) {
      // A child of the worker may keep the socket open.
      if (process_->has_ended() && !process_->wait_briefly(socket_.get(), events)) throw channel_broken{};
      if (limits_.cancelled && limits_.cancelled()) throw out_of_budget("the search was cancelled");
      if (started_) check_limits();
    }
  }

  void check_limits() {
    const auto now = clock::now();
    if (is_in_queue(process_->log())) started_ = now;
    if (limits_.timeout && now - *started_ > *limits_.timeout)
      throw backend_timeout("no answer within " + brief(limits_.timeout->count(), 6) + " s", process_->log());
    if (limits_.memory_cap == 0 || now - weighed_ < std::chrono::milliseconds(15)) return;
    std::size_t resident = 0;
    for (const process_facts& member : process_tree_of(process_->id())) resident += member.resident_bytes;
    weighed_ = clock::now();
    if (resident > limits_.memory_cap) fail_for_memory();
  }

  [[noreturn]] void fail_for_memory() {
    signal_process_tree(process_->id(), SIGKILL);
    throw backend_crash("used more than " + mebibytes(limits_.memory_cap) + " of memory", process_->log());
  }

  const isolation& limits_;
  temporary_folder scratch_;
  descriptor socket_;
  std::optional<child_process> process_;
  std::optional<clock::time_point> started_;  // when the backend was called
  clock::time_point weighed_;
  std::size_t requests_ = 0;
};

class worker_pool {
 public:
  worker_pool(std::string program, std::string framework, isolation limits)
      : program_(std::move(program)), framework_(std::move(framework)), limits_(std::move(limits)) {
    if (limits_.timeout && !(limits_.timeout->count() > 0))
      throw bad_input("the timeout is " + brief(limits_.timeout->count()) + " s; expected more than 0");
  }

  /// Throws what the backend threw.
  std::vector<packed> ask(const document& header, std::span<const packed> values = {},
                          const std::function<void(const std::filesystem::path&)>& save = {}) {
    std::unique_ptr<worker> chosen = take_idle();
    message reply;
    try {
      reply = chosen->ask(header, values, save);
    } catch (const backend_crash&) {
      // An earlier region may have leaked or corrupted its memory, and this one must not be blamed for that.
      if (!chosen->is_reused()) throw;
      chosen.reset();
      chosen = start();
      reply = chosen->ask(header, values, save);
    }
    const document& said = reply.header;
    if (said.contains("harness_error")) throw harness_error(unescaped(said["harness_error"]));
    // An error can outlast its cause, as it does in a CUDA context.
    if (!said.contains("failure") || failure_from(said["failure"]).kind == status::invalid) {
      const std::lock_guard lock(mutex_);
      idle_.push_back(std::move(chosen));
    }
    if (said.contains("export_error")) throw export_error(unescaped(said["export_error"]));
    if (said.contains("failure")) throw_failure(failure_from(said["failure"]));
    return std::move(reply.values);
  }

  void end_idle() {
    const std::lock_guard lock(mutex_);
    idle_.clear();
  }

 private:
  std::unique_ptr<worker> start() { return std::make_unique<worker>(program_, framework_, limits_); }

  std::unique_ptr<worker> take_idle() {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) return start();
    std::unique_ptr<worker> taken = std::move(idle_.back());
    idle_.pop_back();
    return taken;
  }

  std::string program_, framework_;
  isolation limits_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<worker>> idle_;
};

}  // namespace culprit::detail
