python = import('python').find_installation(get_option('python_program'))

subdir('tensord')
