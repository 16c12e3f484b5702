ray_sources = [
  '__init__.py',
  '_actors.py',
  '_daemon.py',
  '_desk.py',
  '_keeper.py',
  '_overseer.py',
  '_references.py',
  '_sessions.py',
  '_sharded.py',
]
python.install_sources(ray_sources, pure: false, subdir: 'tensord/ray')

foreach source : ray_sources
  configure_file(input: source, output: source, copy: true)
endforeach
