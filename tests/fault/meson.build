# Tests that nothing a client does, and no fault, crashes the daemon or loses a tensor.
# NAME_test.c, and what else it needs. Each has a quick form and a long one: support/effort.h.
foreach name, extra : {
  'chaos': [declare_dependency(sources: 'chaos/activities.c')],
  'lifetimes': [declare_dependency(sources: ['lifetimes/model.c', 'lifetimes/order.c',
    'lifetimes/puppet.c'])],
}
  test(name, executable(name + '_test', name + '_test.c', dependencies: [program_support, extra]),
    depends: programs, env: cpu_environment, suite: 'fault', timeout: 600)
endforeach
