# Archived upstream, but Debian 12 has no llhttp, and its other HTTP servers bring an event loop or a
# TLS library of their own. It sees only the head of one request, for --metrics.
http_parser = cc.find_library('http_parser', has_headers: 'http_parser.h')
jansson = dependency('jansson', version: '>=2.11')
libuv = dependency('libuv')
nghttp2 = dependency('libnghttp2')

# A sanitizer brings a malloc of its own.
allocator = []
if get_option('b_sanitize') == 'none'
  allocator = declare_dependency(
    sources: 'allocator.c', dependencies: dependency('jemalloc', version: '>=5.1'))
endif

graph = declare_dependency(
  link_with: static_library('graph',
    'graph/activation.c',
    'graph/attr_import.c',
    'graph/blocking_call.c',
    'graph/call.c',
    'graph/change.c',
    'graph/execution.c',
    'graph/extension.c',
    'graph/facts.c',
    'graph/fold.c',
    'graph/fuse.c',
    'graph/frame.c',
    'graph/function_import.c',
    'graph/gradients.c',
    'graph/gradients/backward.c',
    'graph/gradients/calls.c',
    'graph/gradients/emitter.c',
    'graph/gradients/part.c',
    'graph/gradients/taping.c',
    'graph/group.c',
    'graph/group_run.c',
    'graph/import.c',
    'graph/library.c',
    'graph/loops.c',
    'graph/node.c',
    'graph/optimise.c',
    'graph/rewrite.c',
    'graph/outline.c',
    'graph/partial.c',
    'graph/plan.c',
    'graph/plan_cache.c',
    'graph/program.c',
    'graph/prune.c',
    'graph/read_only.c',
    'graph/walk.c',
    dependencies: [kernels, proto]),
  dependencies: [kernels, proto])

# All but main, so that a test can run a daemon inside its own process.
server_dependencies = [graph, http_parser, jansson, libuv, nghttp2]
server = declare_dependency(
  link_with: static_library('server',
    'cgroup.c',
    'config.c',
    'config_file.c',
    'log.c',
    'net/admission.c',
    'net/carriers.c',
    'net/connection.c',
    'net/grpc.c',
    'net/grpc_door.c',
    'net/grpc_stream.c',
    'net/http_server.c',
    'net/lease_socket.c',
    'net/listener.c',
    'net/loop.c',
    'net/outbox.c',
    'net/peer.c',
    'net/remote_door.c',
    'net/remote_keys.c',
    'net/ring_watch.c',
    'net/socket_file.c',
    'net/tcp_listener.c',
    'net/tether.c',
    'net/unix_door.c',
    'notify.c',
    'service/arrivals.c',
    'service/bulk/depot.c',
    'service/bulk/describe.c',
    'service/bulk/peers.c',
    'service/bulk/pull_command.c',
    'service/bulk/pulls.c',
    'service/bulk/side.c',
    'service/bundle_commands.c',
    'service/client.c',
    'service/counters.c',
    'service/fresh_pages.c',
    'service/graph_commands.c',
    'service/idle.c',
    'service/inspect_commands.c',
    'service/janitor.c',
    'service/job.c',
    'service/master/call.c',
    'service/master/callable_methods.c',
    'service/master/devices.c',
    'service/master/master.c',
    'service/master/run.c',
    'service/master/session_methods.c',
    'service/master/step_methods.c',
    'service/master/step_stats.c',
    'service/metrics.c',
    'service/monitor_commands.c',
    'service/outcomes.c',
    'service/partial_run.c',
    'service/persistence.c',
    'service/recorder.c',
    'service/request.c',
    'service/rights.c',
    'service/roster.c',
    'service/roster_commands.c',
    'service/run_commands.c',
    'service/service.c',
    'service/session_commands.c',
    'service/tensor_commands.c',
    'service/tracer.c',
    'service/transfer.c',
    'service/transfer_in.c',
    'service/turns.c',
    dependencies: server_dependencies),
  dependencies: server_dependencies)

tensord_program = executable('tensord', 'main.c',
  dependencies: [allocator, server],
  build_rpath: ':'.join(cuda_library_path),
  install_rpath: ':'.join(cuda_library_path),
  install_dir: programs_folder,
  install: true)

if not get_option('wheel')
  subdir('systemd')
endif
