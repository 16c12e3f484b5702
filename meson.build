project('tensord', 'c',
  version: '0.1.0',
  meson_version: '>=0.61',
  default_options: ['c_std=c17', 'warning_level=2', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DTD_VERSION="@0@"'.format(meson.project_version()),
  '-fvisibility=hidden',
  cc.get_supported_arguments(
    '-Wshadow', '-Wvla', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wformat=2',
    '-Wno-missing-field-initializers'),
  # GCC would clear and copy structures with `rep` instructions, which are slow to start.
  cc.get_supported_arguments('-mstringop-strategy=libcall'),
  language: 'c')

nvcc = find_program(get_option('nvcc_program'), '/usr/local/cuda/bin/nvcc',
  required: get_option('cuda'))
has_cuda = nvcc.found()
add_project_arguments('-DTD_HAS_CUDA=@0@'.format(has_cuda.to_int()), language: 'c')

threads = dependency('threads')
maths = cc.find_library('m')
root = include_directories('.')

# A wheel keeps the programs inside the package, which can then find them wherever it is installed.
programs_folder = get_option('bindir')
if get_option('wheel')
  site_packages = import('python').find_installation().get_install_dir(pure: false)
  programs_folder = site_packages / 'tensord/bin'
endif

subdir('proto')
subdir('handles')
subdir('kernels')
subdir('daemon')
subdir('client')
if get_option('examples')
  subdir('docs/examples')
endif
if get_option('tests')
  subdir('tests')
endif
