"""Runs under Wine: the package's module compares, searches, and resumes from a work folder."""

import tempfile

import culprit
import numpy as np

assert culprit.compare(np.ones(4, "f"), np.ones(4, "f")) and not culprit.compare(np.ones(4, "f"), np.zeros(4, "f"))
