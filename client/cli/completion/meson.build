scripts_header = custom_target('scripts.h',
  input: ['tensorctl.bash', '_tensorctl', 'tensorctl.fish'],
  output: 'scripts.h',
  command: [find_program('embed.sh'),
            'bash_script', '@INPUT0@', 'zsh_script', '@INPUT1@', 'fish_script', '@INPUT2@'],
  capture: true)

if not get_option('wheel')
  data_folder = get_option('datadir')
  install_data('tensorctl.bash', rename: 'tensorctl',
    install_dir: data_folder / 'bash-completion/completions')
  install_data('_tensorctl', install_dir: data_folder / 'zsh/site-functions')
  install_data('tensorctl.fish', install_dir: data_folder / 'fish/vendor_completions.d')
endif
