#!/usr/bin/env python3
"""Runs the commands and examples of the manual. A block that is neither run nor in NOT_RUN fails."""

import programs  # noqa: F401
import recipes  # noqa: F401
import tool  # noqa: F401
from blocks import find_tests
from tap import run_tests

run_tests(find_tests())
