contender = declare_dependency(
  link_with: static_library('contender', 'contender.c', dependencies: [libtensord, base]),
  # libtensord comes first, so that td_error_message is the library's and not the copy in `base`.
  dependencies: [libtensord, base])

executable('blocked-tensord', 'blocked_tensord.c', dependencies: contender)
executable('remote-socket', 'remote_socket.c', dependencies: [contender, openssl, threads])
executable('remote-tensord', 'remote_tensord.c', dependencies: [contender, threads])
if get_option('examples')
  executable('step-tensord', 'step_tensord.c', dependencies: [mnist, contender])
endif
if has_cuda
  executable('chain-tensord', 'chain_tensord.c', dependencies: contender)
  executable('mapping-tensord', 'mapping_tensord.c', dependencies: [contender, cuda_driver])
endif
