"""The GPU bundle gets few runs, so its script must outlast whatever it starts."""

import json
import math
import time
from dataclasses import replace
from pathlib import Path

from tests.cuda.bundle import manifest, stages
from tests.cuda.bundle.jobs import Job, Verdict, run_all
from tests.cuda.bundle.report import Report
from tests.python.support import BUILD, wait_until
from tests.tools.private_daemon import PATIENCE_SECONDS


def shell(script, seconds=PATIENCE_SECONDS, **options):
    return Job(script, ["bash", "-c", script], seconds, **options)


def verdicts(jobs, folder, width=1, deadline=math.inf):
    return [outcome.verdict for outcome in run_all(jobs, folder, width, deadline)]


def has_ended(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().split()[2] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_every_kind_of_failure_is_reported_and_the_rest_still_run(tmp_path):
    jobs = [
        shell("echo the cause; exit 3"),
        Job("absent", ["./absent"], 1),
        shell("trap '' TERM; sleep 600", seconds=0.1),
        shell("echo wrong", complaint=str.strip),
        shell("true"),
    ]
    report = Report(tmp_path / "report", "heading")
    for outcome in run_all(jobs, tmp_path, 1, math.inf):
        report.add(outcome)
        assert "UNFINISHED" in report.path.read_text()
    assert not report.close(0)
    text = report.path.read_text()
    assert "2 FAILED, 1 NOT RUN, 1 TIMED OUT, 1 passed" in text
    assert "\nthe cause\n" in text


def test_the_deadline_ends_what_runs_and_starts_nothing_more(tmp_path):
    jobs = [shell("sleep 600"), shell("true")]
    first, second = verdicts(jobs, tmp_path, deadline=time.monotonic() + 0.2)
    assert first.is_failure
    assert second == Verdict.NOT_RUN


def test_a_job_that_may_be_cut_short_fails_only_by_what_it_found(tmp_path):
    job = shell("sleep 600", seconds=0.1, may_be_cut_short=True)
    jobs = [job, replace(job, complaint=lambda _: "a race")]
    assert verdicts(jobs, tmp_path) == [Verdict.CUT_SHORT, Verdict.FAILED]


def test_what_a_job_leaves_in_another_process_group_ends_with_it(tmp_path):
    (outcome,) = run_all([shell("set -m; sleep 600 & echo $!")], tmp_path, 1, math.inf)
    wait_until(lambda: has_ended(int(outcome.output)))


def test_jobs_overlap_unless_one_must_be_alone(tmp_path):
    meet = "touch {}; until [[ -e {} ]]; do sleep 0.01; done; echo >>done"
    jobs = [
        shell("(($(wc -l <done) == 2))", is_parallel=False),
        shell(meet.format("a", "b")),
        shell(meet.format("b", "a")),
    ]
    assert verdicts(jobs, tmp_path, width=3) == [Verdict.PASSED] * 3


def described(*suites):
    return {
        "name": "conformance of map",
        "suite": [f"tensord:{suite}" for suite in suites],
        "cmd": ["/tree/build/gpu/tests/cuda/conformance_test", "/tree/docs/demo.sh"],
        "env": {"LD_LIBRARY_PATH": "/tree/build/gpu/standin", "CK_RUN_CASE": "map"},
        "is_parallel": True,
    }


def bundle_in(folder):
    test = manifest.relocated(described("cuda"), Path("/tree"), Path("/tree/build/gpu"))
    manifest.Manifest("revision", ["90"], 13, "", [test]).write(folder)
    return stages.Bundle(folder, manifest.Manifest.read(folder), is_rehearsal=False)


def test_cuda_tests_that_need_no_standin_are_carried_without_it(tmp_path):
    assert manifest.suits_hardware(described("cuda"))
    assert not manifest.suits_hardware(described("cuda", "standin"))
    assert not manifest.suits_hardware(described("ops"))
    folder = tmp_path / 'a "folder"'
    folder.mkdir()
    (job,) = stages.meson_tests(bundle_in(folder))
    assert job.command == [f"{folder}/build/tests/cuda/conformance_test", f"{folder}/docs/demo.sh"]
    assert job.environment == {"CK_RUN_CASE": "map"}


def test_no_test_that_goes_to_a_gpu_host_relies_on_the_standins_controls():
    tests = json.loads((BUILD / "meson-info/intro-tests.json").read_text())
    programs = {Path(test["cmd"][0]) for test in tests if manifest.suits_hardware(test)}
    assert programs
    assert [path.name for path in programs if b"STANDIN_CONTROL" in path.read_bytes()] == []


def test_the_sanitizers_findings_are_told_from_its_other_lines(tmp_path):
    complaint = stages.sanitizer(bundle_in(tmp_path))[0].complaint
    start = "========= COMPUTE-SANITIZER\nRunning suite(s): conformance\n"
    assert not complaint(start + "========= ERROR SUMMARY: 0 errors\n")
    assert complaint(start + "========= Invalid __global__ read of size 4 bytes\n")


def test_the_demo_must_learn_and_on_a_gpu(tmp_path):
    complaint = stages.demo(bundle_in(tmp_path)).complaint
    output = "train: on {}\nwatch: version 14, step 700: {}% of 10000 test images right\n"
    assert not complaint(output.format("GPU:0", 80.5))
    assert complaint(output.format("GPU:0", 77.9))
    assert complaint(output.format("the CPU", 80.5))
