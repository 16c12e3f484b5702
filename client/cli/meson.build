jansson = dependency('jansson', version: '>=2.10')

tensorctl_program = executable('tensorctl',
  'command.c', 'describe.c', 'element.c', 'entry.c', 'json.c', 'ls.c', 'main.c', 'remove.c', 'show.c',
  'table.c', 'text.c', 'values.c',
  include_directories: root,
  dependencies: [libtensord, jansson, maths],
  # Finds the library under any prefix, and before ldconfig has run.
  install_rpath: get_option('wheel') ? '' : get_option('prefix') / get_option('libdir'),
  install_dir: programs_folder,
  install: true)
