# Fuzz targets: see fuzzer.h. An input that once broke one is kept in findings/NAME.
has_libfuzzer = '-fsanitize=fuzzer-no-link' in get_option('c_args')

fuzz_driver = declare_dependency(
  link_whole: static_library('fuzz-driver', 'fuzzer.c', has_libfuzzer ? 'libfuzzer.c' : 'replay.c',
    include_directories: base_includes),
  link_args: has_libfuzzer ? '-fsanitize=fuzzer' : [],
  include_directories: base_includes)

message_mutator = declare_dependency(
  link_with: static_library('message-mutator', 'message_mutator.c', 'message_outline.c',
    dependencies: proto),
  dependencies: proto)

allocation_watch = declare_dependency(sources: 'allocations.c')
tensor_files = declare_dependency(
  sources: 'tensor_files.c',
  link_with: commands_library,
  dependencies: [commands_dependencies, base, allocation_watch])
local_ops = declare_dependency(sources: 'local_ops.c', dependencies: [sandbox, allocation_watch])
snapshot_objects = declare_dependency(sources: 'snapshot_objects.c')
exercise = declare_dependency(
  link_with: static_library('exercise', 'exercise.c', 'op_hints.c', 'op_scripts.c', 'programs.c',
    '../fault/random_graph.c', 'script_mutator.c', dependencies: sandbox),
  dependencies: [sandbox, allocation_watch])

# NAME_fuzzer.c, how many mutations its quick form runs, and what else it needs.
fuzzers = {
  'checkpoint': {'runs': 500, 'needs': [local_ops, message_mutator]},
  'graph': {'runs': 3000, 'needs': [exercise, message_mutator]},
  'npy': {'runs': 1000, 'needs': tensor_files},
  'ops': {'runs': 5000, 'needs': exercise},
  'ring': {'runs': 5000, 'needs': message_mutator},
  'safetensors': {'runs': 1000, 'needs': tensor_files},
  'snapshot': {'runs': 500, 'needs': [local_ops, snapshot_objects]},
}

foreach name, fuzzer : fuzzers
  program = executable(name + '_fuzzer', name + '_fuzzer.c',
    dependencies: [fuzz_driver, fuzzer['needs']])
  if not has_libfuzzer
    findings = meson.current_source_dir() / 'findings' / name
    test('fuzz-' + name, program,
      args: ['-runs=@0@'.format(fuzzer['runs']), import('fs').is_dir(findings) ? findings : []],
      depends: programs, env: cpu_environment, suite: 'fuzz', timeout: 600)
  endif
endforeach
