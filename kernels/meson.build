subdir('cpu')
subdir('cuda')
subdir('ops')

kernels = declare_dependency(
  link_with: static_library('kernels',
    'binding.c',
    'checkpoint/elements.c',
    'checkpoint/index.c',
    'checkpoint/merge.c',
    'checkpoint/publish.c',
    'checkpoint/restore.c',
    'checkpoint/save.c',
    'checkpoint/slice.c',
    'checkpoint/sorted_table.c',
    'device.c',
    'files/crc32c.c',
    'files/root.c',
    'gradient.c',
    'invoke.c',
    'kernel.c',
    'placement.c',
    'primitives/axes.c',
    'primitives/segments.c',
    'primitives/strided.c',
    'registry.c',
    'signature.c',
    'tensor_proto.c',
    op_sources,
    cpu_sources,
    cuda_sources,
    link_with: cpu_libraries,
    dependencies: [handles, proto, cpu_dependencies, op_dependencies, cuda_driver]),
  dependencies: [handles, proto, cpu_dependencies, op_dependencies, cuda_driver])
