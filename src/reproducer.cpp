#include <culprit/repro/command_line.ipp>
