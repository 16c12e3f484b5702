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
  'fusion.c',
  'gpu.c',
  'kernel_cache.c',
  'launch.c',
  'lines.c',
  'memory.c',
  'nvrtc.c',
  'pool.c',
  'recipe.c',
  'product.c',
  'replay.c',
  'row_runs.c',
  'stream.c',
  'transfer.c',
)

# Each NAME.cu, with the NAME.c that launches its kernels.
cuda_modules = [
  'convert',
  'convolution',
  'fold',
  'generate',
  'map',
  'optimizer',
  'parts',
  'pooling',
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
nvcc_arguments += '-gencode=arch=compute_@0@,code=compute_@0@'.format(architectures[0])

# A formula must round alike here and in a fused kernel: see nvrtc.c.
module_arguments = {'map': ['-fmad=false']}

cuda_kernel_sources = []
foreach name : cuda_modules
  cuda_kernel_sources += files(name + '.cu')
  fatbin = custom_target(name + '.fatbin',
    input: name + '.cu',
    output: name + '.fatbin',
    depfile: name + '.fatbin.d',
    command: [nvcc, nvcc_arguments, module_arguments.get(name, []),
      '-MD', '-MF', '@DEPFILE@', '-o', '@OUTPUT@', '@INPUT@'])
  cuda_sources += [files(name + '.c'), custom_target(name + '_image.c',
    input: fatbin,
    output: name + '_image.c',
    capture: true,
    command: [bin2c, '--const', '--type', 'longlong', '--name', 'td_cuda_@0@_image'.format(name),
      '@INPUT@'])]
endforeach

# fused.cuh and all that it includes, as text for NVRTC.
embedded_headers = ''
foreach path : [
  'kernels/cuda/broadcast.cuh',
  'kernels/cuda/broadcast.h',
  'kernels/cuda/divisor.h',
  'kernels/cuda/elements.cuh',
  'kernels/cuda/fused.cuh',
  'kernels/cuda/fused_arguments.h',
  'kernels/cuda/kernel.cuh',
  'kernels/cuda/limits.h',
  'kernels/formulas/arithmetic.h',
  'kernels/formulas/each_type.h',
  'kernels/formulas/exponential.h',
  'kernels/formulas/formulas.h',
  'kernels/formulas/inline.h',
  'kernels/formulas/libc.h',
  'kernels/formulas/list.h',
  'proto/base/small_float.h',
]
  symbol = 'td_text_of_' + path.underscorify()
  embedded_headers += 'X(@0@, "@1@") '.format(symbol, path)
  cuda_sources += custom_target(symbol + '.c',
    input: meson.project_source_root() / path,
    output: symbol + '.c',
    capture: true,
    command: [bin2c, '--const', '--padd', '0', '--name', symbol, '@INPUT@'])
endforeach
configure_file(output: 'embedded_headers.h',
  configuration: {'TD_EMBEDDED_HEADERS(X)': embedded_headers})
