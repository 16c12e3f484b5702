check = dependency('check')

# Every suite is one file that defines test_suite(); support/main.c runs it.
test_main = declare_dependency(
  link_with: static_library('test-main', 'support/main.c', dependencies: [check, base]),
  include_directories: base_includes,
  dependencies: [check, maths, threads])

# Graphs in the test's own process.
sandbox = declare_dependency(
  link_with: static_library('sandbox', 'support/random_graph.c', 'support/sandbox.c',
    'support/script.c', dependencies: graph),
  dependencies: graph)

subdir('unit')
subdir('ops')
subdir('integration')
subdir('fault')
subdir('fuzz')
if has_cuda
  subdir('cuda')
endif
subdir('bench')
