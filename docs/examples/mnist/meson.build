# The benchmark times this same network.
mnist_dependencies = [libtensord, maths, dependency('zlib')]
mnist = declare_dependency(
  link_with: static_library('mnist', 'idx.c', 'network.c', 'options.c',
    dependencies: mnist_dependencies),
  dependencies: mnist_dependencies)

train_example = executable('train', 'train.c', dependencies: mnist)
watch_example = executable('watch', 'watch.c', 'score.c',
  dependencies: [mnist, dependency('openblas')])
