#pragma once

#define CULPRIT_VERSION "0.3.0"

// The library's large functions are not templates. They are defined in .ipp files, which the headers
// include. With CULPRIT_COMPILED they do not, and one file of the program includes implementation.hpp.
#ifdef CULPRIT_COMPILED
#define CULPRIT_LINKAGE
#else
#define CULPRIT_LINKAGE inline
#endif
