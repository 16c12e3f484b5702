"""The mapping through which the library copies arrays is writable only while it copies."""

import pytest

KEYS = {
    "protection keys, where there are any": "pass",
    "all keys taken": "while libc.pkey_alloc(0, 1) >= 0: pass",
}


@pytest.mark.parametrize("keys", KEYS)
def test_no_thread_or_child_can_write_to_a_tensor_after_its_put(daemon, keys):
    script = f"""
        import ctypes, threading
        libc = ctypes.CDLL(None)
        {KEYS[keys]}
        zeros = os.open("/dev/zero", os.O_RDONLY)

        def writable_pages():
            # A read to where this thread may not write fails, where a store would end the process.
            count = 0
            for line in open("/proc/self/maps").readlines():
                span, rights, offset = line.split()[:3]
                start, end = (int(each, 16) for each in span.split("-"))
                if "memfd:" in line and rights.endswith("s") and end - start >= 1 << 20:
                    for page in range(start, min(end, start + (48 << 20)), 1 << 19):
                        count += libc.read(zeros, ctypes.c_void_p(page), 1) == 1
            return count

        def put_and_probe():
            for size in 20 << 20, 3 << 20, 3 << 20:
                array = np.full(size, 7, np.uint8)
                tensor = session.put(array)
                counts.append(writable_pages())
                assert np.array_equal(tensor.numpy(), array)
                del tensor
                session.stats()

        counts, is_put = [], threading.Event()
        older = threading.Thread(target=lambda: is_put.wait() and put_and_probe(), daemon=True)
        older.start()
        put_and_probe()
        is_put.set()
        older.join()
        if (child := os.fork()) == 0:
            put_and_probe()
            os._exit(any(counts))
        counts.append(os.waitpid(child, 0)[1])
        draft = session.empty([1 << 20], "uint8")
        print(*counts, writable_pages())
    """
    # The draft shows that the probe does find what can be written.
    assert daemon.run(script) == "0 0 0 0 0 0 0 2"
