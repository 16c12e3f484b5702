executable('blocked-tensord', 'blocked_tensord.c', dependencies: contender)

counting = declare_dependency(sources: 'counting.c', dependencies: contender)
event_loop = declare_dependency(sources: 'event_loop.c', dependencies: contender)
executable('event-loop-tensord', 'counter_tensord.c', dependencies: event_loop)
executable('counting-tensord', 'counter_tensord.c', dependencies: counting)
executable('counting-floor', 'counter_floor.c', dependencies: counting)

# Without it, the rows against Redis fail and say so.
hiredis = dependency('hiredis', required: false, include_type: 'system')
if hiredis.found()
  executable('counting-redis', 'counter_redis.c', dependencies: [counting, hiredis])
  executable('event-loop-redis', 'counter_redis.c', dependencies: [event_loop, hiredis])
endif
