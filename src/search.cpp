#include <culprit/probe/prober.ipp>
#include <culprit/report/conclude.ipp>
#include <culprit/search/adaptive.ipp>
