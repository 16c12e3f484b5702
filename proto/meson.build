openssl = dependency('openssl', version: '>=1.1.1')
protobuf_c = dependency('libprotobuf-c')
xxhash = dependency('libxxhash').partial_dependency(compile_args: true)

base_includes = [root, include_directories('base/include')]
base = declare_dependency(
  link_with: static_library('base',
    'base/cancel.c', 'base/dtype.c', 'base/entropy.c', 'base/error.c', 'base/map.c', 'base/pages.c',
    'base/scratch.c', 'base/segments.c', 'base/shape.c', 'base/slots.c', 'base/text.c',
    include_directories: base_includes, dependencies: xxhash, pic: true),
  include_directories: base_includes,
  dependencies: [threads, maths])
install_headers('base/include/tensord/dtype.h', 'base/include/tensord/status.h', subdir: 'tensord')

protoc = find_program('protoc-c')
generated_sources = []
generated_headers = []
foreach schema : ['checkpoint', 'example', 'graph', 'master', 'summary', 'tensord']
  generated = custom_target(schema + '.pb-c',
    input: schema + '.proto',
    output: [schema + '.pb-c.c', schema + '.pb-c.h'],
    command: [protoc, '--proto_path=@SOURCE_ROOT@', '--c_out=@BUILD_ROOT@',
      '@INPUT@'])
  generated_sources += generated[0]
  generated_headers += generated[1]
endforeach

proto = declare_dependency(
  link_with: static_library('proto',
    'address.c', 'brief.c', 'frame.c', 'message.c', 'ring.c', 'ring_pair.c', 'socket.c',
    'spinner.c', 'string_codec.c',
    'remote/bulk.c', 'remote/dialer.c', 'remote/handshake.c', 'remote/link.c', 'remote/stream.c',
    'remote/tcp.c', 'remote/tls.c', 'remote/tls_context.c', 'remote/token.c',
    generated_sources, generated_headers,
    dependencies: [base, openssl, protobuf_c], pic: true),
  sources: generated_headers,
  dependencies: [base, protobuf_c])
