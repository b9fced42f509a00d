#pragma once

// As <culprit/implementation.hpp>, for the store, workers, work folders, reproducers and the guard. A program that uses
// those includes both, in one file or in two.
#ifndef CULPRIT_COMPILED
#define CULPRIT_COMPILED
#endif

#include <culprit/resume/detail/work_folder.ipp>
#include <culprit/store/detail/store.ipp>
// Windows has no workers, on which the rest is built.
#ifndef _WIN32
#include <culprit/guard/detail/metrics.ipp>
#include <culprit/isolate/detail/isolation.ipp>
#include <culprit/repro/detail/command_line.ipp>
#include <culprit/repro/detail/label.ipp>
#endif
