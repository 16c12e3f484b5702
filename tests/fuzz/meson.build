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
    'script_mutator.c', dependencies: sandbox),
  dependencies: [sandbox, allocation_watch])

# The targets that follow dialogues against a daemon in their own process.
dialogue_schema = custom_target('dialogue.pb-c',
  input: 'dialogue.proto',
  output: ['dialogue.pb-c.c', 'dialogue.pb-c.h'],
  command: [protoc, '--proto_path=@SOURCE_ROOT@', '--c_out=@BUILD_ROOT@', '@INPUT@'])
dialogue_seeds = []
foreach name, type : {'frames': 'FrameDialogues', 'grpc': 'GrpcDialogues'}
  dialogue_seeds += custom_target(name + '_seeds',
    input: name + '_seeds.txtpb',
    output: name + '_seeds',
    command: [protoc, '--proto_path=@SOURCE_ROOT@', '--encode=fuzz.' + type, files('dialogue.proto')],
    feed: true, capture: true)
endforeach
inner_daemon = declare_dependency(
  link_whole: static_library('inner-daemon', 'inner_daemon.c', 'dialogue.c', dialogue_schema,
    dependencies: server),
  sources: [dialogue_schema[1], dialogue_seeds],
  compile_args: '-DSEEDS_FOLDER="@0@"'.format(meson.current_build_dir()),
  link_args: '-Wl,--wrap=connect,--wrap=getaddrinfo,--wrap=kill,--wrap=td_carriers_add,' +
    '--wrap=td_link_tend,--wrap=td_outbox_is_congested,--wrap=td_pool_submit',
  dependencies: [message_mutator, server])
native_clients = declare_dependency(
  sources: ['mock_peer.c', 'native_line.c'],
  link_args: '-Wl,--wrap=td_peers_check,--wrap=td_peers_dial',
  dependencies: inner_daemon)

# NAME_fuzzer.c, how many mutations its quick form runs, and what else it needs.
fuzzers = {
  'checkpoint': {'runs': 500, 'needs': [local_ops, message_mutator]},
  'frames': {'runs': 300, 'needs': native_clients},
  'graph': {'runs': 3000, 'needs': [exercise, message_mutator]},
  'grpc': {'runs': 300, 'needs': inner_daemon},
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
