jansson = dependency('jansson', version: '>=2.10')

subdir('completion')
subdir('files')

commands_dependencies = [libtensord, jansson, libzip, maths, openssl]
commands_library = static_library('tensorctl-commands',
  'certificate.c',
  'command.c',
  'completion.c',
  'credentials.c',
  'describe.c',
  'each.c',
  'element.c',
  'entry.c',
  'fragment.c',
  'fragment_graph_def.c',
  'fragment_nodes.c',
  'grid.c',
  'handle.c',
  'help.c',
  'json.c',
  'literal.c',
  'ls.c',
  'ls_filter.c',
  'ls_rows.c',
  'option.c',
  'parse.c',
  'remove.c',
  'run.c',
  'screen.c',
  'sessions.c',
  'shell.c',
  'show.c',
  'show_resource.c',
  'show_tensor.c',
  'slice.c',
  'statistics.c',
  'summary.c',
  'snapshot.c',
  'table.c',
  'terminal.c',
  'text.c',
  'top.c',
  'trace.c',
  'trace_file.c',
  'values.c',
  'watch.c',
  'wire.c',
  files_sources,
  scripts_header,
  include_directories: root,
  dependencies: commands_dependencies)

tensorctl_program = executable('tensorctl', 'main.c',
  include_directories: root,
  link_with: commands_library,
  dependencies: commands_dependencies,
  # Finds the library under any prefix, and before ldconfig has run.
  install_rpath: get_option('wheel') ? '' : get_option('prefix') / get_option('libdir'),
  install_dir: programs_folder,
  install: true)

if not get_option('wheel') and meson.can_run_host_binaries()
  manual_writer = executable('write-manual', 'manual.c',
    include_directories: root,
    link_with: commands_library,
    dependencies: commands_dependencies)
  tensord_help = custom_target('tensord-help.txt',
    output: 'tensord-help.txt', command: [tensord_program, '--help'], capture: true)
  foreach page, arguments : {'tensorctl.1': [], 'tensord.1': [tensord_help]}
    custom_target(page,
      output: page, command: [manual_writer, arguments], capture: true,
      install: true, install_dir: get_option('mandir') / 'man1')
  endforeach
endif
