# Tests that nothing a client does, and no fault, crashes the daemon or loses a tensor.
# NAME_test.c, and what else it needs. Each has a quick form and a long one: support/effort.h.
foreach name, extra : {
}
  test(name, executable(name + '_test', name + '_test.c', dependencies: [program_support, extra]),
    depends: programs, env: cpu_environment, suite: 'fault', timeout: 600)
endforeach
