"""Other suites' tests again, with a daemon that is reached over TLS."""

import importlib

import pytest

from tests.python.remote import Keys, ListeningDaemon

SUITES = ("graphs", "partial_runs", "session", "shared", "tensorctl")

# These are about mappings or a client's pid, or add seconds and no further calls.
LEFT_OUT = {
    "test_dropped_tensors_views_and_drafts_are_freed",
    "test_100000_tensors_live_under_256_descriptors",
    "test_a_3_gib_tensor_is_filled_in_place_and_read_without_a_copy",
    "test_tensors_take_nothing_from_the_shared_memory_mount",
    "test_a_large_element_passes_between_processes_with_no_copy",
    "test_ls_filters_and_sorts",
    "test_ls_names_the_process_that_pins_deleted_bytes",
    "test_slices_are_numpys",
    "test_statistics_of_every_dtype",
}


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    return Keys(tmp_path_factory.mktemp("keys"))


@pytest.fixture
def daemon(tmp_path_factory, keys, monkeypatch):
    monkeypatch.setenv("TENSORD_TOKEN_FILE", str(keys.token))
    monkeypatch.setenv("TENSORD_CA_FILE", str(keys.certificate))
    daemon = ListeningDaemon(tmp_path_factory.mktemp("daemon"), keys, "--cpu-devices", "2")
    yield daemon
    daemon.kill()


for suite in SUITES:
    for name, item in vars(importlib.import_module(f"tests.python.test_{suite}")).items():
        if name.startswith("test_") and name not in LEFT_OUT:
            globals()[f"test_{suite}_{name[5:]}"] = item
        elif name in ("g", "ctl"):
            globals()[name] = item
