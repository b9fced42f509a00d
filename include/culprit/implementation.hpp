#pragma once

// For one file of a program to include. It compiles the library's large functions, which the other files then leave out
// by defining CULPRIT_COMPILED.
#if defined(CULPRIT_LINKAGE) && !defined(CULPRIT_COMPILED)
#error "culprit: include implementation.hpp before the library's other headers, or define CULPRIT_COMPILED first"
#endif
#ifndef CULPRIT_COMPILED
#define CULPRIT_COMPILED
#endif

#include <culprit/compare/detail/cpu_kernel.ipp>
#include <culprit/compare/detail/scaled_rule.ipp>
#include <culprit/graph/detail/index.ipp>
#include <culprit/probe/detail/pieces.ipp>
#include <culprit/probe/detail/prober.ipp>
#include <culprit/report/detail/text.ipp>
#include <culprit/search/detail/adaptive.ipp>
#include <culprit/search/detail/conclude.ipp>
