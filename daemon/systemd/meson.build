# systemd looks in lib/ under both /usr and /usr/local, whatever the libraries' folder is called.
configure_file(input: 'tensord.service.in', output: 'tensord.service',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: 'lib/systemd/system')
install_data('sysusers.conf', rename: 'tensord.conf', install_dir: 'lib/sysusers.d')
