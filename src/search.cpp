#include <culprit/graph/detail/index.ipp>
#include <culprit/probe/detail/prober.ipp>
#include <culprit/report/detail/text.ipp>
#include <culprit/search/detail/adaptive.ipp>
#include <culprit/search/detail/conclude.ipp>
