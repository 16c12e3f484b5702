# The stand-in for NVIDIA's libraries: see control.h. None of it is installed.
add_languages('cpp', native: false)
cxx = meson.get_compiler('cpp')

# ThreadSanitizer cannot follow fibers. It still sees the stand-in's lock.
standin_sanitizers = get_option('b_sanitize') == 'thread' ? 'none' : get_option('b_sanitize')
standin_options = ['b_sanitize=' + standin_sanitizers]
standin_dependencies = [cuda_headers, threads, cc.find_library('dl', required: false)]

standin_driver = shared_library('cuda',
  'driver/allocation.c', 'driver/call.c', 'driver/context.c', 'driver/copy.c', 'driver/device.c',
  'driver/entry.c', 'driver/fiber.c', 'driver/graph.c', 'driver/grid.c', 'driver/image.c',
  'driver/memory.c', 'driver/module.c', 'driver/protection.c', 'driver/queue.c',
  'driver/settings.c', 'driver/stream.c',
  c_args: ['-DSTANDIN_FOLDER="@0@"'.format(meson.current_build_dir()),
    '-DSTANDIN_FATBIN_FOLDER="@0@"'.format(meson.project_build_root() / 'kernels/cuda')],
  include_directories: base_includes, dependencies: standin_dependencies,
  override_options: standin_options, soversion: '1')
standin_libraries = [standin_driver]

# Misalignment is fatal on a GPU, so every build checks for it.
host_kernel_arguments = ['-std=c++17', '-Og', '-g1', '-fno-exceptions', '-fno-strict-aliasing',
  '-fvisibility=hidden', '-fdata-sections', '-fsanitize=alignment', '-fno-sanitize-recover=all']
host_kernel_link_arguments = ['-fsanitize=alignment',
  '-Wl,-T,' + meson.current_source_dir() / 'host/shared.ld']

# nvcc has judged this source already, and g++ does not know its pragmas.
foreach name : cuda_modules
  standin_libraries += shared_module(name, 'host/module.cc',
    name_prefix: '',
    cpp_args: [host_kernel_arguments, '-w', '-DSTANDIN_SOURCE="kernels/cuda/@0@.cu"'.format(name)],
    link_args: host_kernel_link_arguments, link_depends: 'host/shared.ld',
    link_with: standin_driver, include_directories: base_includes, dependencies: cuda_headers,
    override_options: standin_options)
endforeach

toolkit_version = cc.get_define('CUDA_VERSION', prefix: '#include <cuda.h>',
  dependencies: cuda_headers).to_int()
toolkit_major = (toolkit_version / 1000).to_string()
toolkit_libraries = cuda_settings.split('#$ LIBRARIES=')[1].split('\n')[0].split('"-L')[-1].split('"')[0]
if not import('fs').is_dir(toolkit_libraries)
  toolkit_libraries = cuda_toolkit / 'lib' # as in NVIDIA's Python packages
endif

standin_cublas = shared_library('cublas', 'cublas.c',
  include_directories: base_includes, link_with: standin_driver,
  dependencies: [cuda_headers, dependency('openblas', include_type: 'system')],
  override_options: standin_options, soversion: toolkit_major)

# How NVRTC's programs are compiled for the host. They run once or twice, so not optimising is best.
host_compile_command = [cxx.cmd_array()[-1], meson.current_source_dir() / 'host/module.cc',
  standin_driver.full_path(), '-shared', '-fPIC', '-w',
  '-I' + meson.project_source_root(), '-I' + meson.project_source_root() / 'proto/base/include',
  '-I' + toolkit_libraries / '../include',
] + host_kernel_arguments + host_kernel_link_arguments + ['-O0']
if standin_sanitizers != 'none'
  host_compile_command += '-fsanitize=' + standin_sanitizers
endif
standin_nvrtc = shared_library('nvrtc', 'nvrtc.c',
  c_args: ['-DSTANDIN_FOLDER="@0@"'.format(meson.current_build_dir()),
    '-DSTANDIN_REAL_NVRTC="@0@/libnvrtc.so.@1@"'.format(toolkit_libraries, toolkit_major),
    '-DSTANDIN_REAL_BUILTINS="@0@/libnvrtc-builtins.so.@1@.@2@"'.format(toolkit_libraries,
      toolkit_major, toolkit_version % 1000 / 10),
    '-DSTANDIN_COMPILE_COMMAND="@0@"'.format('","'.join(host_compile_command))],
  include_directories: base_includes, link_with: standin_driver, dependencies: standin_dependencies,
  override_options: standin_options, soversion: toolkit_major)
standin_libraries += [standin_cublas, standin_nvrtc]

standin_environment = {'LD_LIBRARY_PATH': meson.current_build_dir()}

test('stand-in',
  executable('standin_test', 'standin_test.c', link_with: [standin_cublas, standin_nvrtc],
    c_args: '-DKERNELS_PATH="@0@"'.format(meson.current_source_dir() / 'test_kernels.cu'),
    dependencies: [test_main, base, cuda_driver]),
  env: standin_environment, depends: standin_libraries, suite: ['cuda', 'standin'], timeout: 600)
