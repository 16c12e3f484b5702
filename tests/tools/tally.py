"""Counts the results in Meson's and pytest's logs, and prints the closing line of ./dev test."""

import json
import os
import re
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

CHECK_SUMMARY = re.compile(r"^\d+%: Checks: (\d+), Failures: (\d+), Errors: (\d+)$", re.MULTILINE)


def count_program(result: str, output: str) -> Counter[str]:
    """A Check program counts as the tests that it ran, and any other program as one."""
    if result == "SKIP" and os.environ.get("CI") != "true":
        return Counter(skipped=1)
    counts: Counter[str] = Counter()
    for checks, failures, errors in CHECK_SUMMARY.findall(output):
        failed = int(failures) + int(errors)
        counts.update(passed=int(checks) - failed, failed=failed)
    outcome = "passed" if result == "OK" else "failed"
    counts[outcome] = max(counts[outcome], 1)
    return counts


def junit_record(case: ElementTree.Element) -> dict[str, str]:
    tags = {child.tag for child in case}
    result = "FAIL" if tags & {"failure", "error"} else "SKIP" if "skipped" in tags else "OK"
    return {"name": f"{case.get('classname')} / {case.get('name')}", "result": result}


def read_records(log: Path) -> list[dict[str, str]]:
    if not log.exists():
        return []
    if log.suffix == ".xml":
        return [junit_record(case) for case in ElementTree.parse(log).iter("testcase")]
    return [json.loads(line) for line in log.read_text(errors="replace").splitlines()]


def count_log(log: Path) -> Counter[str]:
    records = read_records(log)
    if not records:
        print(f"FAILED: {log} has no results")
        return Counter(failed=1)
    total: Counter[str] = Counter()
    for record in records:
        counts = count_program(record["result"], record.get("stdout") or "")
        if counts["failed"]:
            print(f"FAILED: {record['name']}, in {log.parent.parent}")
        total += counts
    return total


def main() -> int:
    total = sum((count_log(Path(log)) for log in sys.argv[1:]), Counter[str]())
    skipped = f", {total['skipped']} skipped" if total["skipped"] else ""
    print(f"{total['passed']} passed, {total['failed']} failed{skipped}")
    return 0 if total["passed"] and not total["failed"] else 1


if __name__ == "__main__":
    sys.exit(main())
