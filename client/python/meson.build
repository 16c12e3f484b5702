python = import('python').find_installation(get_option('python_program'))

subdir('tensord')

if get_option('wheel')
  python.install_sources('_tensord_launcher.py', pure: false)
endif
