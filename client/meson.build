client_includes = include_directories('include')

gpu_sources = files('lib/cuda/absent.c')
if has_cuda
  gpu_sources = files(
    'lib/cuda/context.c', 'lib/cuda/gather.c', 'lib/cuda/import.c', 'lib/cuda/range.c')
endif

tensord_library = library('tensord',
  'lib/arena.c', 'lib/arguments.c', 'lib/attribute.c', 'lib/backlog.c', 'lib/batch.c',
  'lib/builders.c', 'lib/bundle.c', 'lib/channel.c', 'lib/connection.c', 'lib/contents.c',
  'lib/decline.c', 'lib/device_view.c', 'lib/draft.c', 'lib/exchange.c', 'lib/extend.c',
  'lib/fill.c', 'lib/graph.c', 'lib/handles.c', 'lib/import.c', 'lib/inspect.c', 'lib/interrupt.c',
  'lib/lease.c', 'lib/monitor.c', 'lib/node_names.c', 'lib/parcels.c', 'lib/process.c',
  'lib/pull.c', 'lib/receiving.c', 'lib/run.c', 'lib/sending.c', 'lib/session.c',
  'lib/shared/accumulator.c', 'lib/shared/barrier.c', 'lib/shared/call.c', 'lib/shared/method.c',
  'lib/shared/open.c', 'lib/shared/queue.c', 'lib/shared/table.c', 'lib/shared/take.c',
  'lib/snapshot.c', 'lib/spawn.c', 'lib/starter.c', 'lib/tensor.c', 'lib/tether.c', 'lib/trace.c',
  'lib/trace_json.c', 'lib/upload.c', 'lib/upload_allocations.c', 'lib/upload_parcels.c',
  'lib/upload_regions.c', 'lib/view.c', 'lib/write_key.c', gpu_sources,
  c_args: '-DTD_INSTALLED_DAEMON="@0@"'.format(
    get_option('prefix') / get_option('bindir') / 'tensord'),
  include_directories: client_includes,
  dependencies: [proto, cuda_driver],
  # Its thread and its fork handlers outlast a dlclose, and its calls to itself stay inside it.
  link_args: ['-Wl,-z,nodelete', '-Wl,-Bsymbolic-functions'],
  version: meson.project_version(),
  soversion: 0,
  install: true)

libtensord = declare_dependency(
  link_with: tensord_library,
  include_directories: [client_includes, include_directories('../proto/base/include')])

install_headers(
  'include/tensord/bundle.h', 'include/tensord/graph.h', 'include/tensord/inspect.h',
  'include/tensord/run.h', 'include/tensord/session.h', 'include/tensord/tensor.h',
  'include/tensord/pull.h', 'include/tensord/snapshot.h',
  'include/tensord/shared.h', 'include/tensord/tensord.h', 'include/tensord/trace.h',
  subdir: 'tensord')

# Given as flags, so that the file lists none of what is linked into the library.
import('pkgconfig').generate(
  name: 'tensord',
  description: 'The client library of the tensord daemon',
  libraries: ['-L${libdir}', '-ltensord'])

subdir('cli')
if get_option('python')
  subdir('python')
endif
