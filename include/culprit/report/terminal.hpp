#pragma once

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <culprit/report/detail/phrases.hpp>
#include <culprit/report/text.hpp>
#include <culprit/system/detail/files.hpp>
#include <memory>
#include <sstream>

namespace culprit {

/// Whether a stream goes to a screen that understands escape codes.
inline bool is_terminal(std::FILE* stream) {
  const char* kind = std::getenv("TERM");
  return detail::is_terminal_device(stream) && (kind == nullptr || std::string_view(kind) != "dumb");
}

namespace detail {

inline std::string coloured(std::FILE* stream, std::string_view code, const std::string& text) {
  const char* refusal = std::getenv("NO_COLOR");
  if (!is_terminal(stream) || (refusal != nullptr && *refusal != '\0')) return text;
  return "\x1b[" + std::string(code) + 'm' + text + "\x1b[0m";
}

inline void write_now(std::FILE* stream, const std::string& text) {
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

}  // namespace detail

/// As `operator<<`, but in colour on a terminal, unless NO_COLOR is set.
inline void print(const report& r, std::FILE* stream = stdout) {
  std::stringstream lines;
  lines << r;
  std::string out;
  for (std::string line; std::getline(lines, line);) {
    const std::size_t label = line.starts_with(' ') || line.find(':') == std::string::npos ? 0 : line.find(':');
    const char* code = !out.empty()                  ? (line.starts_with("culprit") ? "1;31" : "1")
                       : r                           ? "1;32"
                       : r.verdict == verdict::found ? "1;31"
                                                     : "1;33";
    out += (label == 0 ? "" : detail::coloured(stream, code, line.substr(0, label))) + line.substr(label) + '\n';
  }
  detail::write_now(stream, out);
}

/// For `options::on_progress`: a bar on a terminal, and a line now and then elsewhere. Copies share one bar.
class progress_display {
 public:
  /// A search that takes less than `quiet` shows nothing.
  explicit progress_display(std::FILE* stream = stderr, std::chrono::duration<double> quiet = std::chrono::seconds(2))
      : state_(std::make_shared<state>(stream, quiet)) {}

  void operator()(const progress& now) const { state_->show(now); }

  /// Takes the bar off the screen, so that other text can follow. The last copy does so too.
  void clear() const { state_->clear(); }

 private:
  using clock = std::chrono::steady_clock;

  struct state {
    state(std::FILE* to, std::chrono::duration<double> wait) : stream(to), quiet(wait) {}
    state(const state&) = delete;
    state& operator=(const state&) = delete;
    ~state() { clear(); }

    void show(const progress& now) {
      const bool is_terminal = culprit::is_terminal(stream);
      const auto pause = std::chrono::milliseconds(is_terminal ? 100 : 10'000);
      if (clock::now() - start < quiet || (now.phase == phase && clock::now() - shown < pause)) return;
      phase = now.phase;
      shown = clock::now();
      const std::string text = phase + ": " + detail::counted(now.probes, "probe") + ", " +
                               std::to_string(now.suspects) + " of " + detail::counted(now.ops, "op") + " suspected";
      if (!is_terminal) return detail::write_now(stream, text + '\n');
      // A search halves its suspects, so the bar counts halvings.
      constexpr std::size_t width = 16;
      const double left = std::log((std::max)(static_cast<double>(now.suspects), 1.0)) /
                          std::log((std::max)(static_cast<double>(now.ops), 2.0));
      const auto done = static_cast<std::size_t>(width * (1 - (std::min)(left, 1.0)));
      detail::write_now(stream, "\r[" + detail::coloured(stream, "36", std::string(done, '#')) +
                                    std::string(width - done, '.') + "] " + text.substr(0, 60) + "\x1b[K");
      has_bar = true;
    }

    void clear() {
      if (std::exchange(has_bar, false)) detail::write_now(stream, "\r\x1b[K");
    }

    std::FILE* stream;
    std::chrono::duration<double> quiet;
    clock::time_point start = clock::now(), shown;
    std::string phase;
    bool has_bar = false;
  };
  std::shared_ptr<state> state_;
};

}  // namespace culprit
