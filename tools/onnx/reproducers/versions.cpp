#include <culprit/judge/same_failure.hpp>
#include <culprit/report/sending.hpp>
#include <culprit/report/text.hpp>

#include "backends/named.hpp"
#include "common/paths.hpp"
#include "reproducers/running.hpp"

namespace tool {
namespace {

constexpr std::string_view versions_heading = "### Versions\n";

/// Runs a reproducer on the releases of a runtime, each at most once.
class release_history {
 public:
  release_history(const launcher& runtimes, const run_request& request, const test_case& saved, std::string name)
      : runtimes_(runtimes), request_(request), saved_(saved), name_(std::move(name)), releases_(releases_of(name_)) {}

  /// The release of the search first, and then the others from the newest.
  std::optional<std::size_t> one_that_fails() {
    const auto is_saved = [&](const std::string& release) {
      return std::ranges::any_of(saved_.label.versions, [&](const auto& entry) {
        const bool is_candidate =
            entry.first == family_of(name_) || (entry.first == "onnxruntime" && name_.starts_with("ort"));
        return is_candidate && (release + '.').starts_with(entry.second + '.');
      });
    };
    const auto own = static_cast<std::size_t>(std::ranges::find_if(releases_, is_saved) - releases_.begin());
    if (own < releases_.size() && fails(own)) return own;
    for (std::size_t number = releases_.size(); number-- > 0;) {
      if (fails(number)) return number;
    }
    return std::nullopt;
  }

  std::string beginning(std::size_t failing) {
    const std::size_t first = culprit::first_where(0, failing, [&](std::size_t number) { return fails(number); });
    if (first == 0)
      return "It fails already in " + releases_.front() + ", the oldest release that can be installed here.";
    return "The first release that fails is " + releases_[first] + ". The one before it, " + text_of(first - 1) + '.';
  }

  std::string end(std::size_t failing) {
    const std::size_t newest = releases_.size() - 1;
    if (fails(newest)) return "The newest release, " + releases_.back() + ", still fails.";
    const std::size_t next =
        culprit::first_where(failing + 1, newest, [&](std::size_t number) { return !fails(number); });
    return "The last release that fails is " + releases_[next - 1] + ". The one after it, " + text_of(next) + '.' +
           (next < newest ? " The newest, " + text_of(newest) + '.' : "");
  }

  exit_status status_of_newest() {
    const std::size_t newest = releases_.size() - 1;
    return fails(newest) ? exit_found : outcomes_.at(newest).passed() ? exit_clean : exit_unexplained;
  }

 private:
  /// In the reproducer's way, and with a message like that of the first release that did.
  bool fails(std::size_t number) {
    const bool is_new = !outcomes_.contains(number);
    if (is_new) outcomes_[number] = outcome_on(name_ + "==" + releases_[number]);
    const culprit::outcome& result = outcomes_[number];
    const bool is_same = result.kind == saved_.label.failure &&
                         (result.kind != culprit::status::error ||
                          culprit::same_failure::similar()(message_.value_or(result.message), result.message));
    if (is_same && !message_) message_ = result.message;
    if (is_new)
      std::cout << releases_[number] << ": "
                << (is_same           ? "fails"
                    : result.passed() ? "passes"
                                      : "cannot tell")
                << '\n'
                << std::flush;
    return is_same;
  }

  [[nodiscard]] culprit::outcome outcome_on(const std::string& release) const try {
    if (is_interrupted()) throw culprit::harness_error("interrupted");
    return try_case(saved_, runtimes_.start(release, limits_for(saved_, request_), scratch_in(request_.work_dir)));
  } catch (const culprit::bad_input& problem) {
    return {.kind = culprit::status::invalid, .message = problem.what()};
  }

  [[nodiscard]] std::string text_of(std::size_t number) const {
    const culprit::outcome& result = outcomes_.at(number);
    if (result.passed()) return releases_[number] + ", passes";
    const std::string why =
        culprit::for_sending(result.message.empty() ? std::string(to_string(result.kind)) : result.message);
    return releases_[number] + (result.failed() ? ", fails in another way: " : ", cannot run it: ") +
           culprit::printable(why.substr(0, 200));
  }

  const launcher& runtimes_;
  const run_request& request_;
  const test_case& saved_;
  std::string name_;
  std::vector<std::string> releases_;
  std::map<std::size_t, culprit::outcome> outcomes_;
  std::optional<std::string> message_;
};

/// It replaces an earlier section, and leaves what the user has written.
void add_to_report(const std::filesystem::path& file, const std::vector<std::string>& lines) {
  std::ostringstream old;
  old << std::ifstream(file, std::ios::binary).rdbuf();
  std::string text = old.str(), section = std::string(versions_heading) + '\n';
  for (const std::string& line : lines) section += "    " + line + '\n';
  if (!text.empty() && !text.ends_with("\n\n") && text.find(versions_heading) == std::string::npos) text += '\n';
  const std::size_t start = std::min(text.find(versions_heading), text.size());
  const std::size_t end = std::min(text.find("\n\n", start + versions_heading.size()), text.size());
  write_bytes(file, text.replace(start, end + 2 - start, section + '\n'));
}

}  // namespace

int bisect_versions(const launcher& runtimes, const run_request& request) {
  check_is_one_reproducer(request.folder);
  const test_case saved = test_case::load(request.folder);
  const std::string name = without_version(request.candidate.value_or(saved.label.candidate));
  if (std::ranges::count(named_runtimes, family_of(name)) == 0)
    throw culprit::bad_input(in_quotes(name) +
                             " has no published releases; expected --candidate to name a runtime, such as ort");
  release_history history(runtimes, request, saved, name);
  const std::optional<std::size_t> failing = history.one_that_fails();
  std::vector<std::string> lines{"This was run on published releases of " + name + '.'};
  if (failing) {
    lines.push_back(history.beginning(*failing));
    lines.push_back(history.end(*failing));
  } else {
    lines.emplace_back("None that can be installed here fails in this way.");
  }
  add_to_report(request.folder / "report.md", lines);
  for (const std::string& line : std::span(lines).subspan(1)) std::cout << line << '\n';
  return history.status_of_newest();
}

}  // namespace tool
