executable('blocked-tensord', 'blocked_tensord.c', dependencies: contender)
