
# Tests that run the project's programs, as a user does.
program_environment = {'TENSORD_BUILD': meson.project_build_root()}
program_support = declare_dependency(
  link_with: static_library('test-program', 'daemon.c', 'program.c',
    dependencies: [check, base, libtensord]),
  dependencies: [test_main, libtensord])
test('tensorctl',
  executable('tensorctl_test', 'tensorctl_test.c', dependencies: [program_support, jansson]),
  depends: tensorctl_program, env: program_environment, suite: 'integration', timeout: 600)
if get_option('examples')
  test('examples',
    executable('examples_test', 'examples_test.c',
      c_args: '-DDEMO_SCRIPT="@0@"'.format(meson.project_source_root() / 'docs/examples/mnist/demo.sh'),
      dependencies: [program_support, dependency('zlib')]),
    depends: [tensorctl_program, handles_example, train_example, watch_example],
    env: program_environment, suite: 'integration', timeout: 900, priority: 1)
endif
# A sanitised library cannot be linked into a program that is built without the sanitizers.
if get_option('b_sanitize') == 'none'
  test('install', find_program('install_test.sh'),
    env: program_environment, suite: 'integration', timeout: 300)
endif
