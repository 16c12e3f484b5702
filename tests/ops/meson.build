op_harness = declare_dependency(
  link_with: static_library('op-harness', 'harness.c', dependencies: [kernels, test_main]),
  dependencies: [kernels, test_main])

foreach name : [
  'variable',
]
  test(name + ' ops', executable(name + '_test', name + '_test.c', dependencies: op_harness),
    suite: 'ops', timeout: 600)
endforeach
