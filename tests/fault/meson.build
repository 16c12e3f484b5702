# Tests that nothing a client does, and no fault, crashes the daemon or loses a tensor.

# It is called before a sanitizer is ready. Optimised, it leaves no frame in stack traces.
injector = static_library('injector', 'injector.c', include_directories: root, c_args: '-fno-builtin',
  override_options: ['b_sanitize=none', 'optimization=2'], pic: true)
preloaded_injector = shared_module('injector', link_whole: injector,
  dependencies: cc.find_library('dl'), override_options: ['b_sanitize=none'])
history = declare_dependency(link_with: static_library('history',
  'history.c', 'state_folder.c', dependencies: program_support))
sweep = declare_dependency(sources: 'sweep.c', link_whole: injector,
  dependencies: [history, cc.find_library('dl')])
doors = declare_dependency(
  link_with: static_library('doors', 'doors/doors.c', 'doors/grpc_client.c', 'doors/peers.c',
    dependencies: [program_support, raw_client, nghttp2]),
  dependencies: [proto, nghttp2])

# NAME_test.c, and what else it needs. Each has a quick form and a long one: support/effort.h.
foreach name, extra : {
  'failed_changes': [sweep],
  'failed_grpc': [sweep, doors],
  'failed_runs': [sweep],
  'failed_snapshots': [sweep],
  'snapshot_kills': [history],
  'chaos': [raw_client, declare_dependency(sources: 'chaos/activities.c')],
  'lifetimes': [declare_dependency(sources: ['lifetimes/model.c', 'lifetimes/order.c',
    'lifetimes/puppet.c'])],
  'limits': [doors],
  'load': [doors],
  'soak': [doors],
}
  test(name, executable(name + '_test', name + '_test.c', dependencies: [program_support, extra]),
    depends: [programs, preloaded_injector], env: cpu_environment, suite: 'fault', timeout: 600)
endforeach

# These run the daemon's code in their own process, so they must not link the client's library too.
foreach name, sources : {
  'graphs': [],
  'plans': ['interpreter.c'],
}
  test(name, executable(name + '_test', name + '_test.c', sources, dependencies: [test_main, sandbox]),
    env: cpu_environment, suite: 'fault', timeout: 600)
endforeach
