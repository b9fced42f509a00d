#pragma once

#include <culprit/isolate/framework.hpp>
#include <culprit/tensor/detail/file.hpp>
#include <string>

// The generated reproducer. Nothing of the graph is written into it, so no name can break it.
namespace culprit::detail {

inline std::string backslashed(std::string_view text, std::string_view special) {
  std::string out;
  for (const char c : text) {
    if (c == '\n') throw bad_input("the program's recipe has a line break in " + quote(text));
    if (special.find(c) != std::string_view::npos) out += '\\';
    out += c;
  }
  return out;
}

inline std::string program_source(const program_recipe& recipe) {
  std::string out =
      "// Runs the bundle in this folder: repro run | minify | get-args | minifier-query. See repro --help.\n#include "
      "<culprit/repro/main.hpp>\n\n";
  for (const std::string& header : recipe.headers) {
    if (header.find_first_of("\"\n") != std::string::npos)
      throw bad_input("the header " + quote(header) + " cannot be included");
    out += "#include \"" + header + "\"\n";
  }
  return out + "\nint main(int argc, char** argv) { return culprit::reproducer_main(argc, argv, " + recipe.framework +
         ", __FILE__); }\n";
}

inline std::string program_cmake(const program_recipe& recipe) {
  const auto quoted = [](const std::string& text) { return '"' + backslashed(text, "\\\"$;") + '"'; };
  std::string out = R"(cmake_minimum_required(VERSION 3.25)
project(repro LANGUAGES CXX)

set(CULPRIT_SOURCE_DIR "" CACHE PATH "A checkout of culprit, if it is not installed")
if(CULPRIT_SOURCE_DIR)
  add_subdirectory("${CULPRIT_SOURCE_DIR}" culprit)
else()
  find_package(culprit REQUIRED)
endif()

add_executable(repro repro.cpp)
target_link_libraries(repro PRIVATE culprit::repro)
)";
  for (const std::string& package : recipe.packages) out += "find_package(" + quoted(package) + " REQUIRED)\n";
  for (const std::string& folder : recipe.include_folders)
    out += "target_include_directories(repro PRIVATE " + quoted(folder) + ")\n";
  for (const std::string& library : recipe.libraries)
    out += "target_link_libraries(repro PRIVATE " + quoted(library) + ")\n";
  return out;
}

inline std::string program_meson(const program_recipe& recipe) {
  const auto quoted = [](const std::string& text) { return '\'' + backslashed(text, "\\'") + '\''; };
  std::string needs =
                  "dependency('culprit'), dependency('nlohmann_json'), dependency('libxxhash'), dependency('CLI11')",
              flags, linked;
  for (const std::string& package : recipe.packages) needs += ", dependency(" + quoted(package) + ')';
  for (const std::string& folder : recipe.include_folders) flags += (flags.empty() ? "" : ", ") + quoted("-I" + folder);
  for (const std::string& library : recipe.libraries) {
    // A CMake target comes with its package.
    if (library.find("::") == std::string::npos)
      linked +=
          (linked.empty() ? "" : ", ") + quoted(library.find('/') == std::string::npos ? "-l" + library : library);
  }
  return "project('repro', 'cpp', default_options: ['cpp_std=c++20'])\n\nexecutable('repro', 'repro.cpp',\n           "
         "dependencies: [" +
         needs + "],\n           cpp_args: [" + flags + "], link_args: [" + linked + "])\n";
}

inline void write_program(const std::filesystem::path& folder, const program_recipe& recipe) {
  if (recipe.framework.empty()) return;
  write_file(folder / "repro.cpp", program_source(recipe));
  write_file(folder / "CMakeLists.txt", program_cmake(recipe));
  write_file(folder / "meson.build", program_meson(recipe));
}

}  // namespace culprit::detail
