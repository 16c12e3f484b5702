# These find the driver on the library path: the stand-in here, or a real one.
subdir('standin')

gpu_harness = declare_dependency(
  link_with: [op_numbers, static_library('gpu-harness', 'conformance.c', 'guarded_gpu.c',
    dependencies: op_harness)],
  dependencies: op_harness)

sharing_dependencies = [program_support, cuda_headers, cc.find_library('dl', required: false)]
sharing_support = static_library('gpu-sharing', 'gpu_client.c', 'sharing.c',
  dependencies: sharing_dependencies)
foreach name : ['lifetimes', 'mapping', 'sending']
  test(name + ' on a GPU',
    executable(name + '_test', name + '_test.c',
      link_with: sharing_support, dependencies: sharing_dependencies),
    env: standin_environment + program_environment, depends: [programs, standin_libraries],
    suite: 'cuda', timeout: 600)
endforeach

# Each is cases/NAME.c, and a test of its own.
conformance_families = [
  'casts',
  'drawing',
  'elementwise',
  'gather',
  'moving',
  'optimizer',
  'partition',
  'passing',
  'products',
  'reduction',
  'scatter',
  'segment',
  'softmax',
  'windows',
]

family_sources = []
family_list = ''
foreach name : conformance_families
  family_sources += 'cases' / name + '.c'
  family_list += 'DECLARE(@0@) '.format(name)
endforeach
conformance_test = executable('conformance_test', 'conformance_test.c', family_sources,
  c_args: '-DCONFORMANCE_FAMILIES=' + family_list, dependencies: gpu_harness)
foreach name : conformance_families + 'every_cuda_kernel_has_a_case'
  test('conformance of ' + name, conformance_test, env: standin_environment + {'CK_RUN_CASE': name},
    depends: standin_libraries, suite: 'cuda', timeout: 600)
endforeach

test('fusion', executable('fusion_test', 'fusion_test.c', dependencies: program_support),
  env: program_environment + standin_environment, depends: [programs, standin_libraries],
  suite: 'cuda', timeout: 600)
test('recipes of fused kernels',
  executable('recipes_test', 'recipes_test.c', dependencies: gpu_harness,
    link_args: '-Wl,--wrap=dlopen'),
  env: standin_environment, depends: standin_libraries, suite: 'cuda', timeout: 600)

foreach name : ['products', 'strided']
  test(name + ' on a GPU', executable(name + '_test', name + '_test.c', dependencies: gpu_harness),
    env: standin_environment, depends: standin_libraries, suite: 'cuda', timeout: 600)
endforeach

test('faults of cuBLAS',
  executable('blas_faults_test', 'blas_faults_test.c', dependencies: gpu_harness,
    link_args: '-Wl,--wrap=dlopen'),
  env: standin_environment, depends: standin_libraries, suite: ['cuda', 'standin'])
test('GPU memory', executable('memory_test', 'memory_test.c', dependencies: gpu_harness),
  env: standin_environment, depends: standin_libraries, suite: 'cuda', timeout: 600)

test('GPU faults', executable('faults_test', 'faults_test.c', dependencies: program_support),
  env: program_environment + standin_environment, depends: [programs, standin_libraries],
  suite: ['cuda', 'standin'], timeout: 600)

if get_option('examples')
  test('GPU runs', executable('runs_test', 'runs_test.c', dependencies: [program_support, mnist]),
    env: program_environment + standin_environment, depends: [programs, standin_libraries],
    suite: 'cuda', timeout: 600)
endif
