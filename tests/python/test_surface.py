"""What a release has made public stays as it is, and nothing becomes public by accident."""

import re
from pathlib import Path

from tests.python import surface


def test_the_public_surface_is_the_recorded_one(session):
    recorded = set(Path(surface.__file__).with_suffix(".txt").read_text().splitlines())
    found = set(surface.facts(session))
    assert sorted(recorded - found) == [], "changing these would break users"
    assert sorted(found - recorded) == [], "if these are meant to be public, see surface.py"


def test_the_library_exports_what_its_headers_declare_and_no_more():
    functions = (fact for fact in surface.c_facts() if re.search(r":\s+TD_API ", fact))
    assert surface.exported_symbols() == {re.search(r"(\w+)\(", each)[1] for each in functions}
