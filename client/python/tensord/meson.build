python.extension_module('_native',
  '../native/dlpack.c', '../native/graph.c', '../native/inspect.c', '../native/module.c',
  '../native/run.c', '../native/session.c', '../native/shared.c', '../native/strings.c',
  '../native/tensor.c', python_package,
  include_directories: root,
  dependencies: [libtensord, python.dependency(include_type: 'system')],
  # A static libtensord stays private, whatever other copy the process has loaded.
  link_args: '-Wl,--exclude-libs,ALL',
  subdir: 'tensord',
  install: true)
