python.extension_module('_native',
  '../native/dlpack.c', '../native/graph.c', '../native/inspect.c', '../native/module.c',
  '../native/run.c', '../native/session.c', '../native/shared.c', '../native/strings.c',
  '../native/tensor.c',
  include_directories: root,
  dependencies: [libtensord, python.dependency(include_type: 'system')],
  # A static libtensord stays private, whatever other copy the process has loaded.
  link_args: '-Wl,--exclude-libs,ALL',
  subdir: 'tensord',
  install: true)

subdir('_sharding')

python_sources = [
  '__init__.py',
  '_bundle.py',
  '_checkpoint.py',
  '_control.py',
  '_credentials.py',
  '_dtypes.py',
  '_eager.py',
  '_errors.py',
  '_functions.py',
  '_gpu.py',
  '_graph.py',
  '_inputs.py',
  '_link.py',
  '_literals.py',
  '_memory.py',
  '_native.pyi',
  '_operators.py',
  '_output.py',
  '_pickling.py',
  '_plain.py',
  '_replica.py',
  '_run.py',
  '_session.py',
  '_shared.py',
  '_signatures.py',
  '_structure.py',
  '_tensor.py',
  'optimizers.py',
  'py.typed',
]
python.install_sources(python_sources, pure: false, subdir: 'tensord')

# With these beside the extension, client/python in the build folder can go on PYTHONPATH.
foreach source : python_sources
  configure_file(input: source, output: source, copy: true)
endforeach

subdir('ray')
