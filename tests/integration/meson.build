# Tests of the real programs, each with a daemon of its own.
program_environment = {
  'TENSORD_BUILD': meson.project_build_root(),
  # A test that forgets its address must not reach, or start, the user's own daemon.
  'TENSORD_ADDRESS': meson.project_build_root() / 'no-daemon',
}
# These are tests of the CPU, also on a machine with a GPU.
cpu_environment = program_environment + {'CUDA_VISIBLE_DEVICES': ''}
programs = [tensord_program, tensorctl_program]

# libtensord comes first, so that td_error_message is the library's and not the copy in `base`.
program_support = declare_dependency(
  link_with: [tensord_library, static_library('test-program',
    'child.c', 'daemon.c', 'http.c', 'program.c', 'tensors.c',
    dependencies: [check, base, libtensord])],
  dependencies: [libtensord, test_main])

raw_client = declare_dependency(sources: files('raw_client.c'), dependencies: proto)

# NAME_test.c, and what else it needs.
foreach name, extra : {
  'blocking': [],
  'builder': [],
  'bundles': [],
  'calls': [],
  'config': [],
  'crowds': [],
  'faulty_daemon': [],
  'forks': [],
  'gradient': [declare_dependency(sources: 'gradient_cases.c')],
  'graph': [],
  'handle_runs': [],
  'holds': [],
  'interrupts': [],
  'lifecycle': [],
  'metrics': [],
  'monitor': [],
  'on_demand': [],
  'partial': [],
  'protocol': [raw_client],
  'rings': [proto],
  'scheduling': [],
  'shared': [],
  'side': [raw_client],
  'tensorctl': [jansson],
  'trace': [jansson],
  'usage': [],
  'values': [],
  'views': [],
}
  test(name, executable(name + '_test', name + '_test.c', dependencies: [program_support, extra]),
    depends: programs, env: cpu_environment, suite: 'integration', timeout: 600)
endforeach

if get_option('examples')
  demo_script = meson.project_source_root() / 'docs/examples/mnist/demo.sh'
  test('examples',
    executable('examples_test', 'examples_test.c',
      c_args: '-DDEMO_SCRIPT="@0@"'.format(demo_script),
      dependencies: [program_support, dependency('zlib')]),
    depends: [programs, handles_example, train_example, watch_example],
    env: cpu_environment, suite: 'integration', timeout: 900, priority: 1)
endif

# A sanitised library cannot be linked into a program that is built without the sanitizers.
if get_option('b_sanitize') == 'none'
  test('install', find_program('install_test.sh'),
    env: cpu_environment, suite: 'integration', timeout: 300)
endif
