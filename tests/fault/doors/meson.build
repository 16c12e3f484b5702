# Tests against a daemon that has every door open.
doors = declare_dependency(
  link_with: static_library('doors', 'doors.c', 'grpc_client.c', 'peers.c',
    dependencies: [program_support, raw_client, nghttp2]),
  dependencies: [proto, nghttp2])

foreach name : ['limits', 'load', 'soak']
  test(name,
    executable(name + '_test', '..' / name + '_test.c', dependencies: [program_support, doors]),
    depends: programs, env: cpu_environment, suite: 'fault', timeout: 600)
endforeach
