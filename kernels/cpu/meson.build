cpu_sources = files(
  'broadcast.c',
  'chain.c',
  'channels.c',
  'convert.c',
  'convolution.c',
  'corner.c',
  'distinct.c',
  'elementwise.c',
  'fingerprint.c',
  'fold.c',
  'fusion.c',
  'gemm.c',
  'gemm_blas.c',
  'device.c',
  'generate.c',
  'gradient_sum.c',
  'isa.c',
  'locate.c',
  'map.c',
  'optimizer.c',
  'nonzero.c',
  'pool.c',
  'pooling.c',
  'random.c',
  'recipe.c',
  'sampling.c',
  'sequences.c',
  'shortcut.c',
  'row_list.c',
  'row_order.c',
  'rows.c',
  'portable_loops.c',
  'scan.c',
  'slice_merge.c',
  'softmax.c',
  'top_k.c',
  'tiling.c',
  'strided.c',
)

# Compiled once for each instruction set: see isa.h.
isa_sources = files(
  'arithmetic_loops.c',
  'channel_loops.c',
  'copy_loops.c',
  'gemm_loops.c',
  'gemm_panels.c',
  'optimizer_loops.c',
  'random_loops.c',
  'streaming_loops.c',
  'window_loops.c',
)

cpu_dependencies = [
  base,
  xxhash,
  dependency('openblas', include_type: 'system'),
]

# In ISO mode GCC fuses no multiply with an add unless it is asked to.
isa_arguments = ['-ffp-contract=fast', '-fno-math-errno', '-fno-trapping-math']
if get_option('optimization') not in ['0', 'g', '1'] # a build for debugging stays quick
  isa_arguments += '-O3'
endif
# Clang takes minutes to optimise these loops once they are instrumented, and their paths tell a
# fuzzer nothing.
if cc.get_id() == 'clang' and get_option('b_sanitize') != 'none'
  isa_arguments += ['-O0', '-fno-sanitize=fuzzer-no-link']
endif
instruction_sets = {'baseline': ['-DTD_VECTOR_BYTES=16']}
if host_machine.cpu_family() == 'x86_64'
  avx2_arguments = ['-mavx2', '-mfma', '-mf16c']
  instruction_sets += {
    'avx2': ['-DTD_VECTOR_BYTES=32', avx2_arguments],
    'avx512': ['-DTD_VECTOR_BYTES=64', avx2_arguments, '-mavx512f', '-mavx512bw', '-mavx512dq',
      '-mavx512vl', '-mprefer-vector-width=512'],
  }
endif

cpu_libraries = []
foreach isa, arguments : instruction_sets
  cpu_libraries += static_library('cpu-' + isa, isa_sources,
    c_args: [isa_arguments, '-DTD_ISA_SUFFIX=' + isa, arguments],
    dependencies: cpu_dependencies)
endforeach
