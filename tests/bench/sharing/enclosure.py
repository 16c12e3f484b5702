"""Keeps a peer that listens on every interface in a network of its own."""

import dataclasses

from tests.bench.contest import ContestError, Setup
from tests.tools.namespaces import isolated, why_unavailable


def enclosed(setup: Setup, *prefix: str) -> Setup:
    if reason := why_unavailable():
        raise ContestError(reason)
    return dataclasses.replace(setup, command=list(map(str, isolated(*prefix, *setup.command))))
