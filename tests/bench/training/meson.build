if get_option('examples')
  executable('step-tensord', 'step_tensord.c', dependencies: [mnist, contender])
endif
executable('square-openblas', 'square_openblas.c',
  dependencies: [contender, dependency('openblas', include_type: 'system')])
executable('floor', 'floor.c', c_args: '-ffp-contract=fast', dependencies: [contender, kernels])
