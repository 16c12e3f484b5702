# Where the daemon looks for cuBLAS and NVRTC, after LD_LIBRARY_PATH: among the Python packages
# around a wheel, and in the toolkit that built it.
cuda_library_path = get_option('wheel') ? ['$ORIGIN/../../nvidia/cu13/lib'] : []

if not has_cuda
  cuda_sources = files('absent.c')
  cuda_driver = declare_dependency()
  subdir_done()
endif

cuda_sources = files(
  'broadcast.c',
  'blas.c',
  'chunk.c',
  'device.c',
  'gpu.c',
  'launch.c',
  'lines.c',
  'memory.c',
  'pool.c',
  'product.c',
  'replay.c',
  'row_runs.c',
  'stream.c',
  'transfer.c',
)

# Each NAME.cu, with the NAME.c that launches its kernels.
cuda_modules = [
  'convert',
  'fold',
  'generate',
  'map',
  'optimizer',
  'parts',
  'random',
  'rows',
  'scan',
  'sequences',
  'softmax',
  'strided',
]

# nvcc may be a link or a wrapper, so ask it where the rest of the toolkit is.
cuda_settings = run_command(nvcc, '--dryrun', '-E', '-x', 'cu', '/dev/null', check: true).stderr()
cuda_programs = cuda_settings.split('#$ _HERE_=')[1].split('\n')[0]
cuda_headers = declare_dependency(compile_args: cuda_settings.contains('#$ INCLUDES="-I')
  ? ['-isystem', cuda_settings.split('#$ INCLUDES="-I')[1].split('"')[0]] : [])
cuda_toolkit = import('fs').parent(cuda_programs)
cuda_library_path += cuda_toolkit / (import('fs').is_dir(cuda_toolkit / 'lib64') ? 'lib64' : 'lib')
bin2c = find_program(cuda_programs / 'bin2c', 'bin2c')

# Nothing links the driver or the toolkit's libraries: they are loaded at run time.
cuda_driver = declare_dependency(
  link_with: static_library('cuda-driver', 'driver/driver.c',
    dependencies: [base, cuda_headers], pic: true),
  dependencies: [cuda_headers, cc.find_library('dl', required: false)])

# Meson's own CUDA language tracks no headers, and would link the C++ and CUDA runtimes.
nvcc_arguments = ['-fatbin', '-std=c++17', '-O3', '-I', meson.project_source_root(),
  '-I', meson.project_source_root() / 'proto/base/include', '-Xptxas=--warn-on-spills']
if get_option('werror')
  nvcc_arguments += ['-Werror=all-warnings', '-Xptxas=--warning-as-error']
endif
architectures = get_option('gpu_architectures')
foreach architecture : architectures
  nvcc_arguments += '-gencode=arch=compute_@0@,code=sm_@0@'.format(architecture)
endforeach
nvcc_arguments += '-gencode=arch=compute_@0@,code=compute_@0@'.format(architectures[-1])

cuda_kernel_sources = []
foreach name : cuda_modules
  cuda_kernel_sources += files(name + '.cu')
  fatbin = custom_target(name + '.fatbin',
    input: name + '.cu',
    output: name + '.fatbin',
    depfile: name + '.fatbin.d',
    command: [nvcc, nvcc_arguments, '-MD', '-MF', '@DEPFILE@', '-o', '@OUTPUT@', '@INPUT@'])
  cuda_sources += [files(name + '.c'), custom_target(name + '_image.c',
    input: fatbin,
    output: name + '_image.c',
    capture: true,
    command: [bin2c, '--const', '--type', 'longlong', '--name', 'td_cuda_@0@_image'.format(name),
      '@INPUT@'])]
endforeach
