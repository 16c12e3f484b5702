executable('lookup-floor', 'lookup_floor.c', dependencies: contender)
