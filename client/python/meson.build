python = import('python').find_installation(get_option('python_program'))

package_files = []
foreach name : [
  '__init__.py', '_bundle.py', '_checkpoint.py', '_control.py', '_credentials.py', '_dtypes.py',
  '_eager.py', '_errors.py', '_forks.py', '_functions.py', '_gpu.py', '_graph.py', '_inputs.py',
  '_link.py', '_literals.py', '_memory.py', '_native.pyi', '_operators.py', '_output.py',
  '_pickling.py', '_plain.py', '_records.py', '_replica.py', '_run.py', '_session.py', '_shared.py',
  '_signatures.py', '_structure.py', '_tensor.py', 'optimizers.py', 'py.typed',
  '_sharding/__init__.py', '_sharding/embedding.py', '_sharding/fan_out.py', '_sharding/hosts.py',
  '_sharding/keys.py', '_sharding/layout.py', '_sharding/table.py',
  'ray/__init__.py', 'ray/_actors.py', 'ray/_daemon.py', 'ray/_desk.py', 'ray/_keeper.py',
  'ray/_overseer.py', 'ray/_references.py', 'ray/_sessions.py', 'ray/_sharded.py',
]
  path = 'tensord' / name
  python.install_sources(path, pure: false, subdir: import('fs').parent(path))
  package_files += path
endforeach

# With these beside the extension, client/python in the build folder can go on PYTHONPATH.
python_package = custom_target('python-package',
  command: ['env', '-C', meson.current_source_dir(),
    'cp', '--parents', '--verbose', '-t', meson.current_build_dir(), package_files],
  depend_files: package_files,
  output: 'copied.txt',
  capture: true)

subdir('tensord')

if get_option('wheel')
  python.install_sources('_tensord_launcher.py', pure: false)
endif
