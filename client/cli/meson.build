jansson = dependency('jansson', version: '>=2.10')

subdir('files')

tensorctl_program = executable('tensorctl',
  'command.c',
  'describe.c',
  'element.c',
  'entry.c',
  'help.c',
  'json.c',
  'ls.c',
  'main.c',
  'option.c',
  'parse.c',
  'remove.c',
  'screen.c',
  'sessions.c',
  'show.c',
  'table.c',
  'terminal.c',
  'text.c',
  'top.c',
  'trace.c',
  'values.c',
  files_sources,
  'watch.c',
  include_directories: root,
  dependencies: [libtensord, jansson, libzip, maths],
  # Finds the library under any prefix, and before ldconfig has run.
  install_rpath: get_option('wheel') ? '' : get_option('prefix') / get_option('libdir'),
  install_dir: programs_folder,
  install: true)
