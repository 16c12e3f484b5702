op_harness = declare_dependency(
  link_with: static_library('op-harness', 'boxes.c', 'harness.c', 'moving.c',
    dependencies: [kernels, test_main]),
  dependencies: [kernels, test_main])

foreach name : [
  'accumulator',
  'array_limits',
  'axes',
  'fill',
  'indexing',
  'join',
  'layout',
  'shape',
  'slice',
  'strided',
  'variable',
  'product',
  'maths',
]
  test(name + ' ops', executable(name + '_test', name + '_test.c', dependencies: op_harness),
    suite: 'ops', timeout: 600)
endforeach

# These run the vector loops, so each runs once for every instruction set. A set that the processor
# lacks gives way to the best that it has.
op_numbers = static_library('op-numbers', 'numbers.c', dependencies: op_harness)
foreach name : [
  'arithmetic',
  'cast',
  'comparison',
  'function',
  'random',
  'reduction',
  'softmax',
  'update',
]
  program = executable(name + '_test', name + '_test.c', link_with: op_numbers,
    dependencies: op_harness)
  foreach isa : instruction_sets.keys()
    test('@0@ ops (@1@)'.format(name, isa), program, env: {'TENSORD_ISA': isa}, suite: 'ops',
      timeout: 600)
  endforeach
endforeach
