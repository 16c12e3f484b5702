test('pool', executable('pool_test', 'pool_test.c', dependencies: [test_main, kernels]),
  suite: 'unit', timeout: 600)
test('gemm', executable('gemm_test', 'gemm_test.c', dependencies: [test_main, kernels]),
  suite: 'unit', timeout: 600)

# The AVX-512 loops' logic, on any processor: the same source at the same vector width, in plain
# instructions, linked in place of the baseline.
wide_loops = static_library('wide-loops',
  '../../kernels/cpu/gemm_loops.c', '../../kernels/cpu/gemm_panels.c',
  c_args: ['-O0', '-DTD_ISA_SUFFIX=baseline', '-DTD_VECTOR_BYTES=64'], dependencies: base)
test('gemm-wide',
  executable('gemm_wide_test', 'gemm_test.c',
    objects: wide_loops.extract_all_objects(recursive: false), dependencies: [test_main, kernels]),
  env: {'CK_RUN_CASE': 'baseline_matches_the_reference'}, suite: 'unit', timeout: 600)

test('small floats',
  executable('small_float_test', 'small_float_test.c', dependencies: [test_main, base]),
  suite: 'unit', timeout: 600)
test('base', executable('base_test', 'base_test.c', dependencies: [test_main, proto]),
  suite: 'unit', timeout: 600)
test('containers',
  executable('containers_test', 'containers_test.c', dependencies: [test_main, base, xxhash]),
  suite: 'unit', timeout: 600)
test('store', executable('store_test', 'store_test.c', dependencies: [test_main, handles]),
  suite: 'unit', timeout: 600)
test('table', executable('table_test', 'table_test.c', dependencies: [test_main, handles]),
  suite: 'unit', timeout: 600)
test('account', executable('account_test', 'account_test.c', dependencies: [test_main, handles]),
  suite: 'unit', timeout: 600)
test('cgroup',
  executable('cgroup_test', 'cgroup_test.c', '../../daemon/cgroup.c',
    dependencies: [test_main, base]),
  suite: 'unit', timeout: 600)
test('stream', executable('stream_test', 'stream_test.c', dependencies: [test_main, proto]),
  suite: 'unit', timeout: 600)
test('link', executable('link_test', 'link_test.c', dependencies: [test_main, proto]),
  suite: 'unit', timeout: 600)
test('ring', executable('ring_test', 'ring_test.c', dependencies: [test_main, proto]),
  suite: 'unit', timeout: 600)
test('brief', executable('brief_test', 'brief_test.c', dependencies: [test_main, proto]),
  suite: 'unit', timeout: 600)
test('outbox', executable('outbox_test', 'outbox_test.c', dependencies: [test_main, server]),
  suite: 'unit', timeout: 600)
test('long work',
  executable('long_work_test', 'long_work_test.c', dependencies: [test_main, server]),
  suite: 'unit', timeout: 600)
