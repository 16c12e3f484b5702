"""Arrays that are copied by several threads, and into huge pages where the system has them."""

import pytest

RESTRICTIONS = {
    "none": "pass",
    "no huge pages": "ctypes.CDLL(None).prctl(41, 1, 0, 0, 0)  # PR_SET_THP_DISABLE",
    "a limit on files": "resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))",
    "one core": "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])",
}


@pytest.mark.parametrize("restriction", RESTRICTIONS)
def test_large_arrays_arrive_whole_in_fresh_and_used_pages(daemon, restriction):
    script = f"""
        import ctypes, resource
        {RESTRICTIONS[restriction]}
        noise = np.frombuffer(np.random.default_rng(0).bytes(22 << 20), np.uint8)
        neighbours = []
        for size in (2 << 20) - 1, (2 << 20) + 1, (21 << 20) + 77:
            for start in 1, 6:
                array = noise[start : start + size]
                tensor = session.put(array)
                neighbours.append(session.put(noise[: 300 << 10]))
                assert np.array_equal(tensor.numpy(), array), (size, start)
                del tensor
                session.stats()
        assert all(np.array_equal(each.numpy(), noise[: 300 << 10]) for each in neighbours)
        print("whole")
    """
    assert daemon.run(script) == "whole"
