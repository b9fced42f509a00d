#include <doctest/doctest.h>

#include <atomic>
#include <culprit/resume/work_folder.hpp>
#include <culprit/tensor/detail/file.hpp>
#include <latch>

#include "support/calc.hpp"
#include "support/random.hpp"
#include "support/scratch.hpp"
#include "support/toy.hpp"

namespace work_folder_test {

/// Counts its bytes while it lives.
struct weighed {
  static inline std::size_t live = 0, peak = 0;

  explicit weighed(calc::floats from) : data(std::move(from)) { peak = std::max(peak, live += 4 * data.size()); }
  weighed(const weighed& other) : weighed(other.data) {}
  weighed(weighed&& other) noexcept : data(std::exchange(other.data, {})) {}
  weighed& operator=(const weighed&) = delete;
  ~weighed() { live -= 4 * data.size(); }

  calc::floats data;
};

}  // namespace work_folder_test

template <>
struct culprit::tensor_traits<work_folder_test::weighed> {
  static tensor_view view(const work_folder_test::weighed& t) { return view_of(t.data); }
  static work_folder_test::weighed make(const tensor_view& v, const std::shared_ptr<void>&) {
    const auto* first = static_cast<const float*>(v.data);
    return work_folder_test::weighed({first, first + v.shape[0]});
  }
};

namespace work_folder_test {

namespace fs = std::filesystem;
using name_lists = std::vector<std::vector<std::string>>;

TEST_CASE("values of ten times the limit are searched within it") {
  constexpr std::size_t limit = 100'000, length = 250;
  const calc::graph g = calc::chain(length, {{60, "wrong"}, {200, "fuses"}});
  const auto backend = [](bool is_candidate) {
    return [=](const calc::region& r, culprit::arguments<weighed> inputs) {
      const auto has = [](const auto& list, std::size_t n) { return std::ranges::count(list, n) > 0; };
      const bool fuses = has(r.ops(), 199) && !has(r.outputs(), 199);
      return culprit::per_node([&](std::size_t n, culprit::arguments<weighed> in) {
        for (float& x : in[0].data) x += is_candidate && (n == 60 || (n == 200 && fuses)) ? 50.0F : 1.0F;
        return std::move(in[0]);
      })(r, inputs);
    };
  };
  std::vector<weighed> inputs;
  inputs.emplace_back(calc::floats(10 * limit / length / 4));
  const culprit::report report = culprit::find(g, inputs, backend(false), backend(true), {},
                                               {.storage = culprit::work_folder{.memory_limit = limit}});
  CHECK(report.verdict == culprit::verdict::found);
  CHECK(report.names() == name_lists{{"n60"}, {"n199", "n200"}});
  CHECK(weighed::peak <= limit);
}

struct resumable {
  test::scratch folder;
  toy::graph g = toy::chain(40);
  std::vector<toy::value> inputs = g.inputs();
  toy::backend candidate{{{{5}}, {{17}, true}, {{29, 30}, false, true}}};
  culprit::options<toy::graph, toy::value> options;
  culprit::text_map identity;
  std::string note;

  culprit::report run(std::optional<std::size_t> most_probes = {}) {
    candidate.runs = 0;
    options.limits.probes = most_probes;
    options.storage = culprit::work_folder{folder.path, 0, identity, [this](const std::string& text) { note = text; }};
    return culprit::find(g, inputs, toy::backend{}, candidate, {}, options);
  }

