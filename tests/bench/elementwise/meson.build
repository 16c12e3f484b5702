# It runs only where it is built, and is to be as fast as that processor allows.
executable('stream', 'stream.c',
  c_args: ['-O3', cc.get_supported_arguments('-march=native')],
  dependencies: [contender, threads])
