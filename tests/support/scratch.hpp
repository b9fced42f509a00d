#pragma once

#include <filesystem>
#include <random>
#include <string>

namespace test {

/// A folder that goes away with the test.
struct scratch {
  scratch() {
    do {
      path = std::filesystem::temp_directory_path() / ("culprit-test-" + std::to_string(std::random_device()()));
    } while (!create_directory(path));
  }
  scratch(const scratch&) = delete;
  scratch& operator=(const scratch&) = delete;
  ~scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::filesystem::path operator/(const std::string& name) const { return path / name; }

  std::filesystem::path path;
};

}  // namespace test
