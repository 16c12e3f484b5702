if get_option('examples')
  executable('step-tensord', 'step_tensord.c', dependencies: [mnist, contender])
endif
