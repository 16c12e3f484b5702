"""Keeps a peer that listens on every interface in a network of its own."""

import dataclasses

from tests.bench.contest import ContestError, Setup
from tests.tools.namespaces import ENDS_WITH_PARENT, isolated, why_unavailable


def enclosed(setup: Setup, *prefix: str) -> Setup:
    if reason := why_unavailable():
        raise ContestError(reason)
    command = [*ENDS_WITH_PARENT, *isolated(*prefix, *setup.command)]
    return dataclasses.replace(setup, command=list(map(str, command)))
