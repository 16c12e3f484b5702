contender = declare_dependency(
  link_with: static_library('contender', 'contender.c', dependencies: [libtensord, base]),
  # libtensord comes first, so that td_error_message is the library's and not the copy in `base`.
  dependencies: [libtensord, base])

foreach topic : ['calls', 'cost', 'elementwise', 'remote', 'sharing', 'state', 'training']
  subdir(topic)
endforeach
if has_cuda
  subdir('gpu')
endif