  [[nodiscard]] fs::path journal() const {
    fs::path found;
    for (const fs::path& file : fs::directory_iterator(folder.path)) {
      if (file.extension() == ".jsonl") found = file;
    }
    return found;
  }
};

TEST_CASE("a clean verdict is never answered from the journal") {
  resumable hunt;
  hunt.candidate = {};
  REQUIRE(hunt.run().verdict == culprit::verdict::clean);
  hunt.candidate = {{{{5}}}};
  CHECK(hunt.run().names() == name_lists{{"n5"}});
}

TEST_CASE("a work folder removes only its own drafts") {
  resumable hunt;
  const fs::path data = hunt.folder / "store" / "data", draft = data / (std::string(32, 'a') + ".part7");
  fs::create_directories(data);
  for (const fs::path& file : {draft, data / "inputs.npz"}) culprit::detail::write_file(file, "text");
  hunt.run(1);
  CHECK(fs::exists(data / "inputs.npz"));
  CHECK_FALSE(fs::exists(draft));
}

TEST_CASE("a search goes on from wherever it was stopped, and repeats only a run of each culprit") {
  const culprit::report straight = resumable().run();
  REQUIRE(straight.names() == name_lists{{"n5"}, {"n17"}, {"n29", "n30"}});
  for (std::size_t stop = 1; stop < straight.probes; stop += 3) {
    resumable hunt;
    hunt.run(stop);
    CHECK(fs::exists(hunt.folder / "smallest.json"));
    CHECK(hunt.run().names() == straight.names());
    CHECK(hunt.candidate.runs == straight.probes - stop + 3);
    CHECK(hunt.note.starts_with("resuming from " + std::to_string(stop) + " run"));
  }
}

TEST_CASE("a journal that is torn anywhere gives the same answer") {
  resumable hunt;
  const culprit::report straight = hunt.run();
  const std::string whole = culprit::detail::read_file(hunt.journal());
  test::dice random(1);
  for (int round = 0; round < 20; ++round) {
    culprit::detail::write_file(hunt.journal(), whole.substr(0, random.bits() % whole.size()));
    CHECK(hunt.run().names() == straight.names());
    hunt.run();
    CHECK(hunt.candidate.runs == 3);
  }
}

TEST_CASE("a change is noticed, and the earlier journal is kept") {
  resumable hunt;
  hunt.run();
  std::string what;
  SUBCASE("input") { std::tie(hunt.inputs[0], what) = std::pair(7, "the inputs"); }
  SUBCASE("graph") { std::tie(hunt.g[9].inputs, what) = std::pair(std::vector{7, 8}, "the graph"); }
  SUBCASE("weights") { std::tie(hunt.g[40].ignored, what) = std::pair(std::vector{39}, "the reference's values"); }
  SUBCASE("backend") { std::tie(hunt.identity["version"], what) = std::pair("2", "version"); }
  SUBCASE("tolerance") { std::tie(hunt.options.compare, what) = std::pair(culprit::rules::exact{}, "the tolerance"); }
  CHECK(hunt.run().probes == hunt.candidate.runs);
  CHECK(hunt.note.find(what) != std::string::npos);
  CHECK(std::ranges::count_if(fs::directory_iterator(hunt.folder.path),
                              [](const fs::path& file) { return file.extension() == ".jsonl"; }) == 2);
}

TEST_CASE("a run whose data is lost or altered is made again") {
  const test::scratch folder;
  const calc::graph g = calc::chain(6, {{3, "wrong"}});
  const std::vector<calc::floats> inputs{{1, 2}};
  const auto run = [&] {
    return culprit::find(g, inputs, calc::reference, calc::candidate, {},
                         {.storage = culprit::work_folder{folder.path}})
        .names();
  };
  run();
  for (const auto& file : fs::directory_iterator(folder / "store/data")) culprit::detail::write_file(file, "12345678");
  CHECK(run() == name_lists{{"n3"}});
}

TEST_CASE("a work folder serves one search at a time, and refuses a newer journal") {
  resumable hunt;
  hunt.options.on_step = [&](const culprit::step&) {
    CHECK_THROWS_AS(culprit::find(hunt.g, hunt.inputs, toy::backend{}, toy::backend{}, {},
                                  {.storage = culprit::work_folder{hunt.folder.path}}),
                    culprit::bad_input);
  };
  hunt.run(1);
  culprit::detail::write_file(hunt.journal(), "{\"version\": 2}\n");
  CHECK_THROWS_WITH(hunt.run(), doctest::Contains("newer"));
}

TEST_CASE("the stored version 1 of a journal opens, and none of its runs is made again") {
  resumable hunt;
  fs::copy(CULPRIT_FIXTURES "/work-v1", hunt.folder.path, fs::copy_options::recursive);
  const auto keys = [&] {
    std::vector<std::string> out;
    std::ifstream lines(hunt.journal());
    for (std::string line; std::getline(lines, line);) {
      if (const std::size_t at = line.find("\"key\":"); at != std::string::npos) out.push_back(line.substr(at, 40));
    }
    return out;
  };
  const std::vector<std::string> stored = keys();
  REQUIRE_FALSE(stored.empty());
  std::map<std::string, std::size_t> runs_without;
  {
    resumable fresh;
    fresh.run();
    std::swap(fresh.folder.path, hunt.folder.path);
    for (const std::string& key : keys()) ++runs_without[key];
    std::swap(fresh.folder.path, hunt.folder.path);
  }
  CHECK(hunt.run().names() == name_lists{{"n5"}, {"n17"}, {"n29", "n30"}});
  CHECK(hunt.note.starts_with("resuming from " + std::to_string(stored.size()) + " run"));
  // A proof repeats some runs, so what counts is that the stored ones stand in for as many.
  for (const std::string& key : stored) {
    const auto before = static_cast<std::size_t>(std::ranges::count(stored, key));
    CHECK(static_cast<std::size_t>(std::ranges::count(keys(), key)) == std::max(before, runs_without[key]));
  }
}

TEST_CASE("the failures of a lost device stay out of the journal, so the same search works once it is back") {
  const toy::graph g = toy::chain(40);
  for (const std::size_t good_runs : {0U, 1U, 2U, 4U}) {
    const test::scratch folder;
    std::size_t left = good_runs;
    const auto candidate = [&](const toy::region& r, culprit::arguments<toy::value> in) {
      if (left == 0) throw std::runtime_error("fell off the bus");
      --left;
      return toy::backend{{{{5}}}}(r, in);
    };
    const auto run = [&] {
      return culprit::find(g, g.inputs(), toy::backend{}, candidate, {},
                           {.storage = culprit::work_folder{folder.path}});
    };
    CHECK(run().obstacle.ends_with("fell off the bus"));
    left = 100;
    const culprit::report resumed = run();
    CHECK(resumed.names() == name_lists{{"n5"}});
    CHECK((resumed.probes == 5 && left == 100 - 5 + good_runs - (good_runs > 0 ? 1 : 0)));
  }
}

TEST_CASE("jobs change no culprit") {
  CHECK(test::holds([](test::dice& random) {
    const toy::graph g = toy::chain(random.between(8, 50));
    std::vector<toy::fault> faults;
    for (int n = random.between(2, 6); n < g.size(); n += random.between(4, 20))
      faults.push_back(random.one_in(3) ? toy::fault{{n - 1, n}, false, true} : toy::fault{{n}, random.one_in(2)});
    const auto candidate = [&](const toy::region& r, culprit::arguments<toy::value> in) {
      return toy::backend{faults}(r, in);
    };
    const auto jobs = static_cast<std::size_t>(random.between(2, 5));
    const auto same_with = [&](const auto& policy, bool find_all) {
      return culprit::find(g, g.inputs(), toy::backend{}, candidate, policy, {.find_all = find_all, .jobs = jobs})
                 .names() ==
             culprit::find(g, g.inputs(), toy::backend{}, candidate, policy, {.find_all = find_all}).names();
    };
    RC_ASSERT(same_with(culprit::search::adaptive{}, false));
    RC_ASSERT(same_with(culprit::search::sequential{}, random.one_in(2)));
    RC_ASSERT(same_with(culprit::search::binary{}, random.one_in(2)));
    RC_ASSERT(same_with(culprit::search::accumulate{}, false));
  }));
}

TEST_CASE("independent probes really run at once") {
  const toy::graph g = toy::chain(3);
  std::latch all_three(3);
  const auto waiting = [&](const toy::region& r, culprit::arguments<toy::value> in) {
    all_three.arrive_and_wait();
    return toy::backend{}(r, in);
  };
  const std::vector<toy::value> inputs = g.inputs();
  culprit::hunt hunt(g, inputs, toy::backend{}, waiting, {.jobs = 3});
  hunt.search(culprit::search::sequential{});
  CHECK(hunt.probes() == 3);
}

}  // namespace work_folder_test
